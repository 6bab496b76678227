"""From one case and one target to a standalone script, and an issue text around it."""

import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from conformance.dtypes import Array
from conformance.errors import BadInput
from conformance.judge.verdicts import Finding, Judge
from conformance.results import DISCREPANCIES, Row
from conformance.runner.checker import OPTIMISER, Checker
from conformance.runner.exhibits import preview
from conformance.runner.outcomes import as_rows, judged, lowered_for
from conformance.runner.serve import Greeting
from conformance.runner.targets import Target
from conformance.runner.worker import Worker
from conformance.search.expectation import Check, checks
from conformance.search.script import script
from conformance.suites.case import Case, Contents
from conformance.transforms.lower import Lowered
from conformance.transforms.observe import HIDDEN


@dataclass(frozen=True)
class Repro:
    script: str
    markdown: str
    rows: list[Row]
    notes: list[str]  # what the user should know before passing it on


@dataclass(frozen=True)
class _Attempt:
    lowered: Lowered
    results: dict[str, Array]
    findings: dict[str, Finding]

    def having(self, *verdicts: str) -> dict[str, Finding]:
        return {name: x for name, x in self.findings.items() if x.verdict in verdicts}


def reproduce(case: Case, target: Target, timeout: float = 60, output: str = "") -> Repro:
    """Runs the case, and keeps the outputs that show a fault, or else all that the target has."""
    if not target.location:
        raise BadInput("the reference is no framework; name another --target")
    contents = case.build()
    worker = Worker(target, timeout)
    try:
        greeting = worker.greeting()
        attempt = _narrowed(worker, contents, lowered_for(contents, greeting.abilities), output)
    finally:
        worker.close()
    name = target.name or greeting.name
    shown = attempt.having(*DISCREPANCIES) or attempt.findings
    program = attempt.lowered.program
    wanted = checks(program, contents, attempt.results, shown)
    rows = as_rows(case, contents, {name: attempt.lowered}, {name: shown}).rows
    if greeting.abilities.optimises and attempt.having(*DISCREPANCIES):
        rows = _blaming_optimiser(rows, case, target, timeout)
    visible = program.only(output for output in program.outputs if not output.startswith(HIDDEN))
    heading = _heading(case, contents, greeting, rows, wanted)
    text = script(target, visible, contents.inputs, wanted, heading, timeout)
    markdown = _markdown(case, contents, greeting, rows, wanted, text)
    return Repro(text, markdown, rows, _notes(name, attempt, wanted))


def _blaming_optimiser(rows: list[Row], case: Case, target: Target, timeout: float) -> list[Row]:
    with Checker([target], timeout) as checker:
        [checked] = checker.check([case])
    blamed = {row.output: row for row in checked.rows if row.cause == OPTIMISER}
    return [blamed.get(row.output, row) for row in rows]


def _narrowed(worker: Worker, contents: Contents, lowered: Lowered, output: str) -> _Attempt:
    def attempt(names: Collection[str]) -> _Attempt:
        outputs = lowered.program.outputs
        kept = [name for name in outputs if name in names or name.startswith(HIDDEN)]
        part = replace(lowered, program=lowered.program.only(kept), missing={})
        worker.submit([(part.program, contents.inputs)])
        outcome = worker.take()
        results = {name: x for name, x in outcome.items() if isinstance(x, np.ndarray)}
        return _Attempt(part, results, judged(Judge(contents.inputs), part, outcome))

    names = [name for name in lowered.routes if output in ("", name)]
    reasons = [lowered.missing[name] for name in names if name in lowered.missing]
    if len(reasons) == len(names):
        raise BadInput(f"the target does not support this case: {reasons[0]}")
    whole = attempt(names)
    declined = whole.having("unsupported")
    if len(declined) == len(whole.findings):
        why = next(iter(declined.values())).detail
        raise BadInput(f"the target does not support this case: {why}")
    # A script ends at an exception, so one that gives wrong numbers goes without those outputs.
    faulty = whole.having("wrong", "imprecise") or whole.having(*DISCREPANCIES)
    if faulty and len(faulty) < len(whole.findings):
        part = attempt(faulty)
        if len(part.having(*DISCREPANCIES)) == len(faulty):
            return part
    return attempt(whole.findings.keys() - declined.keys()) if declined else whole


def _notes(target: str, attempt: _Attempt, wanted: dict[str, Check]) -> list[str]:
    faulty = attempt.having(*DISCREPANCIES)
    if not faulty:
        return [f"{target} has no discrepancy in this case, so the script shows none"]
    if all(
        name in attempt.results and not wanted[name].fails(attempt.results[name]) for name in faulty
    ):
        return [
            "the script cannot show this discrepancy: it lies in random draws or a loop's steps, "
            "which only `conformance run` judges"
        ]
    return []


def _versions(greeting: Greeting) -> str:
    return ", ".join(f"{name} {version}" for name, version in greeting.about["versions"].items())


def _origin(case: Case, wanted: dict[str, Check]) -> str:
    if wanted and all(check.published for check in wanted.values()):
        return f"The expected values are the case's own. {case.source}".strip()
    if wanted and all((check.bound == np.inf).all() for check in wanted.values()):
        return "The values are random or undefined, so only shapes are checked."
    return "The expected values come from float64 arithmetic with a bound on rounding."


def _findings(rows: list[Row]) -> list[str]:
    routes = {
        "composed": " The operator is built here from the framework's simpler ones.",
        "derived": " The gradient is written out here in the framework's forward operators.",
    }
    return [
        f"{row.output} ({row.kind}): {row.outcome}. {row.detail}{routes.get(row.route, '')}"
        for row in rows
    ]


def _program(contents: Contents) -> str:
    inputs = [f"{name} = {preview(x)}" for name, x in contents.inputs.items()]
    return "\n".join([*inputs, textwrap.dedent(contents.text).strip()])


def _heading(
    case: Case, contents: Contents, greeting: Greeting, rows: list[Row], wanted: dict[str, Check]
) -> str:
    start = [
        f"{case.id}, as seen on {_versions(greeting)}:",
        *_findings(rows),
        _origin(case, wanted),
    ]
    lines = [textwrap.fill(line, 98, subsequent_indent="    ") for line in start]
    return "\n".join([*lines, "", textwrap.indent(textwrap.dedent(contents.text).strip(), "    ")])


def _markdown(
    case: Case,
    contents: Contents,
    greeting: Greeting,
    rows: list[Row],
    wanted: dict[str, Check],
    text: str,
) -> str:
    first = rows[0]
    happens = {"error": "raises", "crash": "kills the process", "timeout": "hangs"}
    what = happens.get(first.verdict, f"is {first.outcome}") if first.is_discrepancy else "conforms"
    about = [f"case: {case.id}", f"versions: {_versions(greeting)}"]
    about += [f"{key}: {value}" for key, value in greeting.about["settings"].items()]
    parts = [
        f"# `{first.op}` in {first.dtype}: the {first.kind.replace('-', ' ')} {what}",
        "## What happens",
        _fenced("\n".join([*_findings(rows), _origin(case, wanted)]), "text"),
        "## Inputs and computation",
        _fenced(_program(contents), "text"),
        "## To reproduce",
        _fenced(text.rstrip(), "python"),
        "## Environment",
        _fenced("\n".join(about), "text"),
    ]
    return "\n\n".join(parts) + "\n"


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    shown = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    return f"{fence}{language}\n{shown}\n{fence}"
