"""Which elements of a result lie outside their bounds."""

from typing import Any, NamedTuple

import numpy as np

from conformance.bounds.ball import Ball
from conformance.dtypes import Array


class Tolerance(NamedTuple):
    """For published numbers, which are printed to a few digits."""

    rtol: float = 0.0
    atol: float = 0.0


def outside(ball: Ball, got: Array, largest: float, tolerance: Tolerance | None) -> Array | None:
    """The mask of the elements outside, or None if there are none."""
    mid, rad = ball.mid, ball.rad
    if mid.dtype.kind != "f":
        inside = (
            got == mid
            if rad is None
            else (got == mid) | (rad > 0) & (np.abs(got * 1.0 - mid) <= rad)
        )
    else:
        if tolerance:
            printed = np.where(np.isfinite(got), tolerance.atol + tolerance.rtol * np.abs(got), 0.0)
            rad = ball.radius + printed
        inside = got == mid if rad is None else np.abs(got - mid) <= rad
        if not inside.all():
            inside = inside | _inside_at_extremes(ball, got, largest)
    return None if inside.all() else np.asarray(~inside)


def _inside_at_extremes(ball: Ball, got: Array, largest: float) -> Any:
    mid, rad = ball.mid, ball.radius
    same = (got == mid) | np.isnan(got) & np.isnan(mid)
    overflows = (got == np.inf) & (mid + rad > largest) | (got == -np.inf) & (mid - rad < -largest)
    return same | overflows | ball.unknown


def singular(ball: Ball) -> Any:
    """In a gradient, the elements where the formula gives NaN or infinity: there is no slope."""
    return ~np.isfinite(ball.mid) & (ball.radius == 0)


def relative_errors(ball: Ball, got: Array) -> Array:
    """Each difference as a share of the expected value; infinite where only one is a number."""
    mid, value = ball.mid * 1.0, got * 1.0
    # Distinct integers can be one float, so a difference never counts as less than a whole one.
    gap = (
        np.abs(value - mid)
        if ball.mid.dtype.kind == "f"
        else np.maximum(np.abs(value - mid), got != ball.mid)
    )
    scale = np.maximum(np.abs(mid), ball.radius)
    errors = gap / np.where(scale > 0, scale, 1.0)
    return np.where(np.isnan(errors), np.inf, errors)
