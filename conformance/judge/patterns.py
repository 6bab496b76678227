"""Causes that show in which elements are outside, and in the inputs that those depend on."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.dtypes import FORMATS, HALVES, Array, Format
from conformance.judge import causes
from conformance.judge.causes import Cause
from conformance.judge.trial import Flag, Miss

# The elements that look like a cause, and the input elements that they must depend on, if any.
Pattern = tuple[Cause, Any, Flag | None]


def cause_by_element(miss: Miss) -> Cause:
    """The gravest cause that any element needs, provided that each element has one."""
    left, found = miss.outside, []
    for cause, looks, flag in _patterns(miss):
        explained = left & looks
        if flag and explained.any():
            explained = explained & miss.trial.truth.touched_by(flag, miss.name)
        if explained.any():
            found.append(cause)
            left = left & ~explained
        if not left.any():
            return next((cause for cause in found if cause.verdict == "wrong"), found[-1])
    return causes.UNEXPLAINED


def _patterns(miss: Miss) -> Iterator[Pattern]:
    truth, mid, got, form = miss.trial.truth, miss.ball.mid, miss.got, FORMATS[miss.dtype]
    inputs = [x.mid for x in truth.balls.values() if x.mid.dtype.kind == "f"]
    numbers = [finite for x in inputs if (finite := x[np.isfinite(x)]).size]
    gradient = miss.name in truth.outline.gradients
    size, gap = np.abs(mid), np.abs(got - mid)
    lost, far = ~np.isfinite(got) | (got == 0), ~(gap < size / 64)
    # Of results that have nothing to do with the truth, a few land near it.
    far = far | (far[miss.outside].mean() > 0.8)

    yield causes.NAN_DROPPED, np.isnan(mid), is_nan
    yield causes.INFINITY, far, lambda x, dtype: np.isinf(x)
    yield causes.NAN_SPREAD, np.isnan(got) & any(np.isnan(x).any() for x in inputs), None
    yield causes.NAN_MISSING, np.isnan(mid) & (not gradient), None
    yield causes.SATURATES, (size > form.largest) & np.isfinite(got) & (got * mid > 0), None
    yield causes.OVERFLOW, got == 0, _is_huge
    yield causes.UNDERFLOW, (got == 0) & truth.adds_up, _squares_underflow

    reach = np.clip(max((np.abs(x).max() for x in numbers), default=1), 1, 64)
    working = min(form.unit, FORMATS["float32"].unit)
    near_one = form.unit + allowances.ELEMENTARY * working * (8 if gradient else 1)
    tail = (gap <= near_one * reach) & (size <= 0.5)
    # A steady relative error also leaves small results close, but never this far off.
    absolute = (gap > 1e-4 * size) | (gap > form.unit / 16)
    steady = (
        miss.outside.all()
        and (gap / size).max() < min(2 * (gap / size).min(), 0.1)
        and (got.size > 1 or reach <= 8)  # a lone tiny result of a large input is a tail
    )
    yield causes.TAIL_LOST, tail & ((absolute & tail & miss.outside).any() and not steady), None
    yield causes.OVERFLOW, lost, _is_large
    yield causes.OVERFLOW, far, _is_huge
    # Ordinary numbers add up to more than float16 holds, and so does their count.
    many = truth.adds_up and max(x.size for x in inputs) > form.largest**0.5
    yield causes.OVERFLOW, lost & many, None
    yield causes.OVERFLOW, np.isinf(got), _is_tiny
    yield causes.UNDERFLOW, lost | far, _is_tiny
    yield causes.NOT_FINITE, ~np.isfinite(got) & np.isfinite(mid) & gradient, None
    at_tie = _zero_or_tied(inputs)
    # Only the elements that are right elsewhere show that it is the ties.
    if gradient and (got.size == 1 or not truth.touched_by(at_tie, miss.name).all()):
        yield causes.AT_ZERO_OR_TIE, far, at_tie
    offsets = (
        np.abs(x).max() for x in numbers if x.size > 1 and abs(x.mean()) > 8 * max(x.std(), 1)
    )
    offset = max(offsets, default=0)
    cancelled = (size < offset / 8) & (gap < near_one * offset**2 * np.maximum(size, 1))
    yield causes.CANCELLATION, cancelled, lambda x, dtype: np.abs(x * 1.0) > offset / 2
    yield causes.FOUR_DIGITS, np.isfinite(gap) & (gap <= 1e-4 * size + miss.ball.radius), None
    yield causes.MISROUNDED, miss.is_neighbour & (miss.dtype in HALVES), None


def is_nan(x: Array, dtype: str) -> Any:
    return np.isnan(x)


def _zero_or_tied(inputs: list[Array]) -> Flag:
    def flagged(x: Array, dtype: str) -> Any:
        equal = [x == other for other in inputs if other is not x and other.shape == x.shape]
        return np.any([x == 0, *equal], axis=0) & (dtype in FORMATS)

    return flagged


def _of_size(test: Callable[[Array, Format, float], Any]) -> Flag:
    def flagged(x: Array, dtype: str) -> Any:
        if dtype not in FORMATS:
            return False
        # Second derivatives hold fourth powers, but in float16 that would flag everyday numbers.
        root = 0.5 if dtype == "float16" else 0.25
        return np.isfinite(x) & (x != 0) & test(np.abs(x), FORMATS[dtype], root)

    return flagged


_is_large = _of_size(lambda size, form, root: size >= np.log(form.largest) / 2)  # for exp(2x)
_is_huge = _of_size(lambda size, form, root: size >= form.largest**root / 4)
_is_tiny = _of_size(lambda size, form, root: size <= form.smallest_normal**root)
_squares_underflow = _of_size(lambda size, form, root: size <= form.smallest_normal**0.5)
