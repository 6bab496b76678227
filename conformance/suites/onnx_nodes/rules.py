"""How a rule for an ONNX operator is declared, and what it may ask while it is traced.

A rule is a formula over our public operators. ONNX's inputs arrive by position, None where one is
left out, and its attributes by keyword, in lower case and with their defaults filled in. A rule
that names `version` or `outputs` also gets the operator's version or the number of its outputs.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import onnx

from conformance.bounds.ball import Ball
from conformance.dtypes import NUMPY, Array, narrow
from conformance.errors import BadInput
from conformance.ops.tracing import Builder, Mode, Tensor, current, table, xp
from conformance.program import Var, constant_array
from conformance.reference.engine import evaluate

Rule = Callable[..., Any]
Whole = Tensor | Sequence[int]  # what one opset takes as an input, an older one has as an attribute

RULES: dict[str, Rule] = {}
_DTYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype): name for name, dtype in NUMPY.items()}


class NotImported(BadInput):
    """The node has no counterpart among our operators."""


def rule(*op_types: str) -> Callable[[Rule], Rule]:
    def declare(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return declare


def expressible(condition: object, what: str) -> None:
    if not condition:
        raise NotImported(f"no operator for {what}")


class Tracing(Builder):
    """A builder that has the inputs' values, since ONNX passes shapes and axes as tensors."""

    def __init__(self, inputs: Mapping[Var, Array]) -> None:
        super().__init__(Mode())
        self._values = dict(inputs)

    def value(self, x: Var) -> Array:
        if x not in self._values:
            self._values[x] = self._computed(x)
        return self._values[x]

    def _computed(self, x: Var) -> Array:
        needed, nodes = {x}, []
        for node in reversed(self.nodes):
            if any(y in needed and y not in self._values for y in node.outputs):
                nodes.append(node)
                needed.update(node.inputs)
        if nodes[0].op == "constant":
            return constant_array(nodes[0])
        made = {y for node in nodes for y in node.outputs}
        given = {str(n): v for n, v in enumerate(needed - made)}
        part = Builder(Mode())
        part.nodes = nodes[::-1]
        balls = {name: Ball.exact(self._values[v]) for name, v in given.items()}
        ball = evaluate(part.finish(given, {"y": x}), balls).outputs["y"]
        in_doubt = ball.unknown if ball.mid.dtype.kind == "f" else ball.radius
        expressible(not np.any(in_doubt), "a shape or position that depends on rounding")
        return narrow(np.asarray(ball.mid), x.dtype)


def known(x: Tensor) -> Array:
    return cast(Tracing, current()).value(x)


def ints(x: Whole) -> tuple[int, ...]:
    return tuple(map(int, known(x).ravel() if isinstance(x, Tensor) else x))


def number(x: Tensor | float) -> Any:
    if not isinstance(x, Tensor):
        return x
    expressible(x.size == 1, f"{x} in place of one number")
    return known(x).item()


def positions(values: Any) -> Tensor:
    return table(np.asarray(values, np.int64), "int64")


def dtype_named(element_type: int) -> str:
    if element_type not in _DTYPES:
        raise NotImported(f"no dtype for {onnx.TensorProto.DataType.Name(element_type).lower()}")
    return _DTYPES[element_type]


def as_dtype(x: Tensor, dtype: str) -> Tensor:
    result: Tensor = x if x.dtype == dtype else xp.astype(x, dtype=dtype)
    return result


def times(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor
