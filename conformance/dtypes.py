"""Dtype names and the floating-point formats behind them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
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

NUMPY: dict[str, np.dtype[Any]] = {name: np.dtype(getattr(ml_dtypes, name, name)) for name in ALL}
_NAMES = {dtype: name for name, dtype in NUMPY.items()}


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


def _format(name: str) -> Format:
    info = ml_dtypes.finfo(NUMPY[name])
    return Format(name, info.nmant + 1, info.minexp, float(info.max))


FORMATS = {name: _format(name) for name in FLOATS + FLOAT8S}
TF32 = Format("tf32", 11, -126, FORMATS["float32"].largest)


def widen(array: Array) -> Array:
    """Floating-point values as float64; integers and booleans as they are."""
    if name_of(array) not in FORMATS:
        return array
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return array.astype(np.float64, copy=False)


def narrow(values: Array, dtype: str) -> Array:
    """Values in the named dtype, rounded to nearest."""
    if dtype in FORMATS and dtype != "float64":
        values = FORMATS[dtype].round(values.astype(np.float64))
    return values.astype(NUMPY[dtype])
