"""What happens to a value when it is stored in its dtype."""

import numpy as np

from conformance.bounds.ball import UNKNOWN, Ball, Step
from conformance.dtypes import FORMATS, Format


def stored(step: Step, x: Ball) -> Ball:
    """The end of an operator: one rounding, unless the work was done in the same format."""
    if step.dtype not in FORMATS:
        return x
    arithmetic = step.arithmetic
    if (arithmetic.computed_in and x.rad is None) or (
        step.storage is not step.working and not x.stored
    ):
        x = may_round(x, step.storage)
    if arithmetic.flush_to_zero:
        x = may_flush(x, step.storage)
    if arithmetic.overflow_between_operators:
        x = overflows(x, step.storage)
    return x if x.stored else Ball(x.mid, x.rad, finite=x.finite, stored=True)


def may_round(x: Ball, form: Format, more: float = 0) -> Ball:
    """Covers the value both as it is and rounded to `form`, with `more` roundoffs besides."""
    size = np.abs(x.mid) if x.rad is None else np.abs(x.mid) + x.rad
    error = form.spacing(size) / 2
    if more:
        error = error + more * np.maximum(form.unit * size, form.smallest / 2 * (size > 0))
    if x.rad is None or np.count_nonzero(x.rad) < x.rad.size:
        error = np.where(x.radius == 0, np.minimum(np.abs(form.round(x.mid) - x.mid), error), error)
    if not x.finite:
        error = np.where(np.isfinite(size), error, 0.0)
    if x.rad is None:
        return Ball(x.mid, error if error.any() else None, finite=x.finite, stored=True)
    return Ball(x.mid, x.rad + error, finite=x.finite, stored=True)


def cut_to(x: Ball, form: Format, truncate: bool) -> Ball:
    """Exact elements as they are in `form`; for the others, anything that they might become."""
    exact = x.radius == 0
    error = np.where(exact | ~np.isfinite(x.mid), 0.0, form.spacing(x.mid))
    return Ball.checked(
        np.where(exact, form.round(x.mid, truncate=truncate), x.mid), x.radius + error
    )


def may_flush(x: Ball, form: Format) -> Ball:
    """Covers zero wherever the value may be subnormal."""
    size = np.abs(x.mid)
    flushed = (size - x.radius < form.smallest_normal) & (size > 0)
    if not flushed.any():
        return x
    rad = np.where(flushed, np.maximum(x.radius, size), x.radius)
    return Ball(x.mid, rad, finite=x.finite, stored=x.stored)


def overflows(x: Ball, form: Format) -> Ball:
    """Infinity wherever the value is out of range."""
    size = np.abs(x.mid)
    beyond = (size + x.radius > form.largest) & np.isfinite(size)
    if not beyond.any():
        return x
    surely = beyond & (size - x.radius > form.largest)
    rad = np.where(surely, 0.0, np.where(beyond, UNKNOWN, x.radius))
    return Ball(np.where(surely, np.copysign(np.inf, x.mid), x.mid), rad, finite=False, stored=True)
