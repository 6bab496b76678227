"""Programs: typed, single-assignment lists of operator applications."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance.dtypes import NUMPY, Array, narrow

Shape = tuple[int, ...]
Spec = tuple[Shape, str]

# The length of an axis that only the data decide, as in `list_diff`.
DYNAMIC = -1


class Var:
    """A value in a program. Two are the same only if they are one object."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Shape, dtype: str) -> None:
        self.shape = shape
        self.dtype = dtype

    @property
    def spec(self) -> Spec:
        return self.shape, self.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(eq=False, slots=True)
class Node:
    """One application of an operator, or of `constant`, `scan` or `grad`.

    constant: attrs `value` (a number, or an array), `shape` and `dtype`.
    grad: inputs are y, its cotangent and each x; there is an output for each x.
    scan: attrs `body`, `length`, `reverse`, `carries` and `stacked`. Inputs are the carried
        values, the stacked ones (sliced along axis 0) and then the fixed ones, in the order of the
        body's inputs. Outputs are the last carried values, then the body's others, stacked.
    """

    op: str
    inputs: tuple[Var, ...]
    attrs: Mapping[str, Any]
    outputs: tuple[Var, ...]


@dataclass(frozen=True, eq=False)
class OnnxSource:
    """The ONNX model that a program was read from, with its name for each input and output."""

    model: bytes
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Program:
    inputs: Mapping[str, Var]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Var]
    constants: frozenset[str] = frozenset()  # inputs that are known when compiling
    onnx: OnnxSource | None = None  # for an ONNX runtime to run in place of the nodes
    optimise: bool = True  # false asks a graph runtime to run it as it is

    def walk(self) -> Iterator[Node]:
        """Every node, those inside loops included."""
        return walk(self.nodes)

    def only(self, names: Iterable[str]) -> Program:
        """The part that computes these outputs."""
        outputs = {name: self.outputs[name] for name in names}
        needed, nodes = set(outputs.values()), []
        for node in reversed(self.nodes):
            wanted = [n for n, y in enumerate(node.outputs) if y in needed]
            if node.op == "grad" and 0 < len(wanted) < len(node.outputs):
                # A framework may refuse the gradient of one operand and give the others.
                operands = (*node.inputs[:2], *(node.inputs[2 + n] for n in wanted))
                node = Node("grad", operands, {}, tuple(node.outputs[n] for n in wanted))
            if wanted:
                nodes.append(node)
                needed.update(node.inputs)
        return replace(self, nodes=tuple(reversed(nodes)), outputs=outputs)


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node.op == "scan":
            yield from node.attrs["body"].walk()


def upstream(nodes: Sequence[Node], ends: Iterable[Var], keep: str = "") -> tuple[Node, ...]:
    """The nodes that `ends` or any node of the operator `keep` depend on, in order."""
    needed = set(ends)
    found = []
    for node in reversed(nodes):
        if node.op == keep or not needed.isdisjoint(node.outputs):
            found.append(node)
            needed.update(node.inputs)
    return tuple(reversed(found))


def between(nodes: Sequence[Node], starts: Iterable[Var], end: Var) -> tuple[Node, ...]:
    """The nodes on some path from one of `starts` to `end`, in order."""
    reached = set(starts)
    found = []
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            found.append(node)
            reached.update(node.outputs)
    return upstream(found, [end])


def constant_array(node: Node) -> Array:
    """The value of a `constant` node, in its shape and dtype."""
    value, shape, dtype = node.attrs["value"], node.attrs["shape"], node.attrs["dtype"]
    return np.full(shape, narrow(np.asarray(value), dtype), NUMPY[dtype])


def gradient_orders(nodes: Iterable[Node], start: Mapping[Var, int]) -> dict[Var, int]:
    """How many times over each value is a derivative."""
    order = dict(start)
    for node in nodes:
        given = [order.get(x, 0) for x in node.inputs]
        if node.op == "scan":
            body = node.attrs["body"]
            inner = gradient_orders(body.nodes, dict(zip(body.inputs.values(), given, strict=True)))
            found = [inner.get(y, 0) for y in body.outputs.values()]
        elif node.op == "grad":
            found = [max(given[0] + 1, given[1])] * len(node.outputs)
        else:
            found = [max(given, default=0)] * len(node.outputs)
        order.update(zip(node.outputs, found, strict=True))
    return order
