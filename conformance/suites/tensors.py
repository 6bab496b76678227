"""Tensors as case files write them. They are checked on reading, and made only when needed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from conformance import limits
from conformance.dtypes import ALL, FORMATS, NUMPY, Array, name_of, narrow
from conformance.errors import BadInput, unknown
from conformance.program import Shape
from conformance.tomlfile import NUMBER, Schema, Table

KEYS: Schema = {
    "dtype": str,
    "shape": list,
    "values": (list, bool, *NUMBER),
    "ramp": list,
    "fill": (bool, *NUMBER),
    "file": str,
}
_FORMS = ("values", "ramp", "fill", "file")


@dataclass(frozen=True)
class Written:
    shape: Shape
    dtype: str
    make: Callable[[], Array]  # floating-point values come unrounded, as they were written

    def array(self, dtype: str | None = None) -> Array:
        return narrow(self.make().reshape(self.shape), dtype or self.dtype)


def read(
    table: Table, folder: Path, dtype: str | None = None, shape: Shape | None = None
) -> Written:
    """`dtype` and `shape` are what to assume if the table does not say."""
    forms = [form for form in _FORMS if form in table]
    if len(forms) != 1:
        raise BadInput(f"needs exactly one of: {', '.join(_FORMS)}")
    if "shape" in table:
        if not all(type(n) is int for n in table["shape"]):
            raise BadInput("`shape` must be a list of whole numbers")
        shape = tuple(table["shape"])
        limits.check_shape(shape)
    dtype = table.get("dtype", dtype)
    if dtype is not None and dtype not in ALL:
        raise unknown("dtype", dtype, ALL)
    if "file" in table:
        return _from_file(folder, table["file"], dtype, shape)
    dtype = dtype or "float32"
    if "values" in table:
        own, flat = _flattened(table["values"])
        shape = _reconciled(own, shape)
        return Written(shape, dtype, partial(np.array, _numbers(flat, dtype)))
    if shape is None:
        raise BadInput(f"`{forms[0]}` needs a `shape`")
    if "fill" in table:
        return Written(shape, dtype, partial(np.full, shape, _numbers([table["fill"]], dtype)[0]))
    if len(table["ramp"]) != 2 or not all(type(n) in NUMBER for n in table["ramp"]):
        raise BadInput("`ramp` must be [start, step]")
    (start, step), count = table["ramp"], math.prod(shape)
    _numbers(
        [start, start + step * min(count - 1, 1), start + step * max(count - 1, 0)][: count + 1],
        dtype,
    )
    return Written(shape, dtype, partial(_ramp, start, step, count, dtype))


def _ramp(start: float, step: float, count: int, dtype: str) -> Array:
    if dtype in FORMATS:
        return np.asarray(float(start) + float(step) * np.arange(count))
    # Unsigned arithmetic wraps, which gives the right bits for every integer dtype.
    bits = np.uint64(int(start) % 2**64) + np.uint64(int(step) % 2**64) * np.arange(
        count, dtype=np.uint64
    )
    return bits.astype(NUMPY[dtype])


def _flattened(values: Any) -> tuple[Shape, list[Any]]:
    shape: list[int] = []
    level = [values]
    while level and isinstance(level[0], list):
        if not all(isinstance(row, list) and len(row) == len(level[0]) for row in level):
            raise BadInput("the rows of `values` differ in length")
        shape.append(len(level[0]))
        limits.check_shape(shape)
        level = [item for row in level for item in row]
    return tuple(shape), level


def _reconciled(own: Shape, wanted: Shape | None) -> Shape:
    if wanted is None or own == wanted:
        return own
    if len(own) > 1 or math.prod(own) != math.prod(wanted):
        raise BadInput(f"has values of shape {list(own)}, which do not fill shape {list(wanted)}")
    return wanted


def _numbers(values: list[Any], dtype: str) -> Array:
    """The values, none of which may change by more than rounding on becoming the dtype."""
    for value in values:
        if type(value) not in (bool, *NUMBER) or (type(value) is bool and dtype != "bool"):
            hint = (
                '; say dtype = "bool"' if type(value) is bool else "; nan and inf go without quotes"
            )
            raise BadInput(f"{repr(value)[:40]} is not a number{hint}")
        if type(value) is int and abs(value) >= 2**1023:
            raise BadInput("a number is out of range")
    if dtype in FORMATS:
        wide = np.array(values, np.float64)
        lost = np.isfinite(wide) & np.isinf(FORMATS[dtype].round(wide))
        if lost.any():
            raise BadInput(
                f"{wide[lost][0]:g} is out of range for {dtype}; write inf if you mean it"
            )
        return wide
    low, high = (
        (0, 1) if dtype == "bool" else (np.iinfo(NUMPY[dtype]).min, np.iinfo(NUMPY[dtype]).max)
    )
    for value in values:
        if not low <= value <= high or value != int(value):
            raise BadInput(f"{value} does not fit {dtype}")
    return np.array([int(value) for value in values], NUMPY[dtype])


def _from_file(folder: Path, name: str, dtype: str | None, shape: Shape | None) -> Written:
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()) or not path.is_file():
            raise BadInput(
                f"`file` must name a file in or below the case file's folder, not {name!r}"
            )
        mapped = _mapped(path)
    except BadInput:
        raise
    except (OSError, ValueError, OverflowError) as error:
        raise BadInput(f"{name} is not an .npy file of numbers ({error})") from None
    limits.check_shape(mapped.shape)
    own = mapped.dtype.name
    if own not in ALL:
        raise BadInput(f"{name} holds {own}; save a narrow float as float32 and give its `dtype`")
    if (
        dtype not in (None, own)
        and dtype not in FORMATS
        and not np.can_cast(own, NUMPY[dtype or own])
    ):
        raise BadInput(f"{name} holds {own}, which {dtype} cannot hold")
    return Written(
        _reconciled(mapped.shape, shape),
        dtype or own,
        partial(_loaded, path, path.stat().st_mtime_ns),
    )


def _mapped(path: Path) -> Array:
    # Mapping reads only the header, and cannot unpickle.
    mapped: Array = np.lib.format.open_memmap(path, mode="r")
    return mapped


def _loaded(path: Path, modified: int) -> Array:
    """The time is here so that a case changes, for --resume, when its file does."""
    mapped = _mapped(path)
    return np.array(mapped, NUMPY[name_of(mapped)])
