"""Dtype names and the floating-point formats behind them."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FLOATS = ("float32", "float64", "float16", "bfloat16")
HALVES = ("float16", "bfloat16")
FLOAT8S = ("float8_e4m3fn", "float8_e5m2")
SIGNED = ("int32", "int64", "int8", "int16")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS
BOOL = ("bool",)
ORDINARY = NUMBERS + BOOL
ALL = ORDINARY + FLOAT8S


@cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name not in ALL:
        raise KeyError(name)
    if name == "bfloat16" or name in FLOAT8S:
        import ml_dtypes  # only on demand, as it takes four times as long to import as NumPy

        _NAMES[np.dtype(getattr(ml_dtypes, name))] = name
    return np.dtype(name)


class _Dtypes(Mapping[str, np.dtype[Any]]):
    __getitem__ = staticmethod(_numpy_dtype)

    def __contains__(self, name: object) -> bool:
        return name in ALL

    def __iter__(self) -> Iterator[str]:
        return iter(ALL)

    def __len__(self) -> int:
        return len(ALL)


NUMPY: Mapping[str, np.dtype[Any]] = _Dtypes()
_NAMES: dict[np.dtype[Any], str] = {np.dtype(name): name for name in ORDINARY if name != "bfloat16"}


def name_of(array: Array) -> str:
    # `dtype.name` is computed in Python on each call, which shows in profiles.
    return _NAMES.get(array.dtype) or array.dtype.name


@dataclass(frozen=True, eq=False)
class Format:
    """A binary floating-point format."""

    name: str
    precision: int  # significant bits, the hidden one included
    min_exponent: int
    largest: float

    @cached_property
    def unit(self) -> float:
        """The unit roundoff: the largest relative error of rounding to nearest."""
        return 2.0**-self.precision

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @cached_property
    def smallest(self) -> float:
        return 2.0 ** (self.min_exponent + 1 - self.precision)

    def _last_place(self, x: Array) -> Array:
        exponent = np.frexp(np.maximum(np.abs(x), self.smallest_normal))[1]
        return np.asarray(exponent - self.precision)

    def spacing(self, x: Array) -> Array:
        """One unit in the last place at each finite value."""
        return np.asarray(np.ldexp(1.0, self._last_place(x)))

    def round(self, x: Array, *, truncate: bool = False) -> Array:
        """Round float64 values once; a cast through float32 would round twice."""
        place = self._last_place(x)
        with np.errstate(all="ignore"):
            y = np.ldexp((np.trunc if truncate else np.rint)(np.ldexp(x, -place)), place)
        return np.where(np.abs(y) > self.largest, np.copysign(np.inf, y), y)


FORMATS = {
    form.name: form
    for form in (
        Format("float64", 53, -1022, sys.float_info.max),
        Format("float32", 24, -126, (2 - 2.0**-23) * 2.0**127),
        Format("float16", 11, -14, 65504.0),
        Format("bfloat16", 8, -126, (2 - 2.0**-7) * 2.0**127),
        Format("float8_e4m3fn", 4, -6, 448.0),
        Format("float8_e5m2", 3, -14, 57344.0),
    )
}
TF32 = Format("tf32", 11, -126, FORMATS["float32"].largest)


def widen(array: Array) -> Array:
    """Floating-point values as float64; integers and booleans as they are."""
    if name_of(array) not in FORMATS:
        return array
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return array.astype(np.float64, copy=False)


def narrow(values: Array, dtype: str) -> Array:
    """Values in the named dtype, rounded to nearest."""
    if dtype == "bfloat16" or dtype in FLOAT8S:  # their own casts go through float32
        values = FORMATS[dtype].round(values.astype(np.float64))
    with np.errstate(over="ignore"):
        return values.astype(NUMPY[dtype])
