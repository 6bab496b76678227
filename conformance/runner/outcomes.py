"""Turning what targets gave for one case into its rows."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from conformance.judge.elements import Tolerance
from conformance.judge.verdicts import Finding, Judge
from conformance.program import Program, gradient_orders
from conformance.results import KINDS, Exhibit, Row
from conformance.runner.exhibits import are_ordinary, exhibit
from conformance.runner.serve import Failure, Outcome
from conformance.suites.case import Case, Contents
from conformance.transforms.lower import Abilities, Lowered, as_its_model, lower, observed
from conformance.transforms.observe import observe


class Checked(NamedTuple):
    """One case on every target."""

    case: str
    rows: list[Row]
    exhibit: Exhibit | None


@lru_cache(maxsize=256)
def kinds_of(program: Program) -> dict[str, str]:
    orders = gradient_orders(program.nodes, {})
    return {name: KINDS[min(orders.get(y, 0), 2)] for name, y in program.outputs.items()}


def lowered_for(contents: Contents, target: Abilities) -> Lowered:
    if contents.onnx and target.reads_onnx:
        return as_its_model(contents.program, contents.onnx)
    return lower(contents.program, target)


def against_published(judge: Judge, contents: Contents) -> dict[str, Finding]:
    expect, program = contents.expect, contents.program
    whole = len(expect) == len(program.outputs)
    part = observed(program) if whole else observe(program.only(expect))
    tolerances = {name: Tolerance(x.rtol, x.atol) for name, x in expect.items()}
    return judge.verdicts(part, {name: x.values for name, x in expect.items()}, tolerances)


def judged(judge: Judge, plan: Lowered, outcome: Outcome) -> dict[str, Finding]:
    results = {name: x for name, x in outcome.items() if not isinstance(x, Failure)}
    findings = judge.verdicts(plan.program, results) if results else {}
    for name, failure in outcome.items():
        if not isinstance(failure, Failure):
            continue
        if failure.verdict == "error" and judge.may_be_refused(plan.program):
            detail = f"The input is invalid, and it was refused: {failure.detail}"
            findings[name] = Finding("undecided", detail=detail)
        else:
            findings[name] = Finding(failure.verdict, detail=failure.detail)
    findings.update(
        (name, Finding("unsupported", detail=why)) for name, why in plan.missing.items()
    )
    return findings


def as_rows(
    case: Case,
    contents: Contents,
    lowered: Mapping[str, Lowered],
    findings: Mapping[str, Mapping[str, Finding]],
    outcomes: Mapping[str, Outcome] | None = None,
) -> Checked:
    """`findings` is by target and output. The reference has them, but no lowered program."""
    ordinary, about = are_ordinary(contents.inputs), (case.id, case.suite, case.op, case.dtype)
    rows = [
        Row(
            *about,
            target,
            output,
            kind,
            lowered[target].routes[output] if target in lowered else "native",
            finding.verdict,
            finding.cause,
            detail=finding.detail,
            error=finding.error,
            ordinary=ordinary,
        )
        for target, found in findings.items()
        for output, kind in kinds_of(contents.program).items()
        if (finding := found.get(output))
    ]
    faulty = any(row.is_discrepancy for row in rows)
    shown = exhibit(case, contents, findings, outcomes) if faulty else None
    return Checked(case.id, rows, shown)
