"""Writing loops out step by step, for graph runtimes that cannot differentiate through one."""

from collections.abc import Sequence

from conformance.ops.axes import along
from conformance.ops.tracing import Mode, Tensor, xp
from conformance.program import Node, Program, between
from conformance.transforms.rewrite import copy, inline, rewrite


def differentiates_a_loop(program: Program) -> bool:
    """Whether a loop lies between some `grad`'s result and its inputs."""
    for node in program.nodes:
        if node.op == "scan" and differentiates_a_loop(node.attrs["body"]):
            return True
        if node.op == "grad":
            path = between(program.nodes, node.inputs[2:], node.inputs[0])
            if any(step.op == "scan" for step in path):
                return True
    return False


def unroll(program: Program) -> Program:
    """The same outputs, hidden ones included, with `copy`, `slice`, `reshape` and `concat`."""
    return rewrite(program, _unrolled, Mode())


def _unrolled(node: Node, operands: list[Tensor]) -> Sequence[Tensor]:
    if node.op != "scan":
        return copy(node, operands)
    body, length, carries = node.attrs["body"], node.attrs["length"], node.attrs["carries"]
    fixed = carries + node.attrs["stacked"]
    has_grad = any(inner.op == "grad" for inner in body.nodes)
    carry = operands[:carries]
    steps: list[list[Tensor]] = [[]] * length
    for index in range(length)[:: -1 if node.attrs["reverse"] else 1]:
        rows = [
            xp.reshape(along(x, 0, index, index + 1), shape=x.shape[1:])
            for x in operands[carries:fixed]
        ]
        given = [*carry, *rows, *operands[fixed:]]
        # A `grad` in the body sees one step, so each step needs values of its own.
        results = inline(body, map(xp.copy, given) if has_grad else given)
        carry, steps[index] = results[:carries], results[carries:]
    stacks = (
        xp.concat(*(xp.reshape(y, shape=(1, *y.shape)) for y in ys))
        for ys in zip(*steps, strict=True)
    )
    # Copied, or a `grad` could not tell a result from the operand that it passes on.
    return [*map(xp.copy, carry), *stacks]
