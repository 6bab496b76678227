"""MNN: its expression API on the CPU, and its own gradients and SGD.

Nothing here may import `MNN.tools`, which runs pip and uploads logs.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from conformance.adapter.base import Adapter, Pullback
from conformance.adapters.mnn_ops import MNN, OPS, expr, take
from conformance.adapters.mnn_sgd import Descending
from conformance.adapters.narrow_indices import (
    check_int64_only_indexes,
    narrowed,
    with_wide_indices,
)
from conformance.adapters.support import known_file, needs
from conformance.dtypes import NUMPY, Array, name_of
from conformance.errors import Unsupported, unknown
from conformance.ops import OPS as DECLARED
from conformance.ops.operator import flat
from conformance.program import Node, Program, Var, between

_FULL, _CONTENT = 0, 1
_LAZY_MODES = ("mixed", "full", "content")
_DTYPES = ("float32", "int32", "bool", "int64")


class Mnn(Adapter):
    name = "mnn"
    ops = OPS
    options: Mapping[str, Any] = {"lazy_mode": "mixed"}
    float32_attributes = True

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        mode = self.options["lazy_mode"]
        if mode not in _LAZY_MODES:
            raise unknown("lazy_mode", str(mode), _LAZY_MODES)
        self.known = known_file("mnn-content" if mode == "content" else "mnn")
        self._depth = 0
        expr.set_thread_number(1)
        # The content mode lowers an operator as it joins the graph, so it has to stay lazy.
        self._always_lazy = mode == "content"
        expr.lazy_eval(self._always_lazy)
        expr.set_lazy_mode(_CONTENT if mode == "content" else _FULL)
        if mode == "mixed":
            self.ops = {**OPS, "take": partial(take, gather=self._lowered_gather)}

    def versions(self) -> Mapping[str, str]:
        return {"MNN": MNN.version()}

    def to_native(self, array: Array) -> Any:
        array = np.array(array, np.int32) if array.dtype == bool else narrowed(array)
        # It would take the bytes of any other dtype for one of these.
        needs(array.dtype in (np.float32, np.int32), name_of(array))
        dtype = expr.float if array.dtype == np.float32 else expr.int
        return expr.const(np.array(array, order="C"), list(array.shape), expr.NCHW, dtype)

    def to_numpy(self, tensor: Any) -> Array:
        if tensor.shape is None:
            raise RuntimeError("MNN cannot work out the shape of the result")
        try:
            return np.array(tensor.read())  # the view dies with the variable
        except SystemError as error:
            raise RuntimeError(f"MNN cannot compute the result: {error.__cause__}") from None

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """MNN keeps a graph only while it is lazy. At other times, loops would pile theirs up."""
        self._depth += 1
        expr.lazy_eval(True)
        try:
            yield
        finally:
            self._depth -= 1
            expr.lazy_eval(self._always_lazy or self._depth > 0)

    def _lowered_gather(self, x: Any, indices: Any) -> Any:
        """Gather has a gradient only once it is lowered, as the content mode does.

        Lowering any more is not safe: the full mode gets the gradient of a lowered transpose wrong.
        """
        if not self._depth:
            return expr.gather(x, indices)
        for operand in (x, indices):
            self.to_numpy(operand)  # the content mode cannot compute what it did not lower
        expr.set_lazy_mode(_CONTENT)
        try:
            return expr.gather(x, indices)
        finally:
            expr.set_lazy_mode(_FULL)

    def _watched(self, x: Any, name: str) -> Any:
        """A variable of its own, so that other uses of x are not followed."""
        if self._depth > 1:
            x = expr.multiply(x, expr.const([1.0], []))  # an outer gradient must pass through
        else:
            x = self.to_native(self.to_numpy(x))
            x.fix_as_trainable()
        x.name = name
        return x

    def vjp(self, fn: Callable[..., Any], *primals: Any) -> tuple[Any, Pullback]:
        with self._recording():
            xs = [self._watched(x, f"x{self._depth}.{n}") for n, x in enumerate(primals)]
            y = fn(*xs)

        def pullback(cotangent: Any) -> list[Any]:
            with self._recording():
                reached, gradients = MNN.optim.Grad().grad([y], [cotangent], xs)
            needs(reached, "gradient: MNN's reached none of the inputs")
            found = {x.name: g for x, g in zip(reached, gradients, strict=True)}
            return [found.get(x.name) for x in xs]

        return y, pullback

    def _interpreter(self) -> Descending:
        return Descending(self, self._sgd_step)

    def _sgd_step(self, loss_of: Callable[[Any], Any], weights: Any, rate: float) -> Any:
        if self._depth:  # it updates in place, so no outer gradient could pass through
            return None
        with self._recording():
            model = MNN.nn.Module()
            model.weights = self._watched(weights, "weights")
            if not MNN.optim.SGD(model, rate, 0.0, 0.0).step(loss_of(model.weights)):
                raise RuntimeError("SGD.step returned False")
        return self.to_native(self.to_numpy(model.weights))

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        for node in program.walk():
            for x in (*node.inputs, *node.outputs):
                needs(x.dtype in _DTYPES, x.dtype)
            needs(all(0 not in y.shape for y in node.outputs), "empty results: it cannot read them")
        check_int64_only_indexes(program)
        self._check_gradients(program.nodes)
        results = with_wide_indices(program, super().run(program, inputs))
        return {
            name: y != 0 if program.outputs[name].dtype == "bool" else y
            for name, y in results.items()
        }

    def _check_gradients(self, scope: Sequence[Node]) -> None:
        """MNN leaves out, without a word, each path through an operator that has no gradient.

        What the other paths add up to would look like an answer, so each operator is asked first.
        """
        for node in scope:
            if node.op == "scan":
                self._check_gradients(node.attrs["body"].nodes)
            elif node.op == "grad":
                path = between(scope, node.inputs[2:], node.inputs[0])
                self._check_path(path, set(node.inputs[2:]), node.inputs[:1])

    def _check_path(self, path: Sequence[Node], moving: set[Var], ends: Iterable[Var]) -> None:
        used = {x for node in path for x in node.inputs}.union(ends)
        for node in path:
            if node.op == "scan":
                body = node.attrs["body"]
                self._check_path(body.nodes, set(body.inputs.values()), body.outputs.values())
                stacked = not used.isdisjoint(node.outputs[node.attrs["carries"] :])
                needs(self._always_lazy or not stacked, "gradient for stack, which `record` uses")
            elif node.op in DECLARED:
                watched = [x in moving and x.dtype == "float32" for x in node.inputs]
                if DECLARED[node.op].derivative is flat or not any(watched):
                    continue
                if node.outputs[0].dtype == "float32" and not self._has_gradient(node, watched):
                    raise Unsupported(
                        f"no gradient for {node.op}; MNN would silently leave that path out"
                    )
            moving.update(node.outputs)

    def _has_gradient(self, node: Node, watched: Sequence[bool]) -> bool:
        with self._recording():
            xs = [self.to_native(np.zeros(x.shape, NUMPY[x.dtype])) for x in node.inputs]
            xs = [self._watched(x, str(n)) if watched[n] else x for n, x in enumerate(xs)]
            y = self.ops[node.op](*xs, **node.attrs)
            y = y[0] if DECLARED[node.op].several_results else y
            cotangent = self.to_native(np.ones(node.outputs[0].shape, np.float32))
            wanted = [x for x, is_watched in zip(xs, watched, strict=True) if is_watched]
            return len(MNN.optim.Grad().grad([y], [cotangent], wanted)[0]) == len(wanted)
