"""ONNX Runtime's training build, whose own gradient graphs take the place of `grad` nodes."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnxruntime.capi import _pybind_state as native

from conformance.adapters.onnx_graph import Graph, Table, Value, declare, empty_model, to_model
from conformance.adapters.onnx_ops import opset_for
from conformance.adapters.onnxruntime import OnnxRuntime, declining
from conformance.adapters.support import known_file
from conformance.dtypes import FLOATS, NUMPY, Array
from conformance.errors import BadInput
from conformance.program import Program
from conformance.transforms.unroll import differentiates_a_loop, unroll

_GRADIENT_DOMAIN = "com.microsoft"
_FED = "fed."
_STOP = "stop_gradient"  # ONNX has no such operator, so this marks an Identity


class OnnxRuntimeTraining(OnnxRuntime):
    name = "onnxruntime-training"
    known = known_file("onnxruntime-training")
    own_gradients = True

    def __init__(self, **options: Any) -> None:
        if not hasattr(native, "GradientGraphBuilder"):
            raise BadInput(
                "this ONNX Runtime is not the training build, which needs an environment of its "
                "own; `conformance list targets` shows how to make one"
            )
        super().__init__(**options)

    def table(self, opset: int) -> Table:
        return {**super().table(opset), "stop_gradient": _stop_gradient, "dropout": _dropout}

    def model_for(self, program: Program, constants: Mapping[str, Array]) -> onnx.ModelProto:
        if differentiates_a_loop(program):  # `Loop` has no gradient
            program = unroll(program)
        table = {**self.ops, "grad": _grad}
        model = to_model(program, constants, table, opset_for(program, self.options["opset"]))
        model.opset_import.add(domain=_GRADIENT_DOMAIN, version=1)
        return model


def _stop_gradient(g: Graph, x: Value) -> Any:
    y = g.Identity(x)
    g.proto.node[-1].doc_string = _STOP
    return y


def _dropout(g: Graph, x: Value, *, rate: float) -> Any:
    """A gradient graph has its own copy of the node, which the seed makes draw the same mask."""
    seed = random.getrandbits(31)
    return g.Dropout(x, np.array(rate, np.float32), np.array(True), seed=seed, outputs=2)[0]


def _grad(g: Graph, y: Value, cotangent: Value, *xs: Value) -> list[str]:
    # The builder starts from graph inputs, so an x that is computed from another goes apart.
    apart = any(x in _computed_from(g, [other]) for x in xs for other in xs if other != x)
    found: dict[str, str] = {}
    for group in [[x] for x in xs] if apart else [xs]:
        found.update(_gradients(g, y, cotangent, group))
    return [found.get(x) or g.constant(np.zeros(x.shape, NUMPY[x.dtype])) for x in xs]


def _computed_from(g: Graph, xs: Sequence[str]) -> set[str]:
    """The values that a gradient could pass through."""
    reached = set(xs)
    for node in g.proto.node:
        if node.doc_string != _STOP and not reached.isdisjoint(node.input):
            reached.update(
                y for y in node.output if y not in g.values or g.values[y].dtype in FLOATS
            )
    return reached


def _gradients(g: Graph, y: Value, cotangent: Value, xs: Sequence[Value]) -> dict[str, str]:
    """Adds the gradient graph, and names the gradient of each x that y depends on."""
    active = _computed_from(g, xs)
    if y not in active:
        return {}
    if y in xs:
        return {y: g.Identity(cotangent)}
    forward = _path(g, y, xs, active)
    given = {x.name: x.name.removeprefix(_FED) for x in forward.graph.input}
    wanted = {name for name, x in given.items() if x in xs}
    with declining():
        builder = native.GradientGraphBuilder(forward.SerializeToString(), {str(y)}, wanted, "")
        builder.build()
    built = onnx.ModelProto.FromString(builder.get_model()).graph
    names = g.splice(built, {**given, f"{y}_grad": cotangent})
    return {given[name]: names[f"{name}_grad"] for name in wanted}


def _path(g: Graph, y: Value, xs: Sequence[Value], active: set[str]) -> onnx.ModelProto:
    """The model from xs to y. Other values that it needs are inputs too, or stay constants."""
    model = empty_model(g.opset)
    model.opset_import.add(domain=_GRADIENT_DOMAIN, version=1)
    constants = {x.name: x for x in g.proto.initializer if x.name not in xs}
    given = {name for name in g.values if name not in active and name not in constants}.union(xs)
    needed: set[str] = {y}
    nodes = []
    for node in reversed(g.proto.node):
        if needed.intersection(node.output) - given:
            nodes.append(node)
            needed.update(node.input)
    for name in sorted((needed & given).difference(*(node.output for node in nodes))):
        # Copied, since the builder fails where one node takes a graph input twice, as x * x does.
        fed = declare(model.graph.input, _FED + name, g.values[name])
        model.graph.node.add(op_type="Identity", input=[fed], output=[name])
    model.graph.node.extend(reversed(nodes))
    for position, node in enumerate(model.graph.node):
        node.name = f"node{position}"  # the builder names its values after these
        if node.op_type == "LayerNormalization" and len(node.output) == 1:  # its gradient's inputs
            node.output.extend([f"{node.name}.mean", f"{node.name}.scale"])
    model.graph.initializer.extend(constants[name] for name in sorted(needed & constants.keys()))
    declare(model.graph.output, y, y)
    return model
