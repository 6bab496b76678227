"""From cases to rows: lower each program, run it on every target, and judge what comes back."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from conformance.dtypes import Array
from conformance.errors import BadInput
from conformance.judge.elements import Tolerance
from conformance.judge.verdicts import Finding, Judge
from conformance.program import Program, gradient_orders
from conformance.results import KINDS, Exhibit, Row
from conformance.runner.exhibits import are_ordinary, exhibit
from conformance.runner.serve import Failure, Greeting, Outcome
from conformance.runner.targets import Target
from conformance.runner.worker import Worker
from conformance.suites.case import Case, Contents
from conformance.tomlfile import within
from conformance.transforms.lower import Abilities, Lowered, as_its_model, lower, observed
from conformance.transforms.observe import HIDDEN, observe


class Checked(NamedTuple):
    """One case on every target."""

    case: str
    rows: list[Row]
    exhibit: Exhibit | None


@lru_cache(maxsize=256)
def kinds_of(program: Program) -> dict[str, str]:
    orders = gradient_orders(program.nodes, {})
    return {name: KINDS[min(orders.get(y, 0), 2)] for name, y in program.outputs.items()}


class Checker:
    """Holds a worker for each target. Use it in a `with`, or call `close`."""

    def __init__(self, targets: Sequence[Target], timeout: float) -> None:
        self._reference = next((target.name for target in targets if not target.location), None)
        self._starting: list[tuple[Target, Worker]] = []
        self._workers: dict[str, Worker] = {}
        try:
            for target in targets:
                if target.location:
                    self._starting.append((target, Worker(target, timeout)))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Checker":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        for _, worker in self._starting:
            worker.close()

    def greetings(self) -> dict[str, Greeting]:
        """Waits for the frameworks to load, and says what each target is."""
        for target, worker in self._starting[len(self._workers) :]:
            name = target.name or worker.greeting().name
            if name in self._workers or name == self._reference:
                raise BadInput(
                    f"two targets are called {name!r}; name them apart in conformance.toml"
                )
            self._workers[name] = worker
        return {name: worker.greeting() for name, worker in self._workers.items()}

    def check(self, cases: Sequence[Case]) -> Iterator[Checked]:
        """Targets work through the whole batch while their earlier results are being judged."""
        built = [(case, case.build()) for case in cases if self._starting or case.published]
        lowered: dict[str, list[Lowered]] = {}
        for name, greeting in self.greetings().items():
            lowered[name] = []
            for case, contents in built:
                with within(f"{case.file or case.suite}: case {case.id!r}"):
                    lowered[name].append(_lowered(contents, greeting.abilities))
            pairs = zip(lowered[name], built, strict=True)
            self._workers[name].submit(
                [(x.program, c.inputs) for x, (_, c) in pairs if x.program.outputs]
            )
        for position, (case, contents) in enumerate(built):
            with within(f"{case.file or case.suite}: case {case.id!r}"):
                checked = self._check(
                    case, contents, {name: xs[position] for name, xs in lowered.items()}
                )
            yield checked

    def _check(self, case: Case, contents: Contents, lowered: dict[str, Lowered]) -> Checked:
        judge, kinds = Judge(contents.inputs), kinds_of(contents.program)
        findings: dict[str, dict[str, Finding]] = {}
        if self._reference and contents.expect:
            findings[self._reference] = _against_published(judge, contents)
        for name, plan in lowered.items():
            outcome = (
                self._outcome(self._workers[name], plan.program, contents)
                if plan.program.outputs
                else {}
            )
            found = _judged(judge, plan.program, outcome)
            found.update(
                (output, Finding("unsupported", detail=why)) for output, why in plan.missing.items()
            )
            findings[name] = found
        ordinary = are_ordinary(contents.inputs)
        rows = [
            Row(
                case.id,
                case.suite,
                case.op,
                case.dtype,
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
            for output, kind in kinds.items()
            if (finding := found.get(output))
        ]
        shown = (
            exhibit(case, contents, findings) if any(row.is_discrepancy for row in rows) else None
        )
        return Checked(case.id, rows, shown)

    def _outcome(self, worker: Worker, program: Program, contents: Contents) -> Outcome:
        outcome = worker.take()
        if not _crashed(outcome) or any(name.startswith(HIDDEN) for name in outcome):
            return outcome
        # A crash in a gradient should not be held against the value.
        kinds = kinds_of(contents.program)
        groups = [[name for name in outcome if kinds[name] == kind] for kind in KINDS]
        groups = [group for group in groups if group]
        apart: Outcome = {}
        for group in groups[:-1]:
            apart.update(worker.alone((program.only(group), contents.inputs)))
            if _crashed(apart):
                break
        worker.resume()
        return {**outcome, **apart}


def _lowered(contents: Contents, target: Abilities) -> Lowered:
    if contents.onnx and target.reads_onnx:
        return as_its_model(contents.program, contents.onnx)
    return lower(contents.program, target)


def _crashed(outcome: Outcome) -> bool:
    return any(isinstance(x, Failure) and x.verdict == "crash" for x in outcome.values())


def _against_published(judge: Judge, contents: Contents) -> dict[str, Finding]:
    expect, program = contents.expect, contents.program
    part = (
        observed(program) if len(expect) == len(program.outputs) else observe(program.only(expect))
    )
    tolerances = {name: Tolerance(x.rtol, x.atol) for name, x in expect.items()}
    return judge.verdicts(part, {name: x.values for name, x in expect.items()}, tolerances)


def _judged(judge: Judge, program: Program, outcome: Outcome) -> dict[str, Finding]:
    results: dict[str, Array] = {
        name: x for name, x in outcome.items() if not isinstance(x, Failure)
    }
    findings = judge.verdicts(program, results) if results else {}
    for name, failure in outcome.items():
        if isinstance(failure, Failure):
            if failure.verdict == "error" and judge.may_be_refused(program):
                failure = Failure(
                    "undecided", f"The input is invalid, and it was refused: {failure.detail}"
                )
            findings[name] = Finding(failure.verdict, detail=failure.detail)
    return findings
