"""Error rules for sums and products of many terms, taken in any order."""

import math
from functools import partial
from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.bounds.ball import OVERFLOWED, UNKNOWN, Ball, Evaluate, Step
from conformance.bounds.storage import cut_to
from conformance.dtypes import FORMATS, HALVES, Array, Format


def summed(step: Step, evaluate: Evaluate, x: Ball, *positions: Ball, **attrs: Any) -> Ball:
    """For `evaluate` that adds up elements of x, each result from its own share of them."""

    def total(terms: Array) -> Any:
        return evaluate(terms, *(p.mid for p in positions), **attrs)

    y = total(x.mid)
    if y.dtype.kind != "f":
        return Ball.checked(y, None if x.rad is None else total(x.rad), stored=True)
    count = total(np.ones(x.mid.shape))
    mid, rad = _numbers(x)
    size = np.abs(mid) if rad is None else np.abs(mid) + rad
    magnitude = total(size)
    longest = int(count.max(initial=0))
    accumulator, unit = _accumulator(step)
    roundings = np.maximum(count - 1, 0)
    if not step.lone:
        roundings = roundings + np.minimum(roundings, allowances.REWRITE - 1)
    own = _worst(step, roundings) * unit * magnitude
    if _may_estimate(step, longest) and _is_noise(mid):
        own = np.minimum(own, _for_noise(unit, count, magnitude, total(size * size)))
    if _whole_numbers(step, longest, x):
        own = np.where(magnitude <= 2.0**accumulator.precision, 0.0, own)
    if step.arithmetic.flush_to_zero:
        own = own + roundings * step.tiny * (magnitude > 0)
    if share := _in_half_steps(step, longest):
        own = own + share * magnitude
    radius = own if rad is None else own + total(rad)
    if x.finite:
        return _in_range(step, y, radius, magnitude)
    doubtful, special = total(_in_doubt(x)) > 0, total(_special(x)) > 0
    return _in_range(step, y, radius, magnitude, special).unknown_where(doubtful)


def contracted(step: Step, evaluate: Evaluate, a: Ball, b: Ball) -> Ball:
    """For the matrix product."""
    if a.mid.dtype.kind != "f":
        y = evaluate(a.mid, b.mid)
        exact = Ball(y, finite=True, stored=True)
        return exact if a.rad is None and b.rad is None else exact.unknown_where(_reach(a, b))
    cut = step.arithmetic.product_format
    if cut and cut.precision < step.storage.precision:
        a, b = (cut_to(x, cut, step.arithmetic.truncate_factors) for x in (a, b))
    y = evaluate(a.mid, b.mid)
    count = a.mid.shape[-1]
    (mid_a, rad_a), (mid_b, rad_b) = _numbers(a), _numbers(b)
    size_a = np.abs(mid_a) if rad_a is None else np.abs(mid_a) + rad_a
    size_b = np.abs(mid_b) if rad_b is None else np.abs(mid_b) + rad_b
    magnitude = size_a @ size_b
    accumulator, unit = _accumulator(step)
    radius = _worst(step, count + step.room - 1) * unit * magnitude
    if _may_estimate(step, count) and (_is_noise(mid_a) or _is_noise(mid_b)):
        squares = (size_a * size_a) @ (size_b * size_b)
        radius = np.minimum(radius, _for_noise(unit, count, magnitude, squares))
    radius = radius + count * step.tiny
    if _whole_numbers(step, count, a, b):
        radius = np.where(magnitude <= 2.0**accumulator.precision, 0.0, radius)
    if share := _in_half_steps(step, count + 1):
        radius = radius + share * magnitude
    if rad_a is not None:
        radius = radius + rad_a @ size_b
    if rad_b is not None:
        radius = radius + np.abs(mid_a) @ rad_b
    if a.finite and b.finite:
        return _in_range(step, y, radius, magnitude)
    special = _touches(_special(a), _special(b))
    doubtful = _touches(_in_doubt(a), _in_doubt(b))
    # An infinity times a factor of uncertain sign.
    doubtful |= _special(a) @ (size_b > 2 * np.abs(mid_b)) > 0
    doubtful |= (size_a > 2 * np.abs(mid_a)) @ _special(b) > 0
    return _in_range(step, y, radius, magnitude, special).unknown_where(doubtful)


