"""Explaining a discrepancy, by judging it again under one hypothesis after another."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from conformance.bounds import allowances
from conformance.bounds.ball import Arithmetic, Ball
from conformance.dtypes import FORMATS, HALVES, NUMPY, TF32, Array, narrow
from conformance.judge import elements
from conformance.judge.conventions import fits_in
from conformance.judge.trial import Conventions, Trial, Truth
from conformance.reference.engine import in_primitives


class Cause(NamedTuple):
    verdict: str
    name: str  # empty if it is not recognised
    sentence: str


def _wrong(name: str, sentence: str) -> Cause:
    return Cause("wrong", name, sentence)


def _imprecise(name: str, sentence: str) -> Cause:
    return Cause("imprecise", name, sentence)


def computed_in(dtype: str) -> Cause:
    return _imprecise(f"computed-in-{dtype}", f"It has only the precision of {dtype}.")


UNEXPLAINED = _wrong("", "")
_FOUR_DIGITS = _imprecise("", "It agrees to four digits.")
_TAIL_LOST = _imprecise("tail-lost", "Small results are only as accurate as numbers near 1 are.")
_CANCELLATION = _imprecise(
    "cancellation", "A large common offset cancels and takes digits with it."
)
_HALF_ACCUMULATOR = _imprecise("half-accumulator", "A long sum is accumulated in half precision.")
_SUM_DRIFTS = _imprecise("sum-drifts", "A long sum errs far more than rounding to nearest does.")
_NAN_DROPPED = _wrong("nan-dropped", "A NaN in the input does not reach the result.")
_NAN_SPREAD = _wrong("nan-spread", "A NaN in the input reaches results that do not depend on it.")
_NAN_MISSING = _wrong("nan-missing", "A number is returned where the function has no value.")
_INFINITY = _wrong("infinity-mishandled", "An infinite input gives the wrong result.")
_SATURATES = _wrong("saturates", "A finite number is returned where the result is infinite.")
_OVERFLOW = _wrong("intermediate-overflow", "A step overflows although the result is in range.")
_UNDERFLOW = _wrong("intermediate-underflow", "A step underflows although the result is in range.")
_NOT_FINITE = _wrong("gradient-not-finite", "The gradient is NaN or infinite where a slope exists.")
_MISSING = _wrong("gradient-missing", "The gradient is None or all zeros.")
_THROUGH_FLOAT = _imprecise("integer-through-float", "Integers pass through a floating-point type.")
_NARROWED = _imprecise("integer-narrowed", "64-bit integers are cut to 32 bits.")
_INTEGER_SATURATES = _wrong(
    "integer-saturates", "The result sticks at a limit instead of wrapping."
)


class Diagnosis:
    """For one output that is outside its bound under the best conventions."""

    def __init__(self, trial: Trial, conventions: Conventions, name: str) -> None:
        self._trial, self._conventions, self._name = trial, conventions, name
        self._truth = trial.truth
        self._dtype = trial.truth.program.outputs[name].dtype
        self.ball = trial.truth.under(conventions).outputs[name]
        self.got = trial.got[name]
        self.outside = trial.outside(conventions)[name]

    def cause(self) -> Cause:
        if self._dtype not in FORMATS:
            return self._of_integers()
        for cause, arithmetic in self._about_sums():
            if self._fits(self._conventions, arithmetic):
                return cause
        by_element = self._by_element()
        if by_element is not _TAIL_LOST:
            for dtype in self._narrower_types():
                conventions = fits_in(self._trial, self._name, dtype)
                if conventions is not None and self._fits(
                    conventions, Arithmetic(computed_in=dtype)
                ):
                    return computed_in(dtype)
        return by_element

    def _touched(self, flagged: Callable[[Array, str], Any]) -> Any:
        return self._truth.touched_by(flagged, self._name)

    def _fits(self, conventions: Conventions, arithmetic: Arithmetic) -> bool:
        if self._name in self._trial.outside(conventions, arithmetic):
            return False
        # A hypothesis that admits anything explains nothing.
        ball = self._truth.under(conventions, arithmetic).outputs[self._name]
        return not (ball.unknown & self.outside).any()

    def _uses(self, *primitives: str) -> bool:
        program = in_primitives(self._truth.program, frozenset())
        return any(node.op in primitives for node in program.walk())

    def _numbers(self) -> Iterator[Array]:
        """The finite elements of each floating-point input that has any."""
        for x in self._truth.balls.values():
            if x.mid.dtype.kind == "f" and (finite := x.mid[np.isfinite(x.mid)]).size:
                yield finite

    def _about_sums(self) -> Iterator[tuple[Cause, Arithmetic]]:
        if not np.isfinite(self.got[self.outside]).all() and self._dtype != "float16":
            return
        sums = self._uses("matmul", "sum", "cumulative_sum", "scatter_add")
        if sums and self._truth.outline.has_halves:
            yield _HALF_ACCUMULATOR, Arithmetic(half_accumulator=True)
        if self._dtype == "float32" and self._uses("matmul"):
            for form in (TF32, FORMATS["bfloat16"]):
                for truncate in (False, True):
                    yield (
                        computed_in(form.name),
                        Arithmetic(product_format=form, truncate_factors=truncate),
                    )
        if self._dtype == "float32" and sums:
            yield _SUM_DRIFTS, Arithmetic(worst_case_sums=True)

    def _narrower_types(self) -> Iterator[str]:
        """Any small error fits a narrow enough type, so there must be a sign of that type."""
        if self._dtype in HALVES:
            yield self._dtype
            return
        for dtype in (*HALVES, "float32"):
            form = FORMATS[dtype]
            if form.precision < FORMATS[self._dtype].precision:
                stored = np.array_equal(form.round(self.got), self.got, equal_nan=True)
                errors = elements.relative_errors(self.ball, self.got)[self.outside]
                if stored or (dtype == "float32" and errors.max() > form.unit / 256):
                    if dtype == "float32" or np.unique(self.got).size > 2:
                        yield dtype

    def _by_element(self) -> Cause:
        """The gravest cause that any element needs, provided that each element has one."""
        left, found = self.outside, []
        for cause, explains in self._patterns():
            explained = explains(left) & left
            if explained.any():
                found.append(cause)
                left = left & ~explained
            if not left.any():
                wrong = [cause for cause in found if cause.verdict == "wrong"]
                return wrong[0] if wrong else found[-1]
        return UNEXPLAINED

    def _patterns(self) -> Iterator[tuple[Cause, Callable[[Array], Any]]]:
        mid, got, form = self.ball.mid, self.got, FORMATS[self._dtype]
        gap = np.abs(got - mid)
        lost = ~np.isfinite(got) | (got == 0)
        gradient = self._name in self._truth.outline.gradients

        def where(pattern: Any, flagged: Callable[[Array, str], Any]) -> Callable[[Array], Any]:
            """The pattern, among the elements that depend on flagged inputs."""
            return lambda left: (pattern & left).any() and pattern & self._touched(flagged)

        yield _NAN_DROPPED, where(np.isnan(mid), lambda x, dtype: np.isnan(x))
        yield (
            _INFINITY,
            where(~np.isfinite(gap) | (gap > np.abs(mid) / 2), lambda x, dtype: np.isinf(x)),
        )
        has_nan = any(np.isnan(x.mid).any() for x in self._truth.balls.values())
        yield _NAN_SPREAD, lambda left: np.isnan(got) & has_nan
        yield _NAN_MISSING, lambda left: np.isnan(mid) & (not gradient)
        yield (
            _SATURATES,
            lambda left: (np.abs(mid) > form.largest) & np.isfinite(got) & (got * mid > 0),
        )
        yield (
            _MISSING,
            lambda left: np.bool_(gradient and not got.any() and np.abs(mid).max() > 1e-2),
        )
        reach = min(max((np.abs(x).max() for x in self._numbers()), default=1), 64)
        reach = max(reach, 1)
        near_one = form.unit + allowances.ELEMENTARY * min(form.unit, FORMATS["float32"].unit)
        yield _TAIL_LOST, lambda left: (gap <= near_one * reach) & (np.abs(mid) <= reach / 8)
        yield _OVERFLOW, where(lost, _is_large)
        far = ~(gap < np.abs(mid) / 64)
        yield _OVERFLOW, where(far, _is_huge)
        yield _UNDERFLOW, where(lost | (gap > 1e-4 * np.abs(mid)), _is_tiny)
        yield _NOT_FINITE, lambda left: ~np.isfinite(got) & np.isfinite(mid) & gradient
        offset = max(
            (
                np.abs(x).max()
                for x in self._numbers()
                if x.size > 1 and abs(x.mean()) > 8 * max(x.std(), 1)
            ),
            default=0,
        )
        yield _CANCELLATION, lambda left: gap <= near_one * offset**2 * np.maximum(np.abs(mid), 1)
        yield _FOUR_DIGITS, lambda left: gap <= 1e-4 * np.abs(mid) + self.ball.radius

    def _of_integers(self) -> Cause:
        truth, got = self._truth, self.got
        if (self._touched(lambda x, dtype: np.isnan(x)) | ~self.outside).all():
            return _NAN_DROPPED
        if self._dtype != "bool":
            errors = elements.relative_errors(self.ball, got)[self.outside]
            if errors.max() <= allowances.SPECIAL * FORMATS["float32"].unit:
                return _THROUGH_FLOAT
        for cause, change in (
            (_THROUGH_FLOAT, lambda x: x.astype(np.float64)),
            (_THROUGH_FLOAT, lambda x: x.astype(np.float32)),
            (_NARROWED, lambda x: x.astype(np.int32)),
            (
                _NARROWED,
                lambda x: (
                    np.clip(x, 0 if x.dtype.kind == "u" else -(2**31), 2**31 - 1)
                    if x.itemsize == 8
                    else x
                ),
            ),
        ):
            inputs = {
                k: _back(change(x), x) if x.dtype.kind in "iu" else x
                for k, x in truth.inputs.items()
            }
            other = Truth(truth.program, inputs).under().outputs[self._name]
            if other.mid.shape == got.shape and _matches(other, got, cause)[self.outside].all():
                return cause
        if self._dtype != "bool":
            info = np.iinfo(NUMPY[self._dtype])
            if np.isin(got[self.outside], (info.min, info.max)).all():
                return _INTEGER_SATURATES
        return UNEXPLAINED


def _back(changed: Array, original: Array) -> Array:
    if changed.dtype.kind != "f":
        return changed.astype(original.dtype)
    info = np.iinfo(original.dtype)
    return np.where(changed >= info.max, info.max, changed.astype(original.dtype)).astype(
        original.dtype
    )


def _matches(other: Ball, got: Array, cause: Cause) -> Any:
    if got.dtype == bool:
        return other.mid == got
    if cause is _NARROWED:
        return other.mid.astype(np.int32) == got.astype(np.int32)
    return narrow(other.mid * 1.0, "float32") == narrow(got * 1.0, "float32")


def _beyond(test: Callable[[Array, Any], Any]) -> Callable[[Array, str], Any]:
    return lambda x, dtype: (
        dtype in FORMATS and np.isfinite(x) & (x != 0) & test(np.abs(x), FORMATS[dtype])
    )


# Past the first exp(2x) overflows; past the others, x to the fourth leaves the range.
_is_large = _beyond(lambda size, form: size >= np.log(form.largest) / 2)
_is_huge = _beyond(lambda size, form: size >= form.largest**0.25)
_is_tiny = _beyond(lambda size, form: size <= form.smallest_normal**0.25)
