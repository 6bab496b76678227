"""For frameworks without int64, whose indices are int32. Ours are int64.

Handing over an index that fits is layout. Arithmetic on a case's int64 data would not be.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from conformance.adapters.support import needs
from conformance.dtypes import Array
from conformance.ops import OPS
from conformance.program import Node, Program, Var


def narrowed(array: Array) -> Array:
    if array.dtype != np.int64:
        return array
    narrow = array.astype(np.int32)
    needs(np.array_equal(narrow, array), "int64, and these indices do not fit int32")
    return narrow


def with_wide_indices(program: Program, results: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name: y.astype(np.int64)
        if program.outputs[name].dtype == "int64" and y.dtype == np.int32
        else y
        for name, y in results.items()
    }


def check_int64_only_indexes(program: Program) -> None:
    """Declines a program unless its int64 inputs end up as indices and nothing else."""
    data = {x for x in program.inputs.values() if x.dtype == "int64"}
    _follow(program.nodes, data)
    needs(data.isdisjoint(program.outputs.values()), "int64 except as indices")


def _follow(nodes: Sequence[Node], data: set[Var]) -> None:
    """Adds all that is computed from the int64 data."""
    for node in nodes:
        if node.op == "scan":
            body = node.attrs["body"]
            for _ in range(node.attrs["carries"] + 1):  # carried values can pass it along
                starts = zip(body.inputs.values(), node.inputs, strict=True)
                data.update(inner for inner, outer in starts if outer in data)
                _follow(body.nodes, data)
                ends = list(zip(body.outputs.values(), node.outputs, strict=True))
                data.update(outer for inner, outer in ends if inner in data)
                carried = zip(body.inputs.values(), ends[: node.attrs["carries"]], strict=False)
                data.update(start for start, (end, _) in carried if end in data)
        elif _takes_data(node, data):
            data.update(node.outputs)


def _takes_data(node: Node, data: set[Var]) -> bool:
    if node.op == "astype" and node.attrs["dtype"] == "int64" and node.inputs[0].dtype != "bool":
        return True
    if node.op not in OPS:
        return not data.isdisjoint(node.inputs)
    op = OPS[node.op]
    return any(
        x in data and op.operand_dtypes.get(op.operand_name(position)) != ("int64",)
        for position, x in enumerate(node.inputs)
    )
