"""What a run found, and how it is stored. Reporters read this and nothing else."""

import gzip
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from conformance.errors import BadInput

FORMAT = 1
RUN_FILE = "run.json.gz"

DISCREPANCIES = ("imprecise", "wrong", "error", "crash", "timeout")
NOT_JUDGED = ("unsupported", "undecided")
VERDICTS = ("pass", "convention", *DISCREPANCIES, *NOT_JUDGED)
KINDS = ("value", "gradient", "second-gradient")
ROUTES = ("native", "composed", "derived")

_DAMAGE = (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, AttributeError)


class Row(NamedTuple):
    """The verdict on one output of one case on one target."""

    case: str
    suite: str
    op: str
    dtype: str
    target: str
    output: str
    kind: str
    route: str
    verdict: str
    cause: str = ""
    known: bool = False
    detail: str = ""
    error: float = 0.0  # the largest relative error outside the bound
    ordinary: bool = True  # the inputs are everyday numbers, not extreme or special ones
    reason: str = ""  # from the known entry
    link: str = ""

    @property
    def is_discrepancy(self) -> bool:
        return self.verdict in DISCREPANCIES

    @property
    def is_new(self) -> bool:
        return self.is_discrepancy and not self.known

    @property
    def outcome(self) -> str:
        return f"{self.verdict} ({self.cause})" if self.cause else self.verdict


class Element(TypedDict):
    """One element that is outside its bound. Numbers are text, so NaN and int64 survive JSON."""

    index: list[int]
    inputs: dict[str, str]
    expected: str
    got: str
    bound: str
    others: NotRequired[dict[str, str]]  # what each other target gave there


class Picture(TypedDict):
    """Thinned numbers to draw. A series is text, with spaces between its numbers.

    `errors` has the series x, error, bound and outside; `heat` has rows of digits, named by where
    they start; `steps` has the steps, unnamed, and then the curves.
    """

    kind: str
    title: str
    series: dict[str, str]


class Exhibit(TypedDict):
    """What a reader needs of a case that has a discrepancy."""

    program: str
    source: str
    file: str  # empty for a built-in case
    inputs: dict[str, str]  # each input's type and first elements
    worst: dict[str, dict[str, list[Element]]]  # by target, then output
    pictures: NotRequired[dict[str, dict[str, Picture]]]  # likewise
    curves: NotRequired[list[Picture]]  # what a loop recorded, on every target
    scripts: NotRequired[dict[str, str]]  # by target


@dataclass
class Run:
    rows: list[Row] = field(default_factory=list)
    exhibits: dict[str, Exhibit] = field(default_factory=dict)  # by case
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)  # adapter, versions, settings
    about: dict[str, Any] = field(default_factory=dict)  # our versions, the machine, the options
    fixed: list[str] = field(default_factory=list)  # known entries that no longer apply
    interrupted: bool = False
    # Known entries that excused nothing here. Only all of a run's parts can say if one is fixed.
    unused: list[dict[str, Any]] = field(default_factory=list)
    conventions: dict[str, dict[str, str]] = field(default_factory=dict)  # choice and meaning
    selectors: dict[str, list[str]] = field(default_factory=dict)  # options that name each target

    @property
    def gaps(self) -> list[str]:
        """Why the rows are fewer than were asked for."""
        return ["it was interrupted"] * self.interrupted + list(self.about.get("missing", ()))

    def to_bytes(self) -> bytes:
        stored = {"format": FORMAT, "columns": Row._fields, **vars(self)}
        return gzip.compress(json.dumps(stored).encode(), compresslevel=1, mtime=0)

    @classmethod
    def load(cls, folder: Path) -> Run:
        """From a report's folder, or from the saved run in it."""
        path = folder / RUN_FILE if folder.is_dir() else folder
        try:
            stored = json.loads(gzip.decompress(path.read_bytes()))
            if (version := stored.pop("format")) != FORMAT:
                raise BadInput(f"{path}: has format {version!r}, but this release reads {FORMAT}")
            run = cls(_rows(stored.pop("columns"), stored.pop("rows")), **stored)
            if any(type(value) is not type(vars(cls())[key]) for key, value in stored.items()):
                raise ValueError("a part has the wrong type")
            described = {
                name
                for name, about in run.targets.items()
                if isinstance(about["versions"], dict) and isinstance(about["settings"], dict)
            }
            if not {row.target for row in run.rows} <= described:
                raise ValueError("a row's target is not described")
            return run
        except BadInput:
            raise
        except FileNotFoundError:
            raise BadInput(f"{folder}: there is no saved run ({RUN_FILE}) there") from None
        except _DAMAGE as error:
            raise BadInput(f"{path}: is not a saved run ({error})") from None


def _rows(columns: list[str], stored: list[list[Any]]) -> list[Row]:
    if columns != list(Row._fields[: len(columns)]):
        raise ValueError("its columns are not ours")
    rows = [Row(*row) for row in stored]
    for row in rows[:: len(rows) // 1000 + 1]:
        for value, wanted in zip(row, Row.__annotations__.values(), strict=True):
            if not isinstance(value, wanted) and (type(value), wanted) != (int, float):
                raise ValueError("a row has a value of the wrong type")
    if not {row.verdict for row in rows} <= set(VERDICTS):
        raise ValueError("a row has an unknown verdict")
    return rows
