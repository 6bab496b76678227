"""A tensor known to within a radius, and the arithmetic that it is held to."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from conformance.bounds import allowances
from conformance.dtypes import FLOATS, FORMATS, HALVES, Array, Format, widen

# The radius of an element that may be anything, NaN included.
UNKNOWN = math.inf
# The radius of an infinite midpoint that stands for a finite number too large for float64.
OVERFLOWED = 1.0


class Ball:
    """Midpoints (float64, or the integers or booleans themselves) and radii, if any."""

    __slots__ = ("finite", "mid", "rad", "stored")

    def __init__(self, mid: Any, rad: Any = None, *, finite: bool, stored: bool = False) -> None:
        self.mid: Array = np.asarray(mid)
        self.rad: Array | None = None if rad is None else np.asarray(rad)
        self.finite = finite  # promises that no midpoint or radius is NaN or infinite
        self.stored = stored  # the radius already covers rounding to the dtype

    @classmethod
    def checked(cls, mid: Any, rad: Any = None, *, stored: bool = False) -> Ball:
        finite = all_finite(mid) and (rad is None or all_finite(rad))
        return cls(mid, rad, finite=finite, stored=stored)

    @classmethod
    def exact(cls, array: Array) -> Ball:
        return cls.checked(widen(array), stored=True)

    @property
    def radius(self) -> Array:
        return np.zeros(self.mid.shape) if self.rad is None else self.rad

    @property
    def unknown(self) -> Array:
        return np.asarray(self.radius == UNKNOWN)

    def corners(self) -> tuple[Array, ...]:
        """The least and the greatest value of each element."""
        mid, rad = self.mid, self.rad
        if rad is None:
            return (mid,)
        exact = rad == 0
        if mid.dtype == bool:
            return mid & exact, mid | ~exact
        low, high = np.nextafter(mid - rad, -np.inf), np.nextafter(mid + rad, np.inf)
        if np.count_nonzero(exact):
            low, high = np.where(exact, mid, low), np.where(exact, mid, high)
        if not self.finite:
            low, high = np.where(self.unknown, -np.inf, low), np.where(self.unknown, np.inf, high)
        return low, high

    def unknown_where(self, mask: Any) -> Ball:
        if not np.count_nonzero(mask):
            return self
        radius = np.where(mask, UNKNOWN, self.radius)
        return Ball(self.mid, radius, finite=False, stored=self.stored)


def all_finite(array: Any) -> bool:
    """May say no to huge finite values, which only sends them down the careful path."""
    return array.dtype.kind != "f" or math.isfinite(np.add.reduce(array, None))


class Arithmetic(NamedTuple):
    """How a target computes. The default is the contract; the rest are conventions or causes."""

    flush_to_zero: bool = False
    half_intermediates: bool = False
    really_rounded: bool = False  # each half-precision step, as one example of such a kernel
    overflow_between_operators: bool = False
    computed_in: str = ""  # a dtype that every wider one is really computed in
    half_accumulator: bool = False
    worst_case_sums: bool = False
    product_format: Format | None = None  # what the factors of a matrix product are cut to
    truncate_factors: bool = False
    term_error: float = 0.0  # in place of rounding, each step errs by this share of its terms

    @property
    def is_hypothesis(self) -> bool:
        return bool(self.computed_in or self.half_accumulator or self.term_error)


@dataclass(frozen=True, eq=False)
class Step:
    """What the error rule of one primitive needs to know."""

    arithmetic: Arithmetic
    dtype: str
    lone: bool  # the step is a whole operator, not a part of one
    storage: Format
    working: Format
    unit: float
    tiny: float

    @property
    def room(self) -> float:
        return allowances.ADD_OR_MULTIPLY if self.lone else allowances.REWRITE


@cache
def step_for(arithmetic: Arithmetic, dtype: str, lone: bool) -> Step:
    storage = FORMATS.get(dtype, FORMATS["float64"])
    # Narrow types are held to float32 inside an operator, and to one rounding at its end.
    working = storage if dtype in FLOATS and dtype not in HALVES else FORMATS["float32"]
    narrower = FORMATS.get(arithmetic.computed_in)
    if narrower and dtype in FLOATS and narrower.precision <= storage.precision:
        storage = working = narrower
    # In float64 the reference errs as much as the target may.
    unit = working.unit * (2 if working.name == "float64" else 1)
    tiny = working.smallest_normal if arithmetic.flush_to_zero else working.smallest
    return Step(arithmetic, dtype, lone, storage, working, arithmetic.term_error or unit, tiny)


# Called as rule(step, evaluate, *operands, **attributes).
Rule = Callable[..., Any]
Evaluate = Callable[..., Any]
