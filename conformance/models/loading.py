"""Reading a model's file, and refusing one that is not valid."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from conformance.errors import BadInput
from conformance.models.network import Network, describe, reads, subgraphs
from conformance.suites.onnx_nodes.graphs import Reader, domain_of
from conformance.tomlfile import within


def load(path: Path) -> Network:
    with within(path):
        try:
            model = onnx.ModelProto.FromString(path.read_bytes())
        except OSError as error:
            raise BadInput(f"cannot be read: {error.strerror}") from None
        except (DecodeError, UnicodeError) as error:
            raise BadInput(f"is not an ONNX model: {error}") from None
        graph = model.graph
        if not (model.ir_version and model.opset_import and graph.node and graph.output):
            raise BadInput("is not an ONNX model: it needs versions, nodes and outputs")
        if not all(0 < opset.version < 2**31 for opset in model.opset_import):
            raise BadInput("is not an ONNX model: an opset's version is out of range")
        _check_text(model)
        if graph.sparse_initializer:
            raise BadInput("has sparse weights, which cannot be read")
        bodies = (node for function in model.functions for node in function.node)
        for tensor in (*graph.initializer, *_tensors(graph.node), *_tensors(bodies)):
            with within(f"tensor {tensor.name!r}"):
                _load_tensor(tensor, path.parent)
        _check_nodes(model)
        return Network(model)


def _check_text(message: Any) -> None:
    """protobuf hands over bytes for text that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE) and field.name != "doc_string":
            value = getattr(message, field.name)
            single = isinstance(value, str | bytes | Message)
            for item in [value] * message.HasField(field.name) if single else value:
                if isinstance(item, bytes):
                    raise BadInput(
                        f"is not an ONNX model: the {field.name} {item[:40]!r} is not text"
                    )
                if isinstance(item, Message):
                    _check_text(item)


def _tensors(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nodes:
        yield from (a.t for a in node.attribute if a.HasField("t"))
        for graph in subgraphs(node):
            yield from graph.initializer
            yield from _tensors(graph.node)


def _load_tensor(tensor: onnx.TensorProto, folder: Path) -> None:
    try:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.raw_data = _external({e.key: e.value for e in tensor.external_data}, folder)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
        onnx.numpy_helper.to_array(tensor)
    except BadInput:
        raise
    except (OSError, ValueError, TypeError, LookupError, OverflowError) as error:
        raise BadInput(f"its data cannot be read: {error}") from None


def _external(where: dict[str, str], folder: Path) -> bytes:
    name = where.get("location", "")
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise BadInput(f"its data is in {name!r}, which leads out of the model's folder")
    if not path.is_file():
        raise BadInput(f"its data is in {name!r}, which is not in the model's folder")
    size, offset = path.stat().st_size, int(where.get("offset", 0))
    length = int(where.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise BadInput(f"its data runs past the end of {name!r}")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _check_nodes(model: onnx.ModelProto) -> None:
    """Less than ONNX's checker asks, since that refuses a runtime's own operators."""
    graph, reader = model.graph, Reader.of(model)
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.ir_version, dict(reader.opsets)
    given = {x.name for x in (*graph.input, *graph.initializer)}
    for position, node in enumerate(graph.node):
        with within(describe(position, node)):
            for name in set(reads(node)) - given:
                raise BadInput(f"reads {name!r}, which nothing before it gives")
            for name in given.intersection(node.output):
                raise BadInput(f"gives {name!r}, which is already given")
            if domain_of(node.domain) not in reader.opsets:
                raise BadInput(f"the model imports no opset for its domain {node.domain!r}")
            given.update(filter(None, node.output))
            if reader.schema(node) and not any(subgraphs(node)):
                try:
                    onnx.checker.check_node(node, context)
                except onnx.checker.ValidationError as error:
                    raise BadInput(str(error).splitlines()[0]) from None
    for name in {y.name for y in graph.output} - given:
        raise BadInput(f"nothing gives the output {name!r}")
