"""Reaching a verdict on each output of a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from conformance.bounds.ball import Ball
from conformance.dtypes import FORMATS, NUMPY, Array, name_of
from conformance.judge import causes, elements, evidence
from conformance.judge.causes import Cause
from conformance.judge.conventions import (
    AT_SINGULARITY,
    best_conventions,
    fits_in,
    followed,
    meaning,
)
from conformance.judge.decidability import doubt_about_economies, is_decided
from conformance.judge.diagnosis import diagnose
from conformance.judge.hidden import blamed_outputs, faulty_draws, hidden_results
from conformance.judge.trial import Conventions, Miss, Trial, Truth, outline
from conformance.program import DYNAMIC, Program
from conformance.results import DISCREPANCIES, Element
from conformance.transforms.observe import HIDDEN


@dataclass(frozen=True)
class Finding:
    verdict: str
    cause: str = ""
    detail: str = ""
    error: float = 0.0  # the largest relative error among the elements that are outside
    worst: list[Element] = field(default_factory=list)
    # The expected values and what was got, for a discrepancy in the numbers.
    values: tuple[Ball, Array] | None = None
    outside: Array | None = None


PASS = Finding("pass")


def _malformed(cause: str, detail: str) -> Finding:
    return Finding("wrong", cause, detail, np.inf)


class Judge:
    """Judges any number of targets on one set of inputs, sharing the reference's work."""

    def __init__(self, inputs: Mapping[str, Array]) -> None:
        self._inputs = inputs
        self._truths: dict[Program, Truth] = {}

    def truth(self, program: Program) -> Truth:
        """For a program that draws nothing, with its loops unanchored."""
        if program not in self._truths:
            self._truths[program] = Truth(program, self._inputs)
        return self._truths[program]

    def may_be_refused(self, program: Program) -> bool:
        """Whether the input is invalid, as an index out of range is."""
        return not outline(program).draws and self.truth(program).under().refusable

    def verdicts(
        self,
        program: Program,
        results: Mapping[str, Array | None],
        published: Mapping[str, elements.Tolerance] | None = None,
    ) -> dict[str, Finding]:
        """`program` is an observed one. With `published`, the results are a case's `expect`."""
        visible = {name: x for name, x in results.items() if not name.startswith(HIDDEN)}
        arrays = {name: _or_zeros(program, name, x) for name, x in results.items()}
        hidden = hidden_results(program, arrays)
        with np.errstate(all="ignore"):
            truth = self._truth_given(program, hidden, published is not None)
            if isinstance(truth, Finding):
                return dict.fromkeys(visible, truth)
            judged = arrays if published else {**arrays, **hidden}
            absent = {name for name, x in results.items() if x is None}
            findings = _verdicts(truth, judged, absent, published or {})
            for name, problem in faulty_draws(program, self._inputs, hidden).items():
                findings[name] = _malformed("bad-draws", f"Random numbers: {problem}.")
        for name in hidden:
            if name in findings and findings[name].verdict in DISCREPANCIES:
                in_loop = name in truth.outline.traces
                note = "In the steps of the loop, which the first index counts: " * in_loop
                moved = replace(findings[name], detail=note + findings[name].detail)
                for output in blamed_outputs(program, name, list(visible)):
                    if findings[output].verdict not in DISCREPANCIES:
                        findings[output] = moved
        return {name: findings[name] for name in visible}

    def _truth_given(
        self, program: Program, hidden: Mapping[str, Array], published: bool
    ) -> Truth | Finding:
        draws, traces = outline(program).draws, outline(program).traces
        if not (draws or traces):
            return self.truth(program)
        usable = {
            name: x
            for name, x in hidden.items()
            if x.shape == program.outputs[name].shape
            and (name_of(x) in FORMATS) == (program.outputs[name].dtype in FORMATS)
        }
        if not hidden.keys() >= set(draws):
            return Finding("undecided", detail="The random draws are not among the results given.")
        if not usable.keys() >= set(draws):
            return _malformed("wrong-shape", "The random draws have the wrong shape or dtype.")
        inputs = {**self._inputs, **{name: usable[name] for name in draws}}
        if published:
            return Truth(program, inputs, {})
        traced = traces and usable.keys() >= set(traces)
        return Truth(program, inputs, usable if traced else None)


def _or_zeros(program: Program, name: str, result: Array | None) -> Array:
    y = program.outputs[name]
    return np.zeros(y.shape, NUMPY[y.dtype]) if result is None else result


