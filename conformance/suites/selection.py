"""Choosing the cases of a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module, resources
from pathlib import Path

from conformance.dtypes import ALL
from conformance.errors import BadInput, unknown
from conformance.ops import PUBLIC
from conformance.suites.case import Case
from conformance.suites.casefile import SUFFIX, read_cases


@dataclass(frozen=True)
class Selection:
    paths: Sequence[Path] = ()
    suites: Sequence[str] = ()
    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    text: str = ""

    @property
    def is_filtered(self) -> bool:
        return bool(self.ops or self.dtypes or self.text)

    def check(self) -> None:
        for what, given, valid in (
            ("suite", self.suites, SUITES),
            ("operator", self.ops, PUBLIC),
            ("dtype", self.dtypes, ALL),
        ):
            for name in given:
                if name not in valid:
                    raise unknown(what, name, valid)

    def admits(self, case: Case) -> bool:
        return (
            self.text.lower() in case.id.lower()
            and (not self.dtypes or case.dtype in self.dtypes)
            and (not self.ops or any(op in self.ops for op in case.op.split("+")))
        )


def built_in_folder() -> Path:
    return Path(str(resources.files("conformance.cases")))


def suite_of(path: Path) -> str | None:
    """The built-in suite that a case file belongs to, if any."""
    folder = path.resolve().parent
    return folder.name if folder.parent == built_in_folder().resolve() else None


def _from_files(path: Path) -> Iterator[Case]:
    if not path.exists():
        raise BadInput(f"{path}: there is no such file or folder")
    files = sorted(path.rglob(f"*{SUFFIX}")) if path.is_dir() else [path]
    # Not the built-in files of a virtual environment that lies in the user's folder.
    files = [
        file
        for file in files
        if file == path or not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise BadInput(f"{path}: holds no *{SUFFIX} file")
    for file in files:
        yield from read_cases(file, suite_of(file))


def _stored(suite: str, selection: Selection) -> Iterable[Case]:
    # Looking for -k in a file's text is far quicker than reading its cases.
    files = sorted((built_in_folder() / suite).glob(f"*{SUFFIX}"))
    wanted = selection.text.lower().partition("@")[0]
    for file in files:
        if wanted in file.read_text(encoding="utf-8").lower():
            yield from read_cases(file, suite)


def _generated(suite: str, selection: Selection) -> Iterable[Case]:
    # A -k that starts as an id does spares listing other suites, and other operators.
    parts, ops = selection.text.lower().split("/"), selection.ops
    if len(parts) > 1 and parts[0] in SUITES and parts[0] != suite:
        return ()
    if len(parts) > 2 and parts[0] == "operators":
        ops = [parts[1]]
    cases: Iterable[Case] = import_module(f"conformance.suites.{suite}").cases(
        ops, selection.dtypes
    )
    return cases


SUITES: dict[str, Callable[[Selection], Iterable[Case]]] = {
    "documented": partial(_stored, "documented"),
    "operators": partial(_generated, "operators"),
    "graphs": partial(_generated, "graphs"),
    "findings": partial(_stored, "findings"),
    "onnx": partial(_generated, "onnx"),
}
DEFAULT_SUITES = ("documented", "operators", "graphs", "findings")


def select(selection: Selection) -> list[Case]:
    selection.check()
    suites = dict.fromkeys(selection.suites or (() if selection.paths else DEFAULT_SUITES))
    sources = [*map(_from_files, selection.paths), *(SUITES[name](selection) for name in suites)]
    cases: dict[str, Case] = {}
    for case in (case for source in sources for case in source):
        first = cases.setdefault(case.id, case)
        if first is not case and Path(first.file).resolve() != Path(case.file).resolve():
            place, other = case.file or case.suite, first.file or first.suite
            raise BadInput(f"{place}: case {case.id!r}: duplicate id, also in {other}")
    return [case for case in cases.values() if selection.admits(case)]


def find(name: str, paths: Sequence[Path] = ()) -> Case:
    """The case with this id, in these files or else the built-in suites; or a file's only case."""
    if name.endswith(SUFFIX) and not paths:
        cases = select(Selection([Path(name)]))
        if len(cases) != 1:
            raise BadInput(f"{name}: holds {len(cases)} cases; give an id, and --file {name}")
        return cases[0]
    suite = name.partition("/")[0]
    by_id = {
        case.id: case
        for case in select(Selection(paths, [suite] * (suite in SUITES and not paths)))
    }
    if name not in by_id:
        hint = "" if paths or suite in SUITES else "; for a case of your own, add --file PATH"
        raise BadInput(f"{unknown('case', name, by_id)}{hint}")
    return by_id[name]
