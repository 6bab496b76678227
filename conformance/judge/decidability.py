"""Whether a bound could have failed anything: a check that cannot fail is not a pass."""

import numpy as np

from conformance.bounds.ball import Arithmetic, Ball
from conformance.dtypes import FORMATS
from conformance.judge import elements
from conformance.judge.trial import Conventions, Truth

# A bound says something if it would notice terms that are off by half of the first of these. The
# second is for programs that such an error would take across a pole.
_TERM_ERRORS = (2.0**-4, 2.0**-14)


def is_decided(truth: Truth, conventions: Conventions, name: str) -> bool:
    """False if most radii exceed half the output's scale, or that of its terms if they cancel."""
    ball = truth.under(conventions).outputs[name]
    no_slope = name in truth.outline.gradients and not ball.finite and not truth.finite_inputs
    if ball.rad is None and not no_slope:
        return True
    needed = ball.mid.size / 2
    form = FORMATS.get(truth.program.outputs[name].dtype)
    if form is None:
        return bool(np.count_nonzero(ball.radius == 0) >= needed)
    size = np.abs(ball.mid)
    rad = np.where(elements.singular(ball), np.inf, ball.radius) if no_slope else ball.radius
    # Nothing is asked of a result below the normal range but that it stay there.
    tight = rad <= size / 2 + 64 * form.smallest
    if not ball.finite:
        tight = np.isfinite(rad) & (tight | ~np.isfinite(size))
    if np.count_nonzero(tight) >= needed:
        return True
    tight |= rad <= max(_typical(ball) / 2, 64 * form.smallest_normal * (form.name != "float16"))
    for error in _TERM_ERRORS:
        if np.count_nonzero(tight) < needed and np.isfinite(rad[~tight]).any():
            terms = truth.under(arithmetic=Arithmetic(term_error=error)).outputs[name].radius
            tight |= np.isfinite(terms) & (rad <= terms / 2)
    return bool(np.count_nonzero(tight) >= needed)


def _typical(ball: Ball) -> float:
    sizes = np.abs(ball.mid[np.isfinite(ball.mid) & ~ball.unknown])
    return float(np.median(sizes)) if sizes.size else 0.0
