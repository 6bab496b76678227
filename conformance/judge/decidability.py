"""Whether a bound could have failed anything: a check that cannot fail is not a pass."""

import numpy as np

from conformance.bounds import allowances
from conformance.bounds.ball import Arithmetic, Ball
from conformance.dtypes import FORMATS, Array
from conformance.judge import elements
from conformance.judge.trial import FLUSH_TO_ZERO, HALF_INTERMEDIATES, Conventions, Truth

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


def doubt_about_economies(
    truth: Truth, conventions: Conventions, needed: list[str], name: str, got: Array
) -> str:
    """Why a result is not what its economies give. Their worst case can hide a missing term."""
    if HALF_INTERMEDIATES in needed and _errs_unusually(truth, conventions, name, got):
        return "It fits the worst case of rounding each step, but errs far more than that does."
    half = FORMATS["float16"]
    if FLUSH_TO_ZERO in needed and truth.program.outputs[name].dtype == half.name:
        kept = (got != 0) & (np.abs(got) < half.smallest_normal)
        if kept.any():
            return "It fits only if subnormals are taken as zero, but it holds some."
    return ""


def _errs_unusually(truth: Truth, conventions: Conventions, name: str, got: Array) -> bool:
    """Beside a result whose every step really is rounded to half precision."""
    if got.dtype.kind != "f" or got.size < allowances.LONG_SUM:  # errors must average out
        return False
    ball = truth.under(conventions).outputs[name]
    example = truth.under(conventions, Arithmetic(really_rounded=True)).outputs[name].mid
    errors = (np.stack([got, example]) - ball.mid) / ball.radius
    theirs, usual = np.linalg.norm(errors[:, np.isfinite(errors).all(axis=0)], axis=1)
    return bool(theirs > allowances.OTHER_HALF_STEPS * usual)
