"""Replacing operators by their formulas."""

from collections.abc import Callable, Sequence

from conformance.ops import OPS
from conformance.ops.tracing import Mode, Tensor
from conformance.program import Node, Program
from conformance.transforms.rewrite import copy, inline, rewrite


def expand(program: Program, keep: Callable[[Node], bool], mode: Mode) -> Program:
    """The program in the nodes that `keep` accepts, and in operators that have no formula."""

    def visit(node: Node, operands: list[Tensor]) -> Sequence[Tensor]:
        op = OPS.get(node.op)
        if op is None or op.formula is None or keep(node):
            return copy(node, operands)
        specs = tuple([(x.shape, x.dtype) for x in operands])
        return inline(op.expansion(specs, node.attrs, mode), operands, visit)

    return rewrite(program, visit, mode, merge=all(node.op != "grad" for node in program.walk()))
