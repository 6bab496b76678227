"""What a standalone script holds each output against: plain numbers, and room for rounding."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conformance.dtypes import FORMATS, Array, name_of, widen
from conformance.judge.conventions import best_conventions
from conformance.judge.trial import Trial, Truth, outline
from conformance.judge.verdicts import Finding
from conformance.program import DYNAMIC, Program
from conformance.results import DISCREPANCIES
from conformance.search.runtime import outside
from conformance.suites.case import Contents, Expected

_SIGNED = -1.0  # the bound that asks for the sign of a zero too


class Check(NamedTuple):
    expected: Array
    bound: Array
    dtype: str  # empty unless the dtype is what is wrong
    published: bool = False  # the numbers are the case's `expect`, not the reference's

    def fails(self, got: Array) -> bool:
        if got.shape != self.expected.shape or self.dtype not in ("", name_of(got)):
            return True
        return bool(outside(got, self.expected, self.bound).any())


def checks(
    program: Program,
    contents: Contents,
    results: Mapping[str, Array],
    findings: Mapping[str, Finding],
) -> dict[str, Check]:
    """A check for each finding, under the conventions that the target's results follow."""
    if outline(program).draws:  # the script's draws will differ, which leaves shape and dtype
        shapes = {name: program.outputs[name].shape for name in findings}
        return {
            name: Check(np.zeros(shape), np.full(shape, np.inf), program.outputs[name].dtype)
            for name, shape in shapes.items()
            if DYNAMIC not in shape
        }
    with np.errstate(all="ignore"):
        truth = Truth(program, contents.inputs)
        plain = truth.under().outputs
        comparable = {
            name: got
            for name, got in results.items()
            if name in findings
            and got.shape == plain[name].mid.shape
            and (name_of(got) in FORMATS) == (program.outputs[name].dtype in FORMATS)
        }
        trial = Trial(truth, comparable, {})
        found = {}
        for name, finding in findings.items():
            check = _from_reference(trial, name, finding)
            got = results.get(name)
            if got is not None and name_of(got) != program.outputs[name].dtype:
                check = check._replace(dtype=program.outputs[name].dtype)
            if name in contents.expect and finding.verdict != "undecided":
                other = _from_published(check, contents.expect[name])
                is_faulty = finding.verdict in DISCREPANCIES
                check = other if other and (got is None or other.fails(got) == is_faulty) else check
            found[name] = check
    return found


def _from_reference(trial: Trial, name: str, finding: Finding) -> Check:
    conventions = best_conventions(trial)
    ball = trial.truth.under(conventions).outputs[name]
    expected, bound = ball.mid, _rounded_up(ball.radius)
    if form := FORMATS.get(trial.truth.program.outputs[name].dtype):
        overflows = np.isinf(form.round(np.abs(expected) - bound)) & (np.abs(expected) > bound)
        expected = np.where(overflows, np.copysign(np.inf, expected), expected)
        bound = np.where(np.isfinite(expected) | (bound == np.inf), bound, 0.0)
    if finding.cause == "sign-of-zero":
        bound = np.where((expected == 0) & (bound == 0), _SIGNED, bound)
    elif name in trial.got:
        # The judge accepts some second answers, as at a pole, which one number cannot say.
        accepted = ~trial.outside(conventions).get(name, np.False_)
        bound = np.where(accepted & outside(trial.got[name], expected, bound), np.inf, bound)
    if finding.verdict == "undecided":
        bound = np.full(expected.shape, np.inf)
    return Check(np.asarray(expected), np.asarray(bound), "")


def _rounded_up(bound: Array) -> Array:
    """To two digits, for the reader."""
    scale = 10.0 ** (np.floor(np.log10(bound)) - 1)
    short = np.vectorize(lambda x: float(f"{x:.2g}"), otypes=[float])
    tidy = short(np.ceil(bound / scale) * scale) if bound.size <= 400 else bound
    return np.where(tidy >= bound, tidy, bound)


def _from_published(check: Check, published: Expected) -> Check | None:
    """None if they follow another convention than the target does."""
    values = widen(published.values)
    if values.shape != check.expected.shape:
        return None
    bound = check.bound
    if name_of(published.values) in FORMATS:
        # They and a right result may each be a bound away from the truth, on either side.
        room = 2 * bound + published.atol + published.rtol * np.abs(values)
        bound = np.where(np.isfinite(values) & (bound >= 0), _rounded_up(room), bound)
    other = Check(values, np.asarray(bound), check.dtype, True)
    return None if outside(check.expected, values, bound).any() else other
