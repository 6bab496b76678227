"""Evaluating a program in bounded arithmetic."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.bounds.ball import Arithmetic, Ball, Step, all_finite, step_for
from conformance.bounds.storage import may_round
from conformance.dtypes import FORMATS, HALVES, NUMPY, Array
from conformance.ops import OPS
from conformance.ops.tracing import STAKE, Mode
from conformance.program import Node, Program, Shape
from conformance.reference.boundaries import mark_boundaries
from conformance.transforms.differentiate import differentiate
from conformance.transforms.expand import expand
from conformance.transforms.observe import random_nodes, replay_draws

_PRIMITIVES = frozenset(name for name, op in OPS.items() if op.bound)
_SELECTING = ("where", "maximum", "minimum", "mark_undefined")
_BOUNDARIES = ("store", "admit")
CONTRACT = Arithmetic()


@dataclass
class Evaluation:
    outputs: dict[str, Ball] = field(default_factory=dict)
    stakes: set[str] = field(default_factory=set)  # the choices that may have mattered
    refusable: bool = False  # some operator met input that a kernel may reject
    overflowed: bool = False  # between operators, if the arithmetic looked for that


# For a loop's hidden output, the value after each step as the target gave it. An empty mapping
# anchors each step on the reference's own midpoints instead, and None lets radii grow.
Anchors = Mapping[str, Array] | None


def evaluate(
    program: Program,
    inputs: Mapping[str, Ball],
    conventions: frozenset[str] = frozenset(),
    arithmetic: Arithmetic = CONTRACT,
    anchors: Anchors = None,
) -> Evaluation:
    """`inputs` includes what the target drew, under the names of those hidden outputs."""
    primitive = in_primitives(program, conventions)
    evaluation = Evaluation()
    with np.errstate(all="ignore"):
        given = [inputs[name] for name in primitive.inputs]
        results = _plan(primitive, arithmetic).run(given, evaluation, anchors)
    evaluation.outputs = dict(zip(primitive.outputs, results, strict=True))
    return evaluation


@lru_cache(maxsize=256)
def in_primitives(program: Program, conventions: frozenset[str]) -> Program:
    mode = Mode(bounded=True, conventions=conventions)
    if random_nodes(program.nodes):
        program = replay_draws(program, mode)
    program = mark_boundaries(program, mode)
    if any(node.op == "grad" for node in program.walk()):
        program = differentiate(program, mode)
    return expand(program, lambda node: node.op in _PRIMITIVES, mode)


class _Plan:
    """A program of primitives with its error rules bound, and its values in numbered slots."""

    def __init__(self, program: Program, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        slots = {x: n for n, x in enumerate(program.inputs.values())}
        self._start: list[Any] = [None] * len(slots)
        edges = (*_BOUNDARIES, "constant")
        inner = {y for node in program.nodes if node.op not in edges for y in node.outputs}
        final = {node.inputs[0] for node in program.nodes if node.op in _BOUNDARIES}
        steps: list[tuple[Node, Callable[..., Any] | None, list[int], list[int]]] = []
        for node in program.nodes:
            dtype = node.outputs[0].dtype if node.outputs else "bool"
            if node.op == "store" and dtype in ("float32", "float64") and self._stores_nothing():
                slots[node.outputs[0]] = slots[node.inputs[0]]
                continue
            for y in node.outputs:
                slots[y] = len(self._start)
                self._start.append(None)
            if node.op == "constant":
                step, value = step_for(arithmetic, dtype, False), node.attrs["value"]
                self._start[-1] = (
                    _constant(value, node.attrs["shape"], step)
                    if isinstance(value, np.ndarray) or value == 0  # 0.0 and -0.0 are one key
                    else _number(value, node.attrs["shape"], step)
                )
                continue
            floats = (x for x in node.inputs if x.dtype in FORMATS)
            last = not final.isdisjoint(node.outputs)
            step = step_for(arithmetic, dtype, last and inner.isdisjoint(floats))
            rule = None if node.op in ("scan", STAKE) else _rule(node, step, last)
            steps.append(
                (node, rule, [slots[x] for x in node.inputs], [slots[y] for y in node.outputs])
            )
        self._results = [slots[y] for y in program.outputs.values()]
        last_use = {slot: n for n, (_, _, reads, _) in enumerate(steps) for slot in reads}
        freed: list[list[int]] = [[] for _ in steps]
        for slot in last_use.keys() - set(self._results):
            freed[last_use[slot]].append(slot)
        self._steps = [(*step, dead) for step, dead in zip(steps, freed, strict=True)]

    def _stores_nothing(self) -> bool:
        a = self._arithmetic
        return not (a.flush_to_zero or a.overflow_between_operators or a.computed_in)

    def run(self, inputs: Sequence[Ball], notes: Evaluation, anchors: Anchors) -> list[Ball]:
        values = self._start.copy()
        values[: len(inputs)] = inputs
        for node, rule, reads, writes, dead in self._steps:
            operands = [values[slot] for slot in reads]
            if rule:
                y = values[writes[0]] = rule(*operands)
                if not y.finite:
                    _note(notes, node, operands, y)
            elif node.op == "scan":
                for slot, y in zip(writes, self._scan(node, operands, notes, anchors), strict=True):
                    values[slot] = y
            elif not operands or operands[0].mid.any():
                notes.stakes.add(node.attrs["choice"])
            for slot in dead:
                values[slot] = None
        return [values[slot] for slot in self._results]

    def _scan(
        self, node: Node, operands: list[Ball], notes: Evaluation, anchors: Anchors
    ) -> list[Ball]:
        attrs = node.attrs
        body, carries, fixed = (
            _plan(attrs["body"], self._arithmetic),
            attrs["carries"],
            attrs["carries"] + attrs["stacked"],
        )
        order = range(attrs["length"])[:: -1 if attrs["reverse"] else 1]
        carried = results = operands[:carries]
        steps: list[list[Ball]] = [[]] * len(order)
        for index in order:
            slices = [_element(x, index) for x in operands[carries:fixed]]
            results = body.run([*carried, *slices, *operands[fixed:]], notes, None)
            steps[index], carried = results[carries:], results[:carries]
            if anchors is not None and "trace" in attrs:
                carried = [
                    Ball.exact(np.asarray(anchors[name][index]))
                    if anchors
                    else _midpoints(own, y.dtype)
                    for name, own, y in zip(attrs["trace"], carried, node.outputs, strict=False)
                ]
        return [*results[:carries], *map(_stacked, zip(*steps, strict=True))]


_plan = lru_cache(maxsize=512)(_Plan)


def _note(notes: Evaluation, node: Node, operands: Sequence[Ball], y: Ball) -> None:
    if node.op == "store":
        notes.overflowed |= y is not operands[0] and y.mid is not operands[0].mid
    elif node.op == "mark_undefined" or OPS[node.op].may_refuse:
        notes.refusable |= y.mid.dtype.kind != "f" or (
            not OPS[node.op].elementwise and bool(y.unknown.any())
        )


def _rule(node: Node, step: Step, last: bool) -> Callable[..., Ball]:
    op = OPS[node.op]
    assert op.bound
    rule: Callable[..., Ball] = partial(op.bound, step, op.evaluate, **node.attrs)
    if not (step.arithmetic.half_intermediates and step.dtype in HALVES):
        return rule
    if step.arithmetic.really_rounded:
        return lambda *operands: _rounded(rule(*operands).mid, step)

    # A division may be a reciprocal and a product, and a kernel's formula may be longer than ours.
    rewritten = last and (not step.lone or op.formula is not None)
    extra = (node.op == "divide") + allowances.REWRITE * rewritten

    def rounding_each_step(*operands: Ball) -> Ball:
        y = rule(*operands)
        if not y.stored:
            return may_round(y, step.storage, extra if step.lone else extra + 0.5)
        # A formula that ends by selecting gets the same room.
        selects = last and not step.lone and node.op in _SELECTING and y.rad is not None
        return may_round(y, step.storage, allowances.REWRITE - 1) if selects else y

    return rounding_each_step


def _rounded(values: Array, step: Step) -> Ball:
    return Ball.checked(step.storage.round(values), stored=True)


def _constant(value: Any, shape: Shape, step: Step) -> Ball:
    """A number is itself, to within its rounding: 0.1 is not a float32."""
    if step.dtype not in FORMATS:
        whole = np.asarray(value, NUMPY[step.dtype])
        return Ball(np.broadcast_to(whole, shape), finite=True, stored=True)
    halved = step.arithmetic.half_intermediates and step.dtype in HALVES
    with np.errstate(all="ignore"):
        exact = Ball.checked(np.asarray(value, np.float64))
        if halved and step.arithmetic.really_rounded:
            exact = _rounded(exact.mid, step)
        near = may_round(exact, step.storage if halved else step.working)
        stored = (
            halved or step.storage is step.working or may_round(exact, step.storage).rad is None
        )
    rad = None if near.rad is None else np.broadcast_to(near.rad, shape)
    return Ball(np.broadcast_to(near.mid, shape), rad, finite=near.finite, stored=stored)


_number = lru_cache(maxsize=4096)(_constant)


def _element(x: Ball, index: int) -> Ball:
    return Ball(
        x.mid[index], None if x.rad is None else x.rad[index], finite=x.finite, stored=x.stored
    )


def _midpoints(x: Ball, dtype: str) -> Ball:
    """The midpoints as a target would hold them, to within their rounding."""
    rad = None if dtype not in FORMATS else np.abs(FORMATS[dtype].round(x.mid) - x.mid)
    if x.finite and (rad is None or all_finite(rad)):
        return Ball(x.mid, rad, finite=True, stored=True)
    return Ball.checked(x.mid, stored=True).unknown_where(x.unknown)


def _stacked(steps: Sequence[Ball]) -> Ball:
    exact = all(x.rad is None for x in steps)
    return Ball(
        np.stack([x.mid for x in steps]),
        None if exact else np.stack([x.radius for x in steps]),
        finite=all(x.finite for x in steps),
        stored=all(x.stored for x in steps),
    )
