"""A model as its computing nodes and weights, from which pieces can be cut."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from conformance.suites.onnx_nodes.graphs import Reader, array_of, domain_of, type_of
from conformance.suites.onnx_nodes.shapes import constant_value

Values = Mapping[str, Any]  # arrays, but for the odd sequence or map


class Piece(NamedTuple):
    nodes: tuple[int, ...]  # positions in the model
    outputs: tuple[str, ...]


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its branches or body take from around them."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {x.name for x in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in reads(inner)]
        names += [name for name in (*used, *(y.name for y in graph.output)) if name not in own]
    return list(dict.fromkeys(names))


def describe(position: int, node: onnx.NodeProto) -> str:
    return f"node {position} ({node.op_type} {node.name or ''.join(node.output[:1])!r})"


def _held(node: onnx.NodeProto) -> onnx.TensorProto | None:
    """The tensor of a Constant node."""
    if node.op_type != "Constant" or domain_of(node.domain) or len(node.attribute) != 1:
        return None
    attribute = node.attribute[0]
    if attribute.name.startswith(("value_int", "value_float")):
        value = constant_value(attribute.name, onnx.helper.get_attribute_value(attribute))
        return onnx.numpy_helper.from_array(value)
    return attribute.t if attribute.name == "value" else None


class Network:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.reader = model, Reader.of(model)
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self.nodes: dict[int, onnx.NodeProto] = {}
        for position, node in enumerate(model.graph.node):
            if (tensor := _held(node)) is not None:
                self.weights[node.output[0]] = tensor
            elif any(node.output):
                self.nodes[position] = node
        self.reads = {position: reads(node) for position, node in self.nodes.items()}
        self.gives = {n: tuple(filter(None, node.output)) for n, node in self.nodes.items()}
        self.inputs = {x.name: x for x in model.graph.input if x.name not in self.weights}
        made = {name for names in self.gives.values() for name in names}
        self.outputs = tuple(dict.fromkeys(y.name for y in model.graph.output if y.name in made))
        self.last_read = {name: n for n, names in self.reads.items() for name in names}

    def needs(self, piece: Piece) -> list[str]:
        """What the piece reads and does not compute, weights included."""
        made = {name for n in piece.nodes for name in self.gives[n]}
        return list(dict.fromkeys(x for n in piece.nodes for x in self.reads[n] if x not in made))

    def feeds(self, piece: Piece) -> list[str]:
        return [name for name in self.needs(piece) if name not in self.weights]

    def operands(self, piece: Piece, values: Values) -> dict[str, Any]:
        # Weights become arrays only for as long as they are needed.
        return {
            name: array_of(self.weights[name]) if name in self.weights else values[name]
            for name in self.needs(piece)
        }

    def upstream(self, nodes: Sequence[int], outputs: Iterable[str]) -> Piece:
        """Those of the nodes that the outputs depend on, and the outputs that they give."""
        needed, kept = set(outputs), []
        for position in reversed(nodes):
            if needed.intersection(self.gives[position]):
                kept.append(position)
                needed.update(self.reads[position])
        made = {name for n in kept for name in self.gives[n]}
        return Piece(tuple(kept[::-1]), tuple(name for name in outputs if name in made))

    def cut(
        self, piece: Piece, values: Values, types: Mapping[str, onnx.TypeProto]
    ) -> onnx.ModelProto:
        """The piece as a model of its own. `types` are those of its outputs, where known."""
        # Before version 4, weights had to be inputs too.
        model = onnx.ModelProto(ir_version=max(self.model.ir_version, 4))
        model.opset_import.extend(self.model.opset_import)
        model.functions.extend(self.model.functions)
        graph = model.graph
        graph.name = "piece"
        graph.node.extend(self.nodes[n] for n in piece.nodes)
        for name in self.needs(piece):
            if name in self.weights:
                graph.initializer.add().CopyFrom(self.weights[name])
                graph.initializer[-1].name = name
            elif name in self.inputs and len(piece.nodes) > 1:
                graph.input.append(
                    self.inputs[name]
                )  # what is fused may depend on what is symbolic
            else:
                graph.input.add(name=name, type=value_type(values[name]))
        for name in piece.outputs:
            graph.output.add(name=name, type=types.get(name))
        return model


def value_type(value: Any) -> onnx.TypeProto | None:
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return onnx.helper.make_sequence_type_proto(type_of(value[0].dtype, None))
    return type_of(value.dtype, value.shape) if isinstance(value, np.ndarray) else None
