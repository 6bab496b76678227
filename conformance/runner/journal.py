"""A record of each case as it finishes, from which a killed run can go on."""

import hashlib
import json
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from conformance import __version__
from conformance.errors import BadInput
from conformance.results import Row
from conformance.runner.outcomes import Checked
from conformance.runner.targets import Target
from conformance.suites.case import Case

NAME = ".unfinished-run.jsonl"


def _digest(case: Case) -> str:
    """Of a user's case, which may be edited between the two runs."""
    return hashlib.sha256(pickle.dumps(case.build)).hexdigest() if case.file else ""


def _described(target: Target) -> str:
    home = target.location and Path(target.location.home)
    code = home.read_bytes() if home and home.suffix == ".py" and home.is_file() else b""
    return f"{target} {hashlib.sha256(code).hexdigest()}"


class Journal:
    """A line for the targets and their versions, then a line for each case."""

    def __init__(
        self, folder: Path, targets: Sequence[Target], timeout: float, *, resume: bool
    ) -> None:
        self._path = folder / NAME
        self._setup = [__version__, timeout, *map(_described, targets)]
        self._lines = list(self._read()) if resume else []
        self._file: TextIO | None = None
        if self._lines and self._lines[0]["setup"] != self._setup:
            raise BadInput(
                f"--resume: the run in {folder} had other targets, adapter code or --timeout"
            )

    def _read(self) -> Iterator[dict[str, Any]]:
        text = self._path.read_text(encoding="utf-8") if self._path.exists() else ""
        # The kill may have cut the last line short.
        for line in text.split("\n")[:-1]:
            try:
                yield json.loads(line)
            except ValueError:
                raise BadInput(f"--resume: {self._path} is damaged; run without it") from None

    @property
    def targets(self) -> dict[str, Any]:
        """As the killed run found them."""
        return dict(self._lines[0]["targets"]) if self._lines else {}

    def finished(self, cases: Sequence[Case]) -> list[Checked]:
        """Those of the cases that the killed run finished, and that have not changed since."""
        lines = {line["case"]: line for line in self._lines[1:]}
        return [
            Checked(case.id, [Row(*row) for row in line["rows"]], line["exhibit"])
            for case in cases
            if (line := lines.get(case.id)) and line["digest"] == _digest(case)
        ]

    def begin(self, targets: dict[str, Any]) -> None:
        if self._lines and self.targets != targets:
            raise BadInput("--resume: a target's version or settings have changed since that run")
        self._lines = self._lines or [{"setup": self._setup, "targets": targets}]

    def add(self, case: Case, checked: Checked) -> None:
        try:
            if self._file is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._path.open("w", encoding="utf-8")
                self._file.writelines(json.dumps(line) + "\n" for line in self._lines)
            self._file.write(json.dumps({**checked._asdict(), "digest": _digest(case)}) + "\n")
            self._file.flush()
        except OSError as error:
            raise BadInput(
                f"--out {self._path.parent}: cannot be written: {error.strerror}"
            ) from None

    def discard(self) -> None:
        """Once the reports hold it all."""
        if self._file:
            self._file.close()
        self._path.unlink(missing_ok=True)
