"""Handing each `w - rate * grad(loss, w)` of a program to an optimiser, as a training loop does."""

from collections.abc import Callable, Sequence
from typing import Any

from conformance.adapter.base import Adapter
from conformance.adapter.interpreter import Interpreter, Values
from conformance.program import Node, Var, between
from conformance.transforms.observe import random_nodes

# Called as step(loss_of, weights, rate). It gives the new weights, or None to decline.
Step = Callable[[Callable[[Any], Any], Any, float], Any]


class Descending(Interpreter):
    def __init__(self, adapter: Adapter, step: Step) -> None:
        super().__init__(adapter, has_scan=False)
        self._step = step

    def _results(self, node: Node, values: Values, scope: Sequence[Node]) -> Sequence[Any]:
        if node.op == "subtract" and (descent := _descent(node, scope)):
            grad, rate = descent
            loss, _, weights = grad.inputs
            path = between(scope, [weights], loss)

            def loss_of(w: Any) -> Any:
                return self._forward(grad, path, [w], values, scope)[loss]

            # The optimiser computes the loss again, which would draw other random numbers.
            if path and not random_nodes(path):
                stepped = self._step(loss_of, self._whole(values[weights]), rate)
                if stepped is not None:
                    return [stepped]
        return super()._results(node, values, scope)


def _descent(subtraction: Node, scope: Sequence[Node]) -> tuple[Node, float] | None:
    """The `grad` node and the rate, if the subtraction is a step down a scalar loss."""
    makers = {y: node for node in scope for y in node.outputs}

    def number(x: Var) -> float | None:
        is_number = x in makers and makers[x].op == "constant" and not x.shape
        return float(makers[x].attrs["value"]) if is_number else None

    weights, change = subtraction.inputs
    if change not in makers or makers[change].op != "multiply":
        return None
    factor, gradient = makers[change].inputs
    rate, grad = number(factor), makers.get(gradient)
    if rate is None or not grad or grad.op != "grad" or grad.inputs[2:] != (weights,):
        return None
    return (grad, rate) if number(grad.inputs[1]) == 1 else None
