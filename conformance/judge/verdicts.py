"""Reaching a verdict on each output of a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from conformance.bounds.ball import Ball
from conformance.dtypes import FORMATS, NUMPY, Array, name_of
from conformance.judge import elements, evidence
from conformance.judge.causes import Cause, Diagnosis, computed_in
from conformance.judge.conventions import (
    AT_SINGULARITY,
    best_conventions,
    fits_in,
    followed,
    meaning,
)
from conformance.judge.decidability import is_decided
from conformance.judge.hidden import blamed_outputs, faulty_draws
from conformance.judge.trial import Conventions, Trial, Truth, outline
from conformance.program import DYNAMIC, Program
from conformance.results import DISCREPANCIES, Element
from conformance.transforms.observe import HIDDEN

_SIGN_OF_ZERO = Cause("wrong", "sign-of-zero", "A zero has the wrong sign.")


@dataclass(frozen=True)
class Finding:
    verdict: str
    cause: str = ""
    detail: str = ""
    error: float = 0.0  # the largest relative error among the elements that are outside
    worst: list[Element] = field(default_factory=list)
    # The expected values and what was got, for a discrepancy in the numbers.
    values: tuple[Ball, Array] | None = None


PASS = Finding("pass")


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
        results: Mapping[str, Array],
        published: Mapping[str, elements.Tolerance] | None = None,
    ) -> dict[str, Finding]:
        """`program` is an observed one. With `published`, the results are a case's `expect`."""
        names = [name for name in results if not name.startswith(HIDDEN)]
        by_value = {program.outputs[name]: results[name] for name in names}
        hidden = {
            name: found
            for name, y in program.outputs.items()
            if name.startswith(HIDDEN) and (found := results.get(name, by_value.get(y))) is not None
        }
        with np.errstate(all="ignore"):
            truth = self._truth_given(program, hidden, published is not None)
            if isinstance(truth, Finding):
                return dict.fromkeys(names, truth)
            judged = {**results, **hidden} if published is None else results
            findings = _verdicts(truth, judged, published or {})
            for name, problem in faulty_draws(program, self._inputs, hidden).items():
                findings[name] = Finding(
                    "wrong", "bad-draws", f"Random numbers: {problem}.", np.inf
                )
        for name in hidden.keys() & findings.keys():
            finding = findings.pop(name)
            if finding.verdict in DISCREPANCIES:
                _blame(
                    findings,
                    blamed_outputs(program, name, names),
                    finding,
                    name in truth.outline.traces,
                )
        return {name: findings[name] for name in names}

    def _truth_given(
        self, program: Program, hidden: Mapping[str, Array], published: bool
    ) -> Truth | Finding:
        plan = outline(program)
        if not (plan.draws or plan.traces):
            return self.truth(program)
        usable = {
            name: x
            for name, x in hidden.items()
            if x.shape == program.outputs[name].shape
            and (name_of(x) in FORMATS) == (program.outputs[name].dtype in FORMATS)
        }
        if any(name not in hidden for name in plan.draws):
            return Finding("undecided", detail="The random draws are not among the results given.")
        if any(name not in usable for name in plan.draws):
            return Finding(
                "wrong", "wrong-shape", "The random draws have the wrong shape or dtype.", np.inf
            )
        anchors = (
            {} if published else {name: usable[name] for name in plan.traces if name in usable}
        )
        whole = published or (anchors and len(anchors) == len(plan.traces))
        draws = {name: usable[name] for name in plan.draws}
        return Truth(program, {**self._inputs, **draws}, anchors if whole else None)


def _blame(findings: dict[str, Finding], names: list[str], finding: Finding, in_loop: bool) -> None:
    note = "In the steps of the loop, which the first index counts: " if in_loop else ""
    moved = Finding(
        finding.verdict,
        finding.cause,
        note + finding.detail,
        finding.error,
        finding.worst,
        finding.values,
    )
    for name in names:
        if findings[name].verdict not in DISCREPANCIES:
            findings[name] = moved


