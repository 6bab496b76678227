"""Replaying a program node by node, which every transformation is built on."""

from collections.abc import Callable, Iterable, Sequence

from conformance.ops.tracing import Builder, Mode, Tensor, current
from conformance.program import Node, Program, Var

Visit = Callable[[Node, list[Tensor]], Sequence[Tensor]]


def copy(node: Node, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    return current().emit(node.op, operands, node.attrs, node.outputs)


def replay(program: Program, inputs: Iterable[Tensor], visit: Visit = copy) -> dict[Var, Tensor]:
    """Emits the program into the current builder, and returns what each value became."""
    values = dict(zip(program.inputs.values(), inputs, strict=True))
    value = values.__getitem__
    for node in program.nodes:
        results = visit(node, list(map(value, node.inputs)))
        for position, y in enumerate(node.outputs):
            values[y] = results[position]
    return values


def inline(program: Program, inputs: Iterable[Tensor], visit: Visit = copy) -> list[Tensor]:
    values = replay(program, inputs, visit)
    return [values[y] for y in program.outputs.values()]


def rewrite(program: Program, visit: Visit, mode: Mode, *, merge: bool = False) -> Program:
    """A program with each node replaced by what `visit` emits, inside loops too."""

    def through_loops(node: Node, operands: list[Tensor]) -> Sequence[Tensor]:
        if node.op == "scan":
            node = with_attrs(node, body=rewrite(node.attrs["body"], visit, mode, merge=merge))
        return visit(node, operands)

    inputs = fresh_inputs(program)
    with Builder(mode, merge=merge) as builder:
        outputs = inline(program, inputs.values(), through_loops)
    return builder.finish(
        inputs, dict(zip(program.outputs, outputs, strict=True)), program.constants
    )


def fresh_inputs(program: Program) -> dict[str, Tensor]:
    return {name: Tensor(x.shape, x.dtype) for name, x in program.inputs.items()}


def with_attrs(node: Node, **attrs: object) -> Node:
    return Node(node.op, node.inputs, {**node.attrs, **attrs}, node.outputs)
