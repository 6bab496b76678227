"""Explaining a discrepancy, by judging it again under one hypothesis after another."""

from collections.abc import Iterator

import numpy as np

from conformance.bounds.ball import Arithmetic
from conformance.dtypes import FORMATS, HALVES, TF32
from conformance.judge import causes, elements
from conformance.judge.causes import Cause
from conformance.judge.conventions import fits_in
from conformance.judge.integers import cause_in_integers
from conformance.judge.patterns import cause_by_element
from conformance.judge.trial import Conventions, Miss

_BEYOND_CHANCE = 8  # this many errors fall the same way once in 256 times


def diagnose(miss: Miss) -> Cause:
    if miss.dtype not in FORMATS:
        return cause_in_integers(miss)
    if _is_misrounded(miss):
        return causes.MISROUNDED
    for cause, arithmetic in _about_sums(miss):
        if _fits(miss, miss.conventions, arithmetic):
            return cause
    by_element = cause_by_element(miss)
    # In float32 and wider, these are the more telling of two causes that both fit.
    if by_element not in (causes.TAIL_LOST, causes.CANCELLATION) or miss.dtype in HALVES:
        for dtype in _narrower_types(miss):
            conventions = fits_in(miss, dtype)
            if conventions is not None and _fits(miss, conventions, Arithmetic(computed_in=dtype)):
                return causes.computed_in(dtype)
    return by_element


def _is_misrounded(miss: Miss) -> bool:
    """A cast can only have misrounded. Elsewhere, errors that all point to zero give it away."""
    if not miss.is_neighbour[miss.outside].all():
        return False
    if [node.op for node in miss.trial.truth.program.only([miss.name]).nodes] == ["astype"]:
        return True
    got, mid = miss.got[miss.outside], miss.ball.mid[miss.outside]
    truncated = (np.abs(got) < np.abs(mid)).all() and np.unique(mid).size >= _BEYOND_CHANCE
    return miss.dtype in HALVES and bool(truncated)


def _fits(miss: Miss, conventions: Conventions, arithmetic: Arithmetic) -> bool:
    if miss.name in miss.trial.outside(conventions, arithmetic):
        return False
    # A hypothesis that admits anything explains nothing.
    ball = miss.trial.truth.under(conventions, arithmetic).outputs[miss.name]
    return not (ball.unknown & miss.outside).any()


def _about_sums(miss: Miss) -> Iterator[tuple[Cause, Arithmetic]]:
    truth = miss.trial.truth
    if not truth.adds_up or not np.isfinite(miss.got[miss.outside]).all():
        return
    if truth.outline.has_halves:
        yield causes.HALF_ACCUMULATOR, Arithmetic(half_accumulator=True)
    if miss.dtype == "float32":
        for form in (TF32, FORMATS["bfloat16"]) if "matmul" in truth.primitives else ():
            for truncate in (False, True):
                cut = Arithmetic(product_format=form, truncate_factors=truncate)
                yield causes.computed_in(form.name), cut
        yield causes.SUM_DRIFTS, Arithmetic(worst_case_sums=True)


def _narrower_types(miss: Miss) -> Iterator[str]:
    """Any small error fits a narrow enough type, so there must be a sign of that type."""
    got, errors = miss.got, elements.relative_errors(miss.ball, miss.got)[miss.outside]
    if miss.dtype in HALVES:
        yield from [miss.dtype] * bool((errors < 0.5).all())
        return
    near = np.isfinite(got[miss.outside]) & (got[miss.outside] != 0)
    opposite = (got * miss.ball.mid < 0) & (np.abs(miss.ball.mid) > miss.ball.radius)
    if not near.any() or opposite[miss.outside].mean() > 0.25:
        return
    for dtype in ("bfloat16", "float16"):  # the coarser first, as its values are on both grids
        if np.unique(got).size > 2 and np.array_equal(FORMATS[dtype].round(got), got, True):
            yield dtype
    single = FORMATS["float32"]
    stored = np.array_equal(single.round(got), got, equal_nan=True)
    widespread = errors[near].max() > single.unit / 32 and miss.outside.mean() > 0.25
    if miss.dtype == "float64" and (stored or widespread):
        yield "float32"
