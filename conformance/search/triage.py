"""From a case with a discrepancy to the fault behind it: one operator if possible, and small."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from conformance.dtypes import FLOATS, Array, name_of, narrow
from conformance.errors import BadInput
from conformance.judge.verdicts import Judge
from conformance.ops import PUBLIC
from conformance.program import DYNAMIC
from conformance.results import KINDS, Exhibit, Row
from conformance.runner.checker import OPTIMISER, Checker
from conformance.runner.exhibits import are_ordinary, exhibit
from conformance.runner.outcomes import lowered_for
from conformance.runner.targets import Target
from conformance.search.shrink import simplifications
from conformance.search.sketch import Sketch, Step, sketch_of, uneven
from conformance.suites.case import Case, Contents, dtype_of, operators_of

SUITE = "search"
SHRINK_SECONDS = 20.0


def _given(contents: Contents) -> Contents:
    return contents


def case_of(name: str, contents: Contents, op: str = "", dtype: str = "") -> Case:
    op, dtype = op or operators_of(contents.program), dtype or dtype_of(contents.program)
    return Case(name, SUITE, op, dtype, partial(_given, contents))


class Symptom(NamedTuple):
    """What must stay while a case shrinks."""

    kind: str
    verdict: str
    cause: str
    words: str  # how an error or crash is worded, without its numbers

    @classmethod
    def of(cls, row: Row) -> Symptom:
        told = row.detail.partition(" It last printed")[0] * (row.verdict in ("error", "crash"))
        return cls(row.kind, row.verdict, row.cause, re.sub(r"[^A-Za-z]", "", told)[:160])


@dataclass(frozen=True)
class Fault:
    contents: Contents
    row: Row  # the discrepancy
    rows: Sequence[Row] = ()
    exhibit: Exhibit | None = None

    def exhibit_in(self, row: Row, file: str) -> Exhibit:
        shown = self.exhibit or exhibit(case_of(row.case, self.contents), self.contents, {})
        return {**shown, "file": file}


def gravest(rows: Sequence[Row]) -> Row | None:
    """A wrong value makes for wrong gradients, so the lowest order is the one to follow."""
    faulty = (row for row in rows if row.is_discrepancy)
    return min(faulty, key=lambda row: KINDS.index(row.kind), default=None)


class Triage:
    """Asks one target about variants of a case. Use it in a `with`."""

    def __init__(self, target: Target, timeout: float) -> None:
        self.checker = Checker([target], timeout)

    def __enter__(self) -> Triage:
        return self

    def __exit__(self, *error: object) -> None:
        self.checker.close()

    def fault_in(self, contents: Contents, symptom: Symptom | None = None) -> Fault | None:
        [checked] = self.checker.check([case_of(SUITE, contents)])
        row = gravest([row for row in checked.rows if symptom in (None, Symptom.of(row))])
        return Fault(contents, row, checked.rows, checked.exhibit) if row else None

    def isolated(self, fault: Fault) -> Fault:
        """The first operator that goes wrong by itself on the values that reach it, if any does.

        Downstream its fault takes other forms, and each graph would look like a fault of its own.
        A composed or derived result is traced to the framework's own operator in the same way.
        """
        row, contents = fault.row, fault.contents
        if "+" in row.op:
            sketch = sketch_of(contents.program, contents.inputs)
            fault = self._first_alone(sketch, KINDS.index(row.kind), row.cause) or fault
        if fault.row.route != "native":
            [greeting] = self.checker.greetings().values()
            program = lowered_for(fault.contents, greeting.abilities).program
            order = KINDS.index(fault.row.kind) * (fault.row.route == "composed")
            sketch = sketch_of(program, fault.contents.inputs)
            fault = self._first_alone(sketch, order, fault.row.cause) or fault
        return fault

    def on_plain_data(self, fault: Fault) -> Fault:
        """A call that is wrong on any data may, on extreme data, seem to overflow or cancel."""
        inputs = fault.contents.inputs
        plain = {
            name: narrow(np.linspace(0.2, 0.9, x.size).reshape(x.shape), name_of(x))
            for name, x in inputs.items()
            if name_of(x) in FLOATS and not are_ordinary({name: x})
        }
        if not plain or not fault.row.cause:
            return fault
        symptom = Symptom(fault.row.kind, "wrong", "", "")
        return self.fault_in(replace(fault.contents, inputs={**inputs, **plain}), symptom) or fault

    def _first_alone(self, sketch: Sketch | None, order: int, cause: str) -> Fault | None:
        if sketch is None:
            return None
        values = sketch.values()
        for depth in range(order + 1):
            steps = (step for step in sketch.steps if step.op != "grad")
            alone = (_alone(sketch, step, values, depth) for step in steps)
            parts = {f"{SUITE}/{n}": part.contents() for n, part in enumerate(alone) if part}
            results = self.checker.check([case_of(*part) for part in parts.items()])
            by_name = {checked.case: checked for checked in results}
            found = [
                Fault(part, row, by_name[name].rows, by_name[name].exhibit)
                for name, part in parts.items()
                if (row := gravest(by_name[name].rows))
            ]
            # What only the optimiser gets wrong is no echo of a kernel's fault.
            found = [x for x in found if cause != OPTIMISER or x.row.cause == OPTIMISER]
            if found:
                return next((x for x in found if x.row.cause == cause), found[0])
        return None

    def shrinking(self, fault: Fault, seconds: float = SHRINK_SECONDS) -> Iterator[Contents]:
        """Ever simpler cases with the same symptom, until none is found or the time is up."""
        symptom, end = Symptom.of(fault.row), time.monotonic() + seconds
        was_invalid = _is_invalid(fault.contents)

        def still_fails(contents: Contents) -> bool:
            if time.monotonic() > end:
                raise TimeoutError
            try:
                found = self.fault_in(contents, symptom)
            except BadInput:  # a shape that the operator takes, but its gradient does not
                return False
            return bool(found) and (was_invalid or not _is_invalid(contents))

        sketch = sketch_of(fault.contents.program, fault.contents.inputs)
        try:
            for simpler in simplifications(sketch, still_fails) if sketch else ():
                yield simpler.contents()
        except TimeoutError:
            return


def _is_invalid(contents: Contents) -> bool:
    """Cutting an axis can leave an index out of range, and a crash on that is another fault."""
    return Judge(contents.inputs).may_be_refused(contents.program)


def _alone(sketch: Sketch, step: Step, values: Mapping[str, Array], order: int) -> Sketch | None:
    op = PUBLIC[step.op]
    numbered = op.variadic or not set(op.operands).isdisjoint(("y", "dy"))
    names = {
        x: f"x{n + 1}" if numbered else op.operands[n]
        for n, x in reversed(list(enumerate(step.operands)))
    }
    results = tuple(f"y{n or ''}" for n in range(len(step.results)))
    part = Sketch(
        (Step(results, step.op, tuple(names[x] for x in step.operands), step.attrs),),
        {names[x]: values[x] for x in step.operands},
        results,
        frozenset(names[x] for x in step.operands if x in sketch.constants),
    )
    ends = {"y": values[step.results[0]]}
    for _ in range(order):
        xs = part.variables
        for y, like in ends.items():
            if not xs or name_of(like) not in FLOATS or DYNAMIC in part.specs()[y][0]:
                return None
            part = part.with_gradient(y, xs, uneven((like.shape, name_of(like))))
        ends = {g: part.inputs[x] for g, x in zip(part.steps[-1].results, xs, strict=True)}
    return part


def shrunk(case: Case, target: Target, timeout: float, output: str = "") -> Case:
    """The case made as small as its discrepancy allows."""
    contents = case.build()
    with Triage(target, timeout) as triage:
        fault = triage.fault_in(contents)
        row = fault and gravest([row for row in fault.rows if output in ("", row.output)])
        if not fault or not row:
            raise BadInput(f"{case.id} has no discrepancy on this target, so it cannot be shrunk")
        for simpler in triage.shrinking(replace(fault, row=row)):
            contents = simpler
    return case_of(f"{case.id} (shrunk)", contents)
