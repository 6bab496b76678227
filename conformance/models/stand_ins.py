"""Results for a node that we have no operator for, so that the nodes after it can be judged."""

import warnings
from typing import Any

import numpy as np
import onnx

from conformance import limits
from conformance.dtypes import Array
from conformance.errors import BadInput
from conformance.models.feeding import seeded
from conformance.models.network import Network, Piece, Values, describe
from conformance.suites.onnx_nodes.rules import dtype_named


def inferred(
    network: Network, piece: Piece, values: Values
) -> tuple[dict[str, onnx.TypeProto], BadInput | None]:
    """The types of its outputs where ONNX can tell, and why it does not fit its inputs."""
    try:
        graph = onnx.shape_inference.infer_shapes(
            network.cut(piece, values, {}), check_type=True, strict_mode=True
        ).graph
    except Exception as error:  # its errors share no base class
        node = describe(piece.nodes[0], network.nodes[piece.nodes[0]])
        shapes = ", ".join(
            f"{x} {list(np.shape(values[x]))}"
            for x in network.feeds(piece)
            if isinstance(values[x], np.ndarray)
        )
        return {}, BadInput(
            f"{node} does not fit its inputs ({shapes}): {' '.join(str(error).split())[:300]}; "
            "if the model is valid, give it other inputs with --dim or --inputs"
        )
    return {
        y.name: y.type for y in (*graph.output, *graph.value_info) if y.type.WhichOneof("value")
    }, None


def evaluated(network: Network, piece: Piece, values: Values) -> dict[str, Any]:
    """From ONNX's own evaluator; nothing if that cannot run the node."""
    from onnx.reference import ReferenceEvaluator

    feeds = {name: values[name] for name in network.feeds(piece)}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = ReferenceEvaluator(network.cut(piece, values, {})).run(None, feeds)
    except Exception:  # it raises whatever NumPy does
        return {}
    arrays = (np.asarray(y) if isinstance(y, np.generic) else y for y in results)
    return dict(zip(piece.outputs, arrays, strict=True))


def invented(
    network: Network, piece: Piece, types: dict[str, onnx.TypeProto], random: np.random.Generator
) -> dict[str, Array]:
    """Seeded numbers, for the outputs whose shape the model states."""
    graph, found = network.model.graph, {}
    stated = {**{x.name: x.type for x in (*graph.value_info, *graph.output)}, **types}
    for name in stated.keys() & set(piece.outputs):
        tensor = stated[name].tensor_type
        if tensor.HasField("shape") and all(d.HasField("dim_value") for d in tensor.shape.dim):
            shape = tuple(d.dim_value for d in tensor.shape.dim)
            try:
                limits.check_shape(shape)
                found[name] = shape, dtype_named(tensor.elem_type)
            except BadInput:
                continue
    return {name: seeded(*found[name], random) for name in piece.outputs if name in found}
