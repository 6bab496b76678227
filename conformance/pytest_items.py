"""Cases as pytest items: one for each case and target."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from conformance.adapter.registry import REFERENCE
from conformance.cli.options import DEFAULT_TIMEOUT
from conformance.errors import BadInput
from conformance.known import Known, read_entries
from conformance.reports.terminal import explain, why_skipped
from conformance.results import Exhibit, Row
from conformance.runner.checker import Checker
from conformance.runner.run import add_shipped_entries
from conformance.runner.targets import Target, resolve
from conformance.suites.case import Case
from conformance.suites.casefile import read_cases
from conformance.suites.selection import Selection, select, suite_of


class _Session:
    """The targets of one pytest run. A target's worker starts when its first item runs."""

    def __init__(self, config: pytest.Config) -> None:
        file = config.getoption("conformance_config")
        self.targets, self.notes = resolve(
            config.getoption("conformance_target"), file and Path(file)
        )
        self.known = Known(
            entry
            for path in config.getoption("conformance_known")
            for entry in read_entries(Path(path))
        )
        self.files: dict[str, Path] = {}  # by case id
        self._config = config
        self._checkers: dict[int, Checker] = {}

    def check(self, case: Case, target: Target) -> tuple[list[Row], Exhibit | None]:
        if id(target) not in self._checkers:
            checker = Checker(
                [target], self._config.getoption("conformance_timeout") or DEFAULT_TIMEOUT
            )
            self._config.add_cleanup(checker.close)
            try:
                add_shipped_entries(self.known, checker.greetings())
            except BadInput as error:
                pytest.exit(str(error), returncode=2)
            self._checkers[id(target)] = checker
        (checked,) = self._checkers[id(target)].check([case])
        return [self.known.mark(row) for row in checked.rows], checked.exhibit

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for note in self.notes:
            terminalreporter.write_line(f"conformance: {note}")


_SESSION = pytest.StashKey[_Session]()


def _session(config: pytest.Config) -> _Session:
    if _SESSION not in config.stash:
        config.stash[_SESSION] = _Session(config)
        config.pluginmanager.register(config.stash[_SESSION])
    return config.stash[_SESSION]


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            session = _session(self.config)
            cases = read_cases(self.path, suite_of(self.path))
        except BadInput as error:
            raise self.CollectError(str(error)) from None
        for case in cases:
            if (first := session.files.setdefault(case.id, self.path)) != self.path:
                raise self.CollectError(
                    f"{self.path}: case {case.id!r}: duplicate id, also in {first}"
                )
        yield from _items(self, cases)


class Suite(pytest.Collector):
    def collect(self) -> list[pytest.Item]:
        try:
            return list(_items(self, select(Selection(suites=[self.name]))))
        except BadInput as error:
            raise self.CollectError(str(error)) from None


def _items(parent: pytest.Collector, cases: Sequence[Case]) -> Iterator[pytest.Item]:
    for case in cases:
        for target in _session(parent.config).targets:
            if case.published or target.name != REFERENCE:
                label = target.name or (target.location and target.location.attribute)
                yield CaseItem.from_parent(
                    parent, name=f"{case.id}[{label}]", case=case, target=target
                )


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, target: Target, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._case, self._target = case, target
        self.extra_keyword_matches.update([case.dtype, *case.op.split("+")])

    def runtest(self) -> None:
        try:
            rows, exhibit = _session(self.config).check(self._case, self._target)
        except BadInput as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        self.user_properties += [(row.output, f"{row.verdict} {row.cause}".strip()) for row in rows]
        if new := [row for row in rows if row.is_new]:
            pytest.fail(explain(new, exhibit), pytrace=False)
        if why := why_skipped(rows):
            (pytest.xfail if any(row.known for row in rows) else pytest.skip)(why)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
