"""Reverse-mode differentiation: each `grad` becomes the operators that compute it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from conformance.dtypes import FLOATS
from conformance.ops import OPS
from conformance.ops.axes import unbroadcast
from conformance.ops.tracing import (
    Mode,
    Tensor,
    current,
    emit_scan,
    numbered,
    trace,
    zeros_like,
)
from conformance.program import Node, Program, Var
from conformance.transforms.observe import draw_names, expose_draws, replay_draws
from conformance.transforms.rewrite import copy, inline, replay, rewrite

Gradients = Sequence[Tensor | None]


def differentiate(program: Program, mode: Mode) -> Program:
    def visit(node: Node, operands: list[Tensor]) -> Sequence[Tensor]:
        if node.op != "grad":
            return copy(node, operands)
        y, cotangent, *xs = operands
        return _or_zeros(_backward(tuple(current().nodes), [(y, cotangent)], xs), xs)

    return rewrite(program, visit, mode)


def _or_zeros(gradients: Gradients, values: Sequence[Var]) -> list[Tensor]:
    return [zeros_like(x) if g is None else g for g, x in zip(gradients, values, strict=True)]


def _itself(value: Var) -> Tensor:
    return cast(Tensor, value)


def _backward(
    nodes: Sequence[Node],
    seeds: Iterable[tuple[Var, Tensor | None]],
    xs: Sequence[Var],
    value: Callable[[Var], Tensor] = _itself,
) -> Gradients:
    """The gradient of each x, or None, where `value` finds a node's values in the builder."""
    active = {x for x in xs if x.dtype in FLOATS}
    path = []
    for node in nodes:
        if not active.isdisjoint(node.inputs):
            path.append(node)
            active.update(y for y in node.outputs if y.dtype in FLOATS)
    found: dict[Var, Tensor] = {}

    def add(pairs: Iterable[tuple[Var, Tensor | None]]) -> None:
        for x, g in pairs:
            if g is not None and x in active:
                found[x] = found[x] + g if x in found else g

    add(seeds)
    for node in reversed(path):
        cotangents = [found.get(y) for y in node.outputs]
        if any(g is not None for g in cotangents):
            wanted = [x in active for x in node.inputs]
            if node.op == "scan":
                gradients = _through_scan(node, cotangents, wanted)
            else:
                operands, results = ([value(v) for v in vs] for vs in (node.inputs, node.outputs))
                gradients = pull_back(node.op, node.attrs, operands, results, cotangents, wanted)
            add(zip(node.inputs, gradients, strict=False))
    return [found.get(x) for x in xs]


def pull_back(
    name: str,
    attrs: Mapping[str, Any],
    operands: Sequence[Tensor],
    results: Sequence[Tensor],
    cotangents: Gradients,
    wanted: Sequence[bool],
) -> Gradients:
    """The gradients of one operator's operands, by its rule or else through its formula."""
    op = OPS[name]
    if op.derivative:
        given = (cotangents, results) if op.several_results else (cotangents[0], results[0])
        found = op.derivative(*given, *operands, **attrs)
        if found is not NotImplemented:
            gradients = found if isinstance(found, tuple | list) else [found]
            return [
                None if g is None or not needed else unbroadcast(g, x.shape)
                for g, x, needed in zip(gradients, operands, wanted, strict=False)
            ]
    formula = op.expansion(tuple(x.spec for x in operands), attrs, current().mode)
    values = replay(formula, operands)
    seeds = zip(formula.outputs.values(), cotangents, strict=True)
    # An operand that is not wanted is stood in for by a value that nothing uses.
    xs = [x if w else Var((), "bool") for x, w in zip(formula.inputs.values(), wanted, strict=True)]
    return _backward(formula.nodes, seeds, xs, values.__getitem__)


def _saved_steps(node: Node) -> list[Tensor]:
    """Makes a loop also stack the values that each step starts from, and what it draws.

    The loop is changed in place, since a second run of it would draw other numbers.
    """
    exposed = expose_draws(node.attrs["body"])
    starts = list(exposed.inputs.values())[: node.attrs["carries"]]
    draws = [exposed.outputs[name] for name in draw_names(exposed)]
    kept = list(exposed.outputs.values())[: len(node.outputs)]
    body = Program(exposed.inputs, exposed.nodes, numbered([*kept, *starts, *draws]))
    saved = [Tensor((node.attrs["length"], *v.shape), v.dtype) for v in (*starts, *draws)]
    node.attrs, node.outputs = {**node.attrs, "body": body}, (*node.outputs, *saved)
    return saved


def _through_scan(node: Node, cotangents: Gradients, wanted: Sequence[bool]) -> Gradients:
    """The derivative of a loop is a loop in the other direction."""
    carries, stacked = node.attrs["carries"], node.attrs["stacked"]
    step = replay_draws(node.attrs["body"], current().mode)
    operands, finals = [_itself(x) for x in node.inputs], node.outputs[:carries]
    saved = _saved_steps(node)
    fixed = carries + stacked
    # Positions in the loop's operands of the gradients that are carried back, and stacked.
    flowing = [i for i in range(carries) if operands[i].dtype in FLOATS]
    summed = [i for i in range(fixed, len(operands)) if wanted[i]]
    sliced = [i for i in range(carries, fixed) if wanted[i]]
    seeded = [i for i in range(carries, len(cotangents)) if cotangents[i] is not None]

    def body(*arguments: Tensor) -> list[Tensor]:
        given = iter(arguments)
        incoming, totals, starts, draws, slices, seeds = (
            [next(given) for _ in range(n)]
            for n in (
                len(flowing),
                len(summed),
                carries,
                len(saved) - carries,
                stacked,
                len(seeded),
            )
        )
        inputs = [*starts, *slices, *given]
        results = inline(step, [*inputs, *draws])
        pairs = [(results[i], g) for i, g in zip(flowing + seeded, incoming + seeds, strict=True)]
        xs = [inputs[i] for i in flowing + summed + sliced]
        found = _or_zeros(_backward(tuple(current().nodes), pairs, xs), xs)
        for position, total in enumerate(totals, len(flowing)):
            found[position] = total + found[position]
        return found

    start = _or_zeros([cotangents[i] for i in flowing], [finals[i] for i in flowing])
    start += [zeros_like(operands[i]) for i in summed]
    stacks = [*saved, *operands[carries:fixed], *(g for g in cotangents[carries:] if g is not None)]
    specs = [x.spec for x in start] + [(x.shape[1:], x.dtype) for x in stacks]
    specs += [x.spec for x in operands[fixed:]]
    results = emit_scan(
        trace(body, specs, current().mode),
        [*start, *stacks, *operands[fixed:]],
        carries=len(start),
        stacked=len(stacks),
        length=node.attrs["length"],
        reverse=not node.attrs["reverse"],
    )
    found = dict(zip(flowing + summed + sliced, results, strict=True))
    return [found.get(i) for i in range(len(operands))]