def _verdicts(
    truth: Truth, results: Mapping[str, Array], tolerances: Mapping[str, elements.Tolerance]
) -> dict[str, Finding]:
    findings, comparable, narrowed = {}, {}, {}
    for name, got in results.items():
        y = truth.program.outputs[name]
        shape = truth.under().outputs[name].mid.shape if DYNAMIC in y.shape else y.shape
        dtype = name_of(got)
        if got.shape != shape:
            detail = f"The shape is {list(got.shape)}, not {list(shape)}."
            findings[name] = Finding("wrong", "wrong-shape", detail, np.inf)
        elif dtype == y.dtype:
            comparable[name] = got
        elif {dtype, y.dtype} <= FORMATS.keys() and got.itemsize < NUMPY[y.dtype].itemsize:
            comparable[name], narrowed[name] = got, dtype
        else:
            findings[name] = Finding(
                "wrong", "wrong-dtype", f"The dtype is {dtype}, not {y.dtype}.", np.inf
            )
    trial = Trial(truth, comparable, tolerances)
    conventions = best_conventions(trial)
    for name in comparable:
        if name in narrowed:
            findings[name] = _returned_narrow(trial, conventions, name, narrowed[name])
        elif name in trial.outside(conventions):
            diagnosis = Diagnosis(trial, conventions, name)
            findings[name] = _discrepancy(
                trial, name, diagnosis.ball, diagnosis.outside, diagnosis.cause()
            )
        elif not name.startswith(HIDDEN):
            findings[name] = _inside(trial, conventions, name, signed=not tolerances)
    return findings


def _returned_narrow(trial: Trial, conventions: Conventions, name: str, dtype: str) -> Finding:
    returned = f"The dtype is {dtype}, not {trial.truth.program.outputs[name].dtype}."
    ball, outside = (
        trial.truth.under(conventions).outputs[name],
        trial.outside(conventions).get(name),
    )
    cause = computed_in(dtype)
    if outside is None:
        return Finding(cause.verdict, cause.name, returned)
    if fits_in(trial, name, dtype) is None:
        cause = Cause("wrong", "wrong-dtype", "Its values do not fit that type either.")
    return _discrepancy(
        trial, name, ball, outside, cause._replace(sentence=f"{returned} {cause.sentence}")
    )


def _discrepancy(trial: Trial, name: str, ball: Ball, outside: Array, cause: Cause) -> Finding:
    program, got = trial.truth.program, trial.got[name]
    inputs = {key: (trial.truth.balls[key].mid, x.dtype) for key, x in program.inputs.items()}
    worst = evidence.worst_elements(ball, got, outside, program.outputs[name].dtype, inputs)
    error = float(elements.relative_errors(ball, got)[outside].max())
    detail = f"{cause.sentence} {evidence.summary(outside, worst[0])}".strip()
    return Finding(cause.verdict, cause.name, detail, error, worst, (ball, got))


def _inside(trial: Trial, conventions: Conventions, name: str, *, signed: bool) -> Finding:
    truth, got = trial.truth, trial.got[name]
    ball = truth.under(conventions).outputs[name]
    if signed and name in truth.outline.signed_zeros and not got.all():
        exact = (got == 0) & (ball.mid == 0) & (ball.radius == 0)
        flipped = exact & (np.signbit(got) != np.signbit(ball.mid))
        if flipped.any():
            return _discrepancy(trial, name, ball, flipped, _SIGN_OF_ZERO)
    names = followed(trial, conventions, name)
    if not is_decided(truth, conventions if names else frozenset(), name):
        open_ended = np.count_nonzero(ball.unknown) * 2 > got.size
        why = "The result is undefined here." if open_ended else "The bound admits almost anything."
        return Finding("undecided", detail=why)
    no_slope = not ball.finite and name in truth.outline.gradients and truth.finite_inputs
    if not names and no_slope and elements.singular(ball).any():
        names = [AT_SINGULARITY]
    if not names:
        return PASS
    return Finding("convention", "+".join(names), " ".join(map(meaning, names)))
