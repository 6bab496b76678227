"""Writing a program as an ONNX model, for every runtime that reads one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import onnx

from conformance.dtypes import NUMPY, Array, name_of
from conformance.errors import Unsupported
from conformance.program import DYNAMIC, Node, Program, Shape, Var, constant_array

ELEMENT_TYPES = {name: onnx.helper.np_dtype_to_tensor_dtype(dtype) for name, dtype in NUMPY.items()}

# An ONNX operator's name, or a function called as f(graph, *operands, **attributes).
Table = Mapping[str, "str | Callable[..., Any]"]


class Value(str):
    """The name of a value in the graph, with the type that the program gives it."""

    shape: Shape
    dtype: str

    @classmethod
    def of(cls, name: str, like: Var) -> Value:
        value = cls(name)
        value.shape, value.dtype = like.shape, like.dtype
        return value

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Graph:
    """`graph.Add(a, b)` adds a node and gives its output. Arrays and lists become constants."""

    def __init__(
        self, proto: onnx.GraphProto, table: Table, opset: int, numbers: Iterator[int]
    ) -> None:
        self.proto, self.opset = proto, opset
        self.values: dict[str, Value] = {}  # those that stand for a value of the program
        self._table, self._numbers = table, numbers

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        return partial(self._node, op_type)

    def _name(self) -> str:
        return f"v{next(self._numbers)}"

    def _node(
        self, op_type: str, *inputs: Any, outputs: int | Sequence[str] = 0, **attrs: Any
    ) -> Any:
        names = [self._name() for _ in range(outputs or 1)] if isinstance(outputs, int) else outputs
        given = [x if isinstance(x, str) else "" if x is None else self.constant(x) for x in inputs]
        while given and not given[-1]:
            given.pop()
        node = self.proto.node.add(op_type=op_type, input=given, output=names)
        node.attribute.extend(
            onnx.helper.make_attribute(k, v) for k, v in attrs.items() if v is not None
        )
        return names if outputs else names[0]

    def constant(self, values: Any, name: str = "") -> str:
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int64)
        name = name or self._name()
        self.proto.initializer.add(
            name=name,
            dims=array.shape,
            data_type=ELEMENT_TYPES[name_of(array)],
            raw_data=array.tobytes() or None,  # OpenVINO reads empty data as a scalar
        )
        return name

    def splice(self, other: onnx.GraphProto, inputs: Mapping[str, str]) -> Mapping[str, str]:
        """Adds a graph that has no subgraphs, and gives the new name of each of its values."""
        names = defaultdict(self._name, {"": "", **inputs})
        for constant in other.initializer:
            self.proto.initializer.append(constant)
            self.proto.initializer[-1].name = names[constant.name]
        for node in other.node:
            self.proto.node.add(
                op_type=node.op_type,
                domain=node.domain,
                attribute=node.attribute,
                input=[names[x] for x in node.input],
                output=[names[y] for y in node.output],
            )
        for info in (*other.value_info, *other.output):  # some kernels read their result's shape
            self.proto.value_info.add(name=names[info.name], type=info.type)
        return dict(names)

    def _typed(self, names: Sequence[str], likes: Iterable[Var]) -> dict[Var, Value]:
        found = {x: Value.of(name, x) for name, x in zip(names, likes, strict=True)}
        self.values.update((value, value) for value in found.values())
        return found

    def emit(self, program: Program, inputs: Sequence[str]) -> list[str]:
        """Adds the program's nodes, and gives the names of its outputs."""
        values = self._typed(inputs, program.inputs.values())
        for node in program.nodes:
            names = self._lowered(node, [values[x] for x in node.inputs])
            values.update(self._typed([names] if isinstance(names, str) else names, node.outputs))
        return [values[y] for y in program.outputs.values()]

    def _lowered(self, node: Node, operands: list[Value]) -> Any:
        if node.op == "constant":
            return self.constant(constant_array(node))
        if node.op == "scan":
            return self._loop(node, operands)
        if node.op not in self._table:
            raise Unsupported(f"no {node.op}")
        entry = self._table[node.op]
        if isinstance(entry, str):
            return self._node(entry, *operands, **node.attrs)
        return entry(self, *operands, **node.attrs)

    def _loop(self, node: Node, operands: list[Value]) -> list[str]:
        step: Program = node.attrs["body"]
        length, carries, reverse = (
            node.attrs["length"],
            node.attrs["carries"],
            node.attrs["reverse"],
        )
        fixed = carries + node.attrs["stacked"]
        body = Graph(onnx.GraphProto(name=self._name()), self._table, self.opset, self._numbers)
        types = [Var((), "int64"), Var((), "bool"), *list(step.inputs.values())[:carries]]
        index, going, *carried = (declare(body.proto.input, self._name(), x) for x in types)
        index = body.Sub(length - 1, index) if reverse else index
        slices = [body.Gather(x, index) for x in operands[carries:fixed]]
        results = body.emit(step, [*carried, *slices, *operands[fixed:]])
        for name, y in zip([going, *results], [types[1], *step.outputs.values()], strict=True):
            declare(body.proto.output, body.Identity(name), y)
        found = self.Loop(
            length, np.array(True), *operands[:carries], body=body.proto, outputs=len(results)
        )
        stacks = [
            self.Slice(y, [-1], [-length - 1], [0], [-1]) if reverse else y for y in found[carries:]
        ]
        return [*found[:carries], *stacks]


def declare(infos: Any, name: str, like: Var | Value) -> str:
    tensor = infos.add(name=name).type.tensor_type
    tensor.elem_type = ELEMENT_TYPES[like.dtype]
    tensor.shape.SetInParent()
    for length in like.shape:
        tensor.shape.dim.add(dim_value=None if length == DYNAMIC else length)
    return name


def input_name(name: str) -> str:
    """Apart from the outputs, since a program may assign to an input's name."""
    return f"in.{name}"


def output_name(name: str) -> str:
    return f"out.{name}"


def empty_model(opset: int) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.opset_import.add(domain="", version=opset)
    model.ir_version = onnx.helper.find_min_ir_version_for(list(model.opset_import))
    model.graph.name = "case"
    return model


def to_model(
    program: Program, constants: Mapping[str, Array], table: Table, opset: int
) -> onnx.ModelProto:
    """Its outputs are the program's, in order. Inputs that nothing uses are left out."""
    model = empty_model(opset)
    graph = Graph(model.graph, table, opset, count())
    used = {x for node in program.nodes for x in node.inputs}.union(program.outputs.values())
    for name, x in program.inputs.items():
        if x in used and name in constants:
            graph.constant(constants[name], input_name(name))
        elif x in used:
            declare(model.graph.input, input_name(name), x)
    results = graph.emit(program, [input_name(name) for name in program.inputs])
    for result, (name, y) in zip(results, program.outputs.items(), strict=True):
        graph.Identity(result, outputs=[declare(model.graph.output, output_name(name), y)])
    return model
