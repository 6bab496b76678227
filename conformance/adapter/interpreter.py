"""Running a program through an adapter's table of operators, one node at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from conformance.dtypes import NUMPY, Array
from conformance.errors import Unsupported
from conformance.ops import OPS
from conformance.program import Node, Program, Var, between, constant_array, upstream
from conformance.transforms.observe import random_nodes

if TYPE_CHECKING:
    from conformance.adapter.base import Adapter, Pullback

Values = dict[Var, Any]


class _Steps(list[Any]):
    """What an unrolled loop recorded, stacked only when something needs it whole."""


class Interpreter:
    def __init__(self, adapter: Adapter, *, has_scan: bool) -> None:
        self._adapter = adapter
        self._has_scan = has_scan
        self._absent: set[Var] = set()  # gradients that came as None

    def run(self, program: Program, inputs: Mapping[str, Array]) -> dict[str, Array | None]:
        used = {x for node in program.nodes for x in node.inputs}.union(program.outputs.values())
        values = {
            x: self._adapter.to_native(inputs[name])
            for name, x in program.inputs.items()
            if x in used
        }
        self._run(program.nodes, values, program.nodes)
        return {
            name: None if y in self._absent else self._to_numpy(values[y])
            for name, y in program.outputs.items()
        }

    def _to_numpy(self, value: Any) -> Array:
        if isinstance(value, _Steps):
            return np.stack([self._to_numpy(step) for step in value])
        return self._adapter.to_numpy(value)

    def _run(self, nodes: Sequence[Node], values: Values, scope: Sequence[Node]) -> None:
        """Runs some of the nodes of `scope`, which is a program's or a loop body's."""
        started: dict[Node, Pullback] = {}
        drawing = [n for n in nodes if n.op == "grad" and random_nodes(_path(scope, n))]
        if drawing:
            nodes = self._start_with(drawing, nodes, values, scope, started)
        for node in nodes:
            results = (
                self._grad(node, values, scope, started.get(node))
                if node.op == "grad"
                else self._results(node, values, scope)
            )
            if len(results) != len(node.outputs):
                raise TypeError(f"{node.op} gave {len(results)} results, not {len(node.outputs)}")
            values.update(zip(node.outputs, results, strict=True))

    def _results(self, node: Node, values: Values, scope: Sequence[Node]) -> Sequence[Any]:
        if node.op == "constant":
            return [self._adapter.to_native(constant_array(node))]
        operands = [values[x] for x in node.inputs]
        if node.op == "scan":
            return self._scan(node, operands)
        return self._apply(node.op, operands, node.attrs)

    def _apply(self, name: str, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Sequence[Any]:
        if name not in self._adapter.ops:
            raise Unsupported(f"no {name}")
        result = self._adapter.ops[name](*map(self._whole, operands), **attrs)
        return list(result) if OPS[name].several_results else [result]

    def _whole(self, value: Any) -> Any:
        return self._apply("stack", value, {"axis": 0})[0] if isinstance(value, _Steps) else value

    def _start_with(
        self,
        drawing: Sequence[Node],
        nodes: Sequence[Node],
        values: Values,
        scope: Sequence[Node],
        started: dict[Node, Pullback],
    ) -> list[Node]:
        """Runs a random path once, under autodiff, so that values and gradients share its draws.

        Returns the nodes that are still to run.
        """
        *others, grad = drawing
        path = _path(scope, grad)
        if not set(others) <= set(path) or not set(path) <= set(nodes):
            raise Unsupported("several `grad` calls cannot share one random draw; use one call")
        made = [y for node in path for y in node.outputs]
        before = upstream(
            nodes, {x for node in path for x in node.inputs}.difference(made).union(grad.inputs[2:])
        )
        self._run(before, values, scope)

        def forward(*primals: Any) -> tuple[Any, list[Any]]:
            inner = self._forward(grad, path, primals, values, scope)
            return self._whole(inner[grad.inputs[0]]), [inner[y] for y in made]

        primals = [self._whole(values[x]) for x in grad.inputs[2:]]
        _, started[grad], extras = self._adapter.vjp_with_extras(forward, *primals)
        values.update(zip(made, extras, strict=True))
        done = {*before, *path}
        return [node for node in nodes if node not in done]

    def _forward(
        self,
        grad: Node,
        path: Sequence[Node],
        primals: Sequence[Any],
        values: Values,
        scope: Sequence[Node],
    ) -> Values:
        inner = {**values, **dict(zip(grad.inputs[2:], primals, strict=True))}
        self._run(path, inner, scope)
        return inner

    def _grad(
        self, node: Node, values: Values, scope: Sequence[Node], pullback: Pullback | None
    ) -> list[Any]:
        y, cotangent, *xs = node.inputs
        path = _path(scope, node)
        gradients: Sequence[Any] = [None] * len(xs)
        if path or y in xs:
            if pullback is None:
                _, pullback = self._adapter.vjp(
                    lambda *primals: self._whole(
                        self._forward(node, path, primals, values, scope)[y]
                    ),
                    *(self._whole(values[x]) for x in xs),
                )
            gradients = pullback(self._whole(values[cotangent]))
            if not isinstance(gradients, tuple | list) or len(gradients) != len(xs):
                raise TypeError(f"the pullback must give a tuple of {len(xs)} gradients")
        self._absent.update(y for y, g in zip(node.outputs, gradients, strict=True) if g is None)
        return [
            self._adapter.to_native(np.zeros(x.shape, NUMPY[x.dtype])) if g is None else g
            for g, x in zip(gradients, xs, strict=True)
        ]

    def _scan(self, node: Node, operands: list[Any]) -> list[Any]:
        body, length, carries = node.attrs["body"], node.attrs["length"], node.attrs["carries"]
        fixed = carries + node.attrs["stacked"]

        def step(
            carry: Sequence[Any], slices: Sequence[Any]
        ) -> tuple[Sequence[Any], Sequence[Any]]:
            values = dict(
                zip(body.inputs.values(), [*carry, *slices, *operands[fixed:]], strict=True)
            )
            self._run(body.nodes, values, body.nodes)
            results = tuple(values[y] for y in body.outputs.values())
            return results[:carries], results[carries:]

        carry: Sequence[Any] = tuple(operands[:carries])
        stacks = tuple(operands[carries:fixed])
        if self._has_scan:
            carry, recorded = self._adapter.scan(step, carry, stacks, length, node.attrs["reverse"])
            return [*carry, *recorded]
        steps: list[Sequence[Any]] = [()] * length
        for index in range(length)[:: -1 if node.attrs["reverse"] else 1]:
            carry, steps[index] = step(carry, [self._row(x, index) for x in stacks])
        return [*carry, *map(_Steps, zip(*steps, strict=True))]

    def _row(self, stack: Any, index: int) -> Any:
        if isinstance(stack, _Steps):
            return stack[index]
        return self._apply(
            "take", [stack, self._adapter.to_native(np.array(index, np.int64))], {"axis": 0}
        )[0]


def _path(scope: Sequence[Node], grad: Node) -> tuple[Node, ...]:
    return between(scope, grad.inputs[2:], grad.inputs[0])
