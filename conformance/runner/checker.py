"""From cases to rows: lower each program, run it on every target, and judge what comes back."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from conformance.errors import BadInput
from conformance.judge.verdicts import Finding, Judge
from conformance.program import Program
from conformance.results import DISCREPANCIES, KINDS
from conformance.runner.outcomes import (
    Checked,
    against_published,
    as_rows,
    judged,
    kinds_of,
    lowered_for,
)
from conformance.runner.serve import Failure, Greeting, Outcome
from conformance.runner.targets import Target
from conformance.runner.worker import Worker
from conformance.suites.case import Case, Contents
from conformance.tomlfile import within
from conformance.transforms.lower import Lowered
from conformance.transforms.observe import HIDDEN

OPTIMISER = "optimiser"
_DIED = "A worker that had run other cases died in this one; alone, it did not."


@dataclass
class _Job:
    """One case on its way through."""

    case: Case
    contents: Contents
    lowered: dict[str, Lowered] = field(default_factory=dict)
    findings: dict[str, dict[str, Finding]] = field(default_factory=dict)
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def finish(self) -> Checked:
        checked = as_rows(self.case, self.contents, self.lowered, self.findings, self.outcomes)
        self.findings, self.outcomes = {}, {}  # the batch outlives the case
        return checked

    @property
    def place(self) -> str:
        return f"{self.case.file or self.case.suite}: case {self.case.id!r}"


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

    def __enter__(self) -> Checker:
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
                raise BadInput(f"two targets are called {name!r}; rename one in conformance.toml")
            self._workers[name] = worker
        return {name: worker.greeting() for name, worker in self._workers.items()}

    def check(self, cases: Sequence[Case]) -> Iterator[Checked]:
        """Targets work through the whole batch while their earlier results are being judged."""
        jobs = [_Job(case, case.build()) for case in cases if self._starting or case.published]
        for name, greeting in self.greetings().items():
            for job in jobs:
                with within(job.place):
                    job.lowered[name] = lowered_for(job.contents, greeting.abilities)
            tasks = ((job.lowered[name].program, job.contents.inputs) for job in jobs)
            self._workers[name].submit([task for task in tasks if task[0].outputs])
        held = []
        for job in jobs:
            with within(job.place):
                self._judge(job)
            if any(self._may_blame_optimiser(job, name) for name in self._workers):
                held.append(job)
            else:
                yield job.finish()
        for job in held:
            for name in self._workers:
                if self._may_blame_optimiser(job, name):
                    self._try_unoptimised(job, name)
            yield job.finish()

    def _judge(self, job: _Job) -> None:
        judge = Judge(job.contents.inputs)
        if self._reference and job.contents.expect:
            job.findings[self._reference] = against_published(judge, job.contents)
        for name, plan in job.lowered.items():
            worker = self._workers[name]
            outcome, died = (
                _take(worker, plan.program, job) if plan.program.outputs else ({}, False)
            )
            found = judged(judge, plan, outcome)
            if died:
                found = {
                    key: replace(x, detail=f"{x.detail} {_DIED}".strip())
                    for key, x in found.items()
                }
            job.outcomes[name], job.findings[name] = outcome, found

    def _may_blame_optimiser(self, job: _Job, target: str) -> bool:
        verdicts = {finding.verdict for finding in job.findings[target].values()}
        optimises = self._workers[target].greeting().abilities.optimises
        return optimises and "timeout" not in verdicts and not verdicts.isdisjoint(DISCREPANCIES)

    def _try_unoptimised(self, job: _Job, target: str) -> None:
        plan, worker, findings = job.lowered[target], self._workers[target], job.findings[target]
        worker.submit([(replace(plan.program, optimise=False), job.contents.inputs)])
        outcome = worker.take()
        if pickle.dumps(outcome) == pickle.dumps(job.outcomes[target]):  # the same, bit for bit
            return
        for name, plain in judged(Judge(job.contents.inputs), plan, outcome).items():
            found = findings[name]
            if found.verdict in DISCREPANCIES and plain.verdict in ("pass", "convention"):
                detail = f"Only when optimised: it is right with the optimiser off. {found.detail}"
                findings[name] = replace(found, cause=OPTIMISER, detail=detail)


def _take(worker: Worker, program: Program, job: _Job) -> tuple[Outcome, bool]:
    """The outcome, and whether a crash did not recur in a fresh worker."""
    outcome = worker.take()
    if not _crashed(outcome):
        return outcome, False
    # An earlier case may have spoilt the worker's memory.
    outcome = worker.alone((program, job.contents.inputs))
    passing = not _crashed(outcome)
    if not passing and not any(name.startswith(HIDDEN) for name in outcome):
        # A crash in a gradient should not be held against the value.
        kinds = kinds_of(job.contents.program)
        groups = [group for kind in KINDS if (group := [n for n in outcome if kinds[n] == kind])]
        for group in groups[:-1]:
            part = worker.alone((program.only(group), job.contents.inputs))
            outcome.update(part)
            if _crashed(part):
                break
    worker.close()
    return outcome, passing


def _crashed(outcome: Mapping[str, object]) -> bool:
    return any(isinstance(x, Failure) and x.verdict == "crash" for x in outcome.values())
