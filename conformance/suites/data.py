"""The kinds of data that generated cases are filled with.

Only uniform draws and exact arithmetic are used, so the numbers are the same on every machine.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.dtypes import FORMATS, NUMPY, Array, Format
from conformance.ops.samples import Domain
from conformance.program import Shape


@dataclass
class Draw:
    """What a kind needs to fill one operand."""

    random: np.random.Generator
    shape: Shape
    dtype: str
    domain: Domain

    @property
    def form(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def top(self) -> int:
        """The exponent of the first power of two that is out of range."""
        return math.frexp(self.form.largest)[1]

    def between(self, low: float, high: float) -> Array:
        return np.asarray(low + (high - low) * self.random.random(self.shape))

    def whole(self, low: int, high: int) -> Array:
        return np.floor(self.between(low, high + 1))

    def among(self, values: Any) -> Array:
        """Every value in turn, as far as there is room, in a random order."""
        order = np.argsort(self.random.random(math.prod(self.shape)))
        repeated: Array = np.resize(np.asarray(values), order.size)
        return np.asarray(repeated[order]).reshape(self.shape)

    def signed(self, sizes: Any) -> Array:
        """With either sign, where the domain has both."""
        values: Array = np.where(self.random.random(self.shape) < 0.5, -sizes, sizes)
        return np.where(values < self.domain.low, -values, values)

    def binades(self, low: float, high: float) -> Array:
        """Magnitudes from 2**low to 2**high, spread evenly over the exponents."""
        exponents = self.whole(math.floor(low), math.ceil(high) - 1).astype(int)
        return self.signed(np.minimum(np.ldexp(self.between(1, 2), exponents), self.form.largest))

    def ordinary(self) -> Array:
        if self.dtype == "bool":
            return self.between(0, 1) < 0.5
        return self.between(*self.domain.usual) if self.dtype in FORMATS else self.integers(-20, 20)

    def integers(self, low: int, high: int) -> Array:
        info = np.iinfo(NUMPY[self.dtype])
        least, most = self.domain.integers or (info.min, info.max)
        values = self.whole(max(low, least, info.min), min(high, most, info.max))
        return np.where((values == 0) & self.domain.nonzero, 1, values).astype(NUMPY[self.dtype])


Fill = Callable[[Draw], Array]


@dataclass(frozen=True)
class Kind:
    name: str
    fill: Fill
    order: int = 1  # of the derivatives that are checked on it
    every_operand: bool = False  # otherwise it fills the first, unless the operator is elementwise
    needs: Callable[[Domain, str], bool] = lambda domain, dtype: True


def _unbounded(domain: Domain, dtype: str) -> bool:
    return domain.high == math.inf


def _reaches_zero(domain: Domain, dtype: str) -> bool:
    return domain.low <= 0


def _offset(draw: Draw) -> Array:
    return (
        draw.between(-1, 1)
        + {"float64": 1e8, "float32": 1e3, "float16": 100, "bfloat16": 24}[draw.dtype]
    )


def _outlier(draw: Draw) -> Array:
    values = draw.ordinary()
    values.reshape(-1)[values.size // 3 :][:1] = 2.0 ** min(draw.form.precision + 3, draw.top // 2)
    return values


def _halves(draw: Draw) -> Array:
    last = 2.0 ** (draw.form.precision - 1)
    # The last two go wrong in floor(x + 0.5).
    edges = [last - 0.5, last - 1.5, last + 1, 0.5 - draw.form.unit / 2]
    return draw.signed(draw.among([0.5, 1.5, 2.5, 3.5, 4.5, 7.5, *edges]))


def _exp_limit(draw: Draw) -> Array:
    """Where exp overflows and underflows; half are close, since cosh holds out only 0.7 longer."""
    limit = draw.top * math.log(2)
    close, around = limit + draw.between(-1, 1), limit * draw.between(0.85, 1.25)
    return draw.signed(np.where(draw.between(0, 1) < 0.5, close, around))


def _near_points(draw: Draw) -> Array:
    points = np.array(draw.domain.points, float)
    steps = np.array([0, 0, 2 * draw.form.unit, 2.0**-10, 2.0**-5])[:, None] * np.maximum(
        np.abs(points), 1
    )
    values = np.concatenate([points + steps, points - steps], axis=None)
    return draw.among(values[(values >= draw.domain.low) & (values <= draw.domain.high)])


def _ties(draw: Draw) -> Array:
    values = [v for v in (0, 1, -1, 2, 1) if draw.domain.low <= v <= draw.domain.high]
    return draw.among([v for v in values if v or draw.dtype in FORMATS or not draw.domain.nonzero])


def _outside(draw: Draw) -> Array:
    low, high = draw.domain.low, draw.domain.high
    beyond = draw.between(0.01, 3)
    return (
        low - beyond
        if high == math.inf
        else np.where(draw.between(0, 1) < 0.5, low - beyond, high + beyond)
    )


def sprinkled(*specials: float) -> Fill:
    """Ordinary rows with a special value first, last, in the middle, everywhere and nowhere."""

    def fill(draw: Draw) -> Array:
        values = draw.ordinary()
        if not values.size:
            return values
        rows = values.reshape(-1, values.shape[-1] if values.ndim > 1 else values.size)
        width = rows.shape[1]
        places: list[Any] = (
            [0, -1, width // 2, slice(None)] if len(rows) > 1 else [[0, width // 2, -1]]
        )
        for number, place in enumerate(places[: max(len(rows) - 1, 1)]):
            rows[number, place] = specials[number % len(specials)]
        return values

    return fill


def mixed_with(*specials: float) -> Fill:
    """For elementwise operators: every other element is special, so that all pairs occur."""

    def fill(draw: Draw) -> Array:
        plain = np.where(draw.between(0, 1) < 0.3, draw.among([1, -1, 2, 0, -3]), draw.ordinary())
        plain = np.clip(plain, draw.domain.low, draw.domain.high)
        values = np.where(draw.between(0, 1) < 0.5, draw.among(specials), plain)
        # The last elements are left to a scalar loop, so they need theirs too.
        values.reshape(-1)[-len(specials) :] = specials[: values.size]
        return values

    return fill


def _extremes(draw: Draw) -> Array:
    """The first half is as low as the dtype goes and the rest as high, whole windows included."""
    ends = np.array([-math.inf, math.inf])
    if draw.dtype not in FORMATS:
        info = np.iinfo(NUMPY[draw.dtype])
        ends = np.array([info.min, info.max], NUMPY[draw.dtype])
    size = math.prod(draw.shape)
    return np.repeat(ends, [size // 2, size - size // 2]).reshape(draw.shape)


ORDINARY = Kind("ordinary", Draw.ordinary, order=2, every_operand=True)
TIES = Kind("ties", _ties, order=2, every_operand=True)
CONSTANT = Kind("constant", lambda draw: np.full(draw.shape, np.clip(0.7, *draw.domain.usual)))
EXTREMES = Kind("extremes", _extremes, order=0, needs=lambda domain, dtype: domain.ranked)
NAN_IN_ROWS = Kind("nan", sprinkled(math.nan), order=0)

MAGNITUDES = (
    ORDINARY,
    TIES,
    Kind(
        "tiny", lambda d: d.binades(max(-40, d.form.min_exponent), -7), order=2, needs=_reaches_zero
    ),
    Kind("large", lambda d: d.signed(d.between(10, 60)), order=2, needs=_unbounded),
    Kind("halves", _halves, needs=_unbounded),
    Kind("offset", _offset, needs=_unbounded),
    Kind("outlier", _outlier, needs=_unbounded),
    Kind("root-of-largest", lambda d: d.binades(d.top / 2 - 2, d.top / 2 + 2), needs=_unbounded),
    Kind("near-largest", lambda d: d.binades(d.top - 3, d.top), needs=_unbounded),
    Kind(
        "root-of-smallest",
        lambda d: d.binades(-d.top / 2 - d.form.precision, -d.top / 2 + 2),
        needs=_reaches_zero,
    ),
    Kind(
        "near-smallest",
        lambda d: d.binades(d.form.min_exponent + 1 - d.form.precision, d.form.min_exponent + 4),
        needs=_reaches_zero,
    ),
)
ELEMENTWISE = (
    Kind("wide", lambda d: d.binades(6, min(34, d.top - 3)), needs=_unbounded),
    Kind("any-size", lambda d: d.binades(d.form.min_exponent, d.top), needs=_unbounded),
    Kind("exp-limit", _exp_limit, needs=_unbounded),
    Kind("points", _near_points, order=2, needs=lambda domain, dtype: bool(domain.points)),
    Kind("outside", _outside, order=0, needs=lambda domain, dtype: domain.low >= -1),
    Kind("zeros", mixed_with(0.0, -0.0), order=2),
    Kind("nan", mixed_with(math.nan), order=0),
    Kind("inf", mixed_with(math.inf, -math.inf), order=0),
)
ROW_WISE = (
    CONSTANT,
    Kind("negative", lambda d: -d.between(100, 200), needs=lambda domain, dtype: domain.low < -200),
    Kind("zeros", sprinkled(0.0, -0.0), order=2),
    Kind("all-nan", lambda d: np.full(d.shape, math.nan), order=0),
    EXTREMES,
)
# Each of these is tried in one operand after another.
SPECIALS = (
    NAN_IN_ROWS,
    Kind("inf", sprinkled(math.inf), order=0),
    Kind("minus-inf", sprinkled(-math.inf)),
)
LONG = (
    Kind("ordinary", Draw.ordinary, every_operand=True),
    Kind("positive", lambda d: d.between(0.25, 1), every_operand=True),
    Kind(
        "small-integers",
        lambda d: np.clip(d.whole(-1, 2), d.domain.low, d.domain.high),
        order=0,
        every_operand=True,
    ),
    Kind("constant", lambda d: np.full(d.shape, 0.125), order=0, every_operand=True),
)


def _past(exponent: int) -> Kind:
    def fill(draw: Draw) -> Array:
        dtype = NUMPY[draw.dtype]
        values: Array = draw.whole(1, 99).astype(dtype) + dtype.type(2**exponent)
        return values if dtype.kind == "u" else values * draw.among([1, 1, -1]).astype(dtype)

    return Kind(
        f"past-2-{exponent}",
        fill,
        needs=lambda domain, dtype: (
            not domain.integers and np.iinfo(NUMPY[dtype]).max > 2**exponent
        ),
    )


def _at_limits(draw: Draw) -> Array:
    info = np.iinfo(NUMPY[draw.dtype])
    values = [info.max, info.min, info.max - 1, info.min + 1, info.max // 2 + 1, 3]
    return draw.among(
        np.array([v for v in values if v or not draw.domain.nonzero], NUMPY[draw.dtype])
    )


WHOLE_NUMBERS = (
    ORDINARY,
    Kind("limits", _at_limits, needs=lambda domain, dtype: not domain.integers),
    _past(24),
    _past(32),
    _past(53),
    EXTREMES,
)


def _by_zero(draw: Draw) -> Array:
    return draw.among([3, 0, -2]) if draw.domain.nonzero else draw.ordinary()


def _by_minus_one(draw: Draw) -> Array:
    return draw.among(
        [-1] if draw.domain.nonzero else np.array([np.iinfo(NUMPY[draw.dtype]).min, 7])
    )


# Their results are undefined, but a process may not die of them.
BAD_DIVISIONS = (Kind("by-zero", _by_zero), Kind("lowest-by-minus-one", _by_minus_one))