def _verdicts(
    truth: Truth,
    results: Mapping[str, Array],
    absent: set[str],
    tolerances: Mapping[str, elements.Tolerance],
) -> dict[str, Finding]:
    findings, comparable, narrowed = {}, {}, {}
    for name, got in results.items():
        y, dtype = truth.program.outputs[name], name_of(got)
        shape = truth.under().outputs[name].mid.shape if DYNAMIC in y.shape else y.shape
        if got.shape != shape:
            detail = f"The shape is {list(got.shape)}, not {list(shape)}."
            findings[name] = _malformed("wrong-shape", detail)
        elif dtype == y.dtype:
            comparable[name] = got
        elif {dtype, y.dtype} <= FORMATS.keys() and got.itemsize < NUMPY[y.dtype].itemsize:
            comparable[name], narrowed[name] = got, dtype
        else:
            findings[name] = _malformed("wrong-dtype", f"The dtype is {dtype}, not {y.dtype}.")
    trial = Trial(truth, comparable, tolerances)
    conventions = best_conventions(trial)
    for name in comparable:
        miss = trial.miss(conventions, name)
        if name in narrowed:
            findings[name] = _returned_narrow(trial, miss, name, narrowed[name])
        elif miss and trial.may_be_partly_fused(miss):
            detail = "A value overflows between operators, so the result depends on what is fused."
            findings[name] = Finding("undecided", detail=detail)
        elif miss:
            cause = causes.GRADIENT_MISSING if name in absent else diagnose(miss)
            findings[name] = _discrepancy(miss, cause)
        elif not name.startswith(HIDDEN):
            findings[name] = _inside(trial, conventions, name, signed=not tolerances)
    return findings


def _returned_narrow(trial: Trial, miss: Miss | None, name: str, dtype: str) -> Finding:
    returned = f"The dtype is {dtype}, not {trial.truth.program.outputs[name].dtype}."
    cause = causes.computed_in(dtype)
    if miss is None:
        return Finding(cause.verdict, cause.name, returned)
    if fits_in(miss, dtype) is None:
        cause = Cause("wrong", "wrong-dtype", "Its values do not fit that type either.")
    return _discrepancy(miss, cause._replace(sentence=f"{returned} {cause.sentence}"))


def _discrepancy(miss: Miss, cause: Cause) -> Finding:
    truth, ball, got = miss.trial.truth, miss.ball, miss.got
    inputs = {key: (truth.balls[key].mid, x.dtype) for key, x in truth.program.inputs.items()}
    worst = evidence.worst_elements(ball, got, miss.outside, miss.dtype, inputs)
    error = float(elements.relative_errors(ball, got)[miss.outside].max())
    detail = f"{cause.sentence} {evidence.summary(miss.outside, worst[0])}".strip()
    return Finding(cause.verdict, cause.name, detail, error, worst, (ball, got), miss.outside)


def _inside(trial: Trial, conventions: Conventions, name: str, *, signed: bool) -> Finding:
    truth, got = trial.truth, trial.got[name]
    ball = truth.under(conventions).outputs[name]
    if signed and name in truth.outline.signed_zeros and not got.all():
        exact = (got == 0) & (ball.mid == 0) & (ball.radius == 0)
        flipped = exact & (np.signbit(got) != np.signbit(ball.mid))
        if flipped.any():
            return _discrepancy(Miss(trial, conventions, name, flipped), causes.SIGN_OF_ZERO)
    names = followed(trial, conventions, name)
    if not is_decided(truth, conventions if names else frozenset(), name):
        open_ended = np.count_nonzero(ball.unknown) * 2 > got.size
        why = "The result is undefined here." if open_ended else "The bound admits almost anything."
        return Finding("undecided", detail=why)
    if doubt := doubt_about_economies(truth, conventions, names, name, got):
        return Finding("undecided", detail=doubt)
    no_slope = not ball.finite and name in truth.outline.gradients and truth.finite_inputs
    if not names and no_slope and elements.singular(ball).any():
        names = [AT_SINGULARITY]
    left_open = 0 if ball.finite else np.count_nonzero(ball.unknown)
    notes = [f"{left_open} of {got.size} elements could not be judged."] * bool(left_open)
    if not names and not notes:
        return PASS
    detail = " ".join([*map(meaning, names), *notes])
    return Finding("convention" if names else "pass", "+".join(names), detail)