def multiplied(step: Step, evaluate: Evaluate, x: Ball, *, tally: Evaluate, **attrs: Any) -> Ball:
    """For products of elements of x; `tally` adds up the elements that `evaluate` multiplies."""
    product, total = partial(evaluate, **attrs), partial(tally, **attrs)
    y = product(x.mid)
    if y.dtype.kind != "f":
        return Ball(y, finite=True, stored=True).unknown_where(total(x.radius) > 0)
    size, count = np.abs(x.mid), total(np.ones(x.mid.shape))
    roundings = _worst(step, np.maximum(count - 1, 0) * step.room)
    longest = int(count.max(initial=0))
    unit = _accumulator(step)[1] + _in_half_steps(step, longest) / max(longest - 1, 1)
    largest = product(size + x.radius)
    relative = total(np.where(size > 0, x.radius / size, 0.0))
    moved = np.where(y == 0, largest, np.abs(y) * np.expm1(relative))
    # In some order of the factors a partial product may leave the range, or lose bits below it.
    numbers = np.where(np.isfinite(size) & (size > 0), size, 1.0)
    highest, lowest = product(np.maximum(numbers, 1)), product(np.minimum(numbers, 1))
    lost = np.where(lowest < step.working.smallest_normal, count * step.tiny * highest, 0.0)
    radius = moved + largest * np.expm1(roundings * unit) + lost
    special = total(_special(x)) > 0
    radius = np.where(special, 0.0, np.where(np.isinf(y), OVERFLOWED, radius))
    shrinks = (lowest < 1) | (total((size == 0) * 1.0) > 0)
    doubtful = (total(_in_doubt(x)) > 0) | (highest > step.working.largest) & shrinks
    doubtful |= special & ((lost > 0) | (total((x.radius > size) * 1.0) > 0))
    return Ball.checked(y, radius).unknown_where(doubtful | np.isnan(radius))


def _accumulator(step: Step) -> tuple[Format, float]:
    if step.dtype in HALVES and step.arithmetic.half_accumulator:
        return FORMATS[step.dtype], FORMATS[step.dtype].unit
    return step.working, step.unit


def _in_half_steps(step: Step, count: int) -> float:
    """The share of its terms that a sum loses by rounding each step, but not a long sum."""
    if step.dtype not in HALVES or not step.arithmetic.half_intermediates or count <= 1:
        return 0.0
    # Errors of rounding to nearest partly cancel; the worst case would hide too much here.
    partial_sums = min(count - 2, math.sqrt(count)) if count <= allowances.SHORT_SUM else 0
    return (partial_sums + (not step.lone)) * FORMATS[step.dtype].unit


def _worst(step: Step, roundings: Any) -> Any:
    return np.minimum(roundings, 1) if step.arithmetic.term_error else roundings


def _may_estimate(step: Step, count: int) -> bool:
    return count >= allowances.LONG_SUM and not step.arithmetic.worst_case_sums


def _is_noise(values: Array) -> bool:
    """Zero-mean and varied, so that the errors of adding them do not all lean one way."""
    sample = values.ravel()[:: max(values.size // 251, 1)]
    varied = np.unique(np.abs(sample)).size >= sample.size / 2
    spread = np.sqrt(np.mean(sample * sample))
    return bool(varied and abs(sample.mean()) <= spread / 4)


def _for_noise(unit: float, count: Any, magnitude: Array, squares: Array) -> Any:
    # The magnitude covers the worst order, all negative terms first; the norm covers the others.
    return unit * np.sqrt(count) * (magnitude + allowances.NOISE_MARGIN * np.sqrt(squares))


def _whole_numbers(step: Step, count: int, *xs: Ball) -> bool:
    """Whole numbers add exactly in any order, while they fit."""
    if not step.lone or count <= 1:
        return False
    return all(x.rad is None and np.array_equal(np.rint(x.mid), x.mid) for x in xs)


def _numbers(x: Ball) -> tuple[Array, Array | None]:
    """Midpoints and radii with zeros for the elements that are not numbers."""
    if x.finite:
        return x.mid, x.rad
    number = np.isfinite(x.mid) & ~x.unknown
    return np.where(number, x.mid, 0.0), None if x.rad is None else np.where(number, x.rad, 0.0)


def _special(x: Ball) -> Array:
    return np.where(np.isfinite(x.mid), 0.0, 1.0)


def _in_doubt(x: Ball) -> Array:
    return np.where(x.unknown | np.isinf(x.mid) & (x.radius > 0), 1.0, 0.0)


def _touches(in_a: Array, in_b: Array) -> Any:
    return in_a @ np.ones(in_b.shape) + np.ones(in_a.shape) @ in_b > 0


def _reach(a: Ball, b: Ball) -> Any:
    return _touches((a.radius > 0) * 1.0, (b.radius > 0) * 1.0)


def _in_range(step: Step, y: Array, radius: Any, magnitude: Any, special: Any = None) -> Ball:
    """Terms may come in any order, so where they cancel a partial sum may overflow."""
    if special is not None:
        radius = np.where(special, 0.0, radius)
    risky = magnitude > step.working.largest
    if not risky.any():
        return Ball.checked(y, radius)
    cancels = ~(np.abs(y) >= magnitude * (1 - 1e-6)) | np.isinf(magnitude)
    doubtful = risky & (cancels if special is None else cancels | special)
    return Ball.checked(y, np.where(doubtful, UNKNOWN, radius))
