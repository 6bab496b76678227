"""What a run found, and how it is stored. Reporters read this and nothing else."""

import gzip
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from conformance.errors import BadInput

FORMAT = 1
RUN_FILE = "run.json.gz"

DISCREPANCIES = ("imprecise", "wrong", "error", "crash", "timeout")
NOT_JUDGED = ("unsupported", "undecided")
VERDICTS = ("pass", "convention", *DISCREPANCIES, *NOT_JUDGED)
KINDS = ("value", "gradient", "second-gradient")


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


class Element(TypedDict):
    """One element that is outside its bound. Numbers are text, so NaN and int64 survive JSON."""

    index: list[int]
    inputs: dict[str, str]
    expected: str
    got: str
    bound: str


class Exhibit(TypedDict):
    """What a reader needs of a case that has a discrepancy."""

    program: str
    source: str
    file: str  # empty for a built-in case
    inputs: dict[str, str]  # each input's type and first elements
    worst: dict[str, dict[str, list[Element]]]  # by target, then output


@dataclass
class Run:
    rows: list[Row] = field(default_factory=list)
    exhibits: dict[str, Exhibit] = field(default_factory=dict)  # by case
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)  # adapter, versions, settings
    about: dict[str, Any] = field(default_factory=dict)  # our versions, the machine, the options
    fixed: list[str] = field(default_factory=list)  # known entries that no longer apply
    interrupted: bool = False

    def to_bytes(self) -> bytes:
        stored = {"format": FORMAT, "columns": Row._fields, **vars(self)}
        return gzip.compress(json.dumps(stored).encode(), compresslevel=1, mtime=0)

    @classmethod
    def load(cls, folder: Path) -> "Run":
        path = folder / RUN_FILE if folder.is_dir() else folder
        try:
            stored = json.loads(gzip.decompress(path.read_bytes()))
            if (version := stored.pop("format")) != FORMAT:
                raise BadInput(f"{path}: has format {version!r}, but this release reads {FORMAT}")
            columns = stored.pop("columns")
            rows = [Row(**dict(zip(columns, row, strict=True))) for row in stored.pop("rows")]
            return cls(rows, **stored)
        except BadInput:
            raise
        except (
            OSError,
            EOFError,
            zlib.error,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            raise BadInput(f"{path}: is not a saved run ({error})") from None
