"""Writing a program as a LiteRT flatbuffer, with no converter in between."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from conformance.adapters.support import needs
from conformance.dtypes import Array, name_of
from conformance.errors import Unsupported
from conformance.program import DYNAMIC, Node, Program, Shape, Var, constant_array

# A builtin operator's name, or a function called as f(graph, *operands, **attributes).
Table = Mapping[str, "str | Callable[..., Any]"]

# The schema's table of options, for each operator that is given any.
_OPTIONS = {
    "ARG_MAX": "ArgMax",
    "ARG_MIN": "ArgMin",
    "AVERAGE_POOL_2D": "Pool2D",
    "CONCATENATION": "Concatenation",
    "CONV_2D": "Conv2D",
    "CONV_3D": "Conv3D",
    "CUMSUM": "Cumsum",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "DEPTH_TO_SPACE": "DepthToSpace",
    "FULLY_CONNECTED": "FullyConnected",
    "GATHER": "Gather",
    "GELU": "Gelu",
    "LEAKY_RELU": "LeakyRelu",
    "LOCAL_RESPONSE_NORMALIZATION": "LocalResponseNormalization",
    "MAX_POOL_2D": "Pool2D",
    "MEAN": "Reducer",
    "MIRROR_PAD": "MirrorPad",
    "ONE_HOT": "OneHot",
    "PACK": "Pack",
    "REDUCE_ALL": "Reducer",
    "REDUCE_ANY": "Reducer",
    "REDUCE_MAX": "Reducer",
    "REDUCE_MIN": "Reducer",
    "REDUCE_PROD": "Reducer",
    "RESIZE_BILINEAR": "ResizeBilinear",
    "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighbor",
    "SOFTMAX": "Softmax",
    "SPACE_TO_DEPTH": "SpaceToDepth",
    "SPLIT_V": "SplitV",
    "SQUEEZE": "Squeeze",
    "SUM": "Reducer",
    "TRANSPOSE_CONV": "TransposeConv",
    "WHILE": "While",
}
# These kernels read such integers as quantised reals, whose scale would here be 0.
_QUANTISED = {
    **dict.fromkeys(["ABS", "ADD", "MUL", "SQUARED_DIFFERENCE"], ("int8", "uint8")),
    **dict.fromkeys(["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL"], ("int8", "uint8")),
    **dict.fromkeys(["GREATER", "GREATER_EQUAL"], ("int8", "uint8")),
    **dict.fromkeys(["DIV", "SUB", "SUM"], ("int8", "uint8", "int16")),
}
# An operator's versions share one kernel, so the first that is registered does for all.
_FIRST_VERSIONS = {"BROADCAST_TO": 2}
_SCHEMA_VERSION = 3
_ABSENT = -1  # an optional input


class Value(Var):
    """A tensor of a subgraph."""

    __slots__ = ("index",)
    index: int


class _Buffer(schema.BufferT):  # type: ignore[misc]
    def Pack(self, builder: Any) -> Any:  # noqa: N802
        builder.Prep(16, len(self.data))  # the schema asks for this, but its Python code does not
        return super().Pack(builder)


def _filled(table: Any, **fields: Any) -> Any:
    vars(table).update(fields)
    return table


class Graph:
    """`graph.ADD(a, b)` adds an operator and gives its output. Arrays and lists become constants.

    The output has the type of the program's node, `graph.results`, unless `like` gives another.
    """

    def __init__(self, model: Any, table: Table) -> None:
        self._model, self._table = model, table
        self.results: Sequence[Var] = ()
        self.number = len(model.subgraphs)
        self._subgraph = _filled(schema.SubGraphT(), tensors=[], operators=[], inputs=[])
        model.subgraphs.append(self._subgraph)

    def __getattr__(self, builtin: str) -> Callable[..., Any]:
        return partial(self._operator, builtin)

    def _tensor(self, like: Var, buffer: int = 0) -> Value:
        kind = like.dtype.upper()
        needs(hasattr(schema.TensorType, kind), f"{like.dtype} in this version")
        value = Value(like.shape, like.dtype)
        value.index = len(self._subgraph.tensors)
        shape = [1 if length == DYNAMIC else length for length in like.shape]
        self._subgraph.tensors.append(
            _filled(
                schema.TensorT(),
                shape=shape,
                shapeSignature=list(like.shape) if DYNAMIC in like.shape else None,
                type=getattr(schema.TensorType, kind),
                buffer=buffer,
            )
        )
        return value

    def input(self, like: Var) -> Value:
        value = self._tensor(like)
        self._subgraph.inputs.append(value.index)
        return value

    def constant(self, values: Any) -> Value:
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int32)
        data = np.frombuffer(array.tobytes(), np.uint8)
        self._model.buffers.append(_filled(_Buffer(), data=data))
        return self._tensor(Var(array.shape, name_of(array)), len(self._model.buffers) - 1)

    def finish(self, outputs: Sequence[Value]) -> None:
        self._subgraph.outputs = [y.index for y in outputs]

    def _code(self, builtin: str) -> int:
        code, known = getattr(schema.BuiltinOperator, builtin), self._model.operatorCodes
        codes = [entry.builtinCode for entry in known]
        if code not in codes:
            old = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
            entry = _filled(schema.OperatorCodeT(), builtinCode=code, deprecatedBuiltinCode=old)
            known.append(_filled(entry, version=_FIRST_VERSIONS.get(builtin, 1)))
        return [*codes, code].index(code)

    def _operator(
        self, builtin: str, *inputs: Any, like: Var | Sequence[Var] | None = None, **options: Any
    ) -> Any:
        like = self.results[0] if like is None else like
        given = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        for dtype in {x.dtype for x in given if x}.intersection(_QUANTISED.get(builtin, ())):
            raise Unsupported(f"{builtin} would read {dtype} as quantised")
        outputs = [self._tensor(y) for y in ([like] if isinstance(like, Var) else like)]
        operator = _filled(
            schema.OperatorT(),
            opcodeIndex=self._code(builtin),
            inputs=[_ABSENT if x is None else x.index for x in given],
            outputs=[y.index for y in outputs],
        )
        if options:
            kind = f"{_OPTIONS[builtin]}Options"
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = _filled(getattr(schema, f"{kind}T")(), **options)
        self._subgraph.operators.append(operator)
        return outputs[0] if isinstance(like, Var) else outputs

    def reshape(self, x: Value, shape: Shape) -> Any:
        return self.RESHAPE(x, shape, like=Var(shape, x.dtype))

    def emit(self, program: Program, inputs: Mapping[Var, Value]) -> list[Value]:
        """Adds the program's nodes, and gives its outputs."""
        values = dict(inputs)
        for node in program.nodes:
            self.results = node.outputs
            found = self._lowered(node, [values[x] for x in node.inputs])
            found = [found] if isinstance(found, Value) else found
            values.update(zip(node.outputs, found, strict=True))
        return [values[y] for y in program.outputs.values()]

    def _lowered(self, node: Node, operands: list[Value]) -> Any:
        if node.op == "constant":
            return self.constant(constant_array(node))
        if node.op == "scan":
            return self._loop(node, operands)
        entry = self._table[node.op]
        if isinstance(entry, str):
            return self._operator(entry, *operands, **node.attrs)
        return entry(self, *operands, **node.attrs)

    def _loop(self, node: Node, operands: list[Value]) -> list[Value]:
        """A WHILE whose state is a counter, the stacks that it fills, and the loop's operands."""
        step, length, carries = node.attrs["body"], node.attrs["length"], node.attrs["carries"]
        fixed = carries + node.attrs["stacked"]
        blank = [self.constant(np.zeros(y.shape, y.dtype)) for y in node.outputs[carries:]]
        state = [self.constant(0), *blank, *operands]

        condition = Graph(self._model, self._table)
        counter, *_ = map(condition.input, state)
        condition.finish([condition.LESS(counter, length, like=Var((), "bool"))])

        body = Graph(self._model, self._table)
        counter, *rest = map(body.input, state)
        stacks, given = rest[: len(blank)], rest[len(blank) :]
        index = body.SUB(length - 1, counter, like=counter) if node.attrs["reverse"] else counter
        rows = [body.GATHER(x, index, like=Var(x.shape[1:], x.dtype)) for x in given[carries:fixed]]
        arguments = [*given[:carries], *rows, *given[fixed:]]
        results = body.emit(step, dict(zip(step.inputs.values(), arguments, strict=True)))
        body.finish(
            [
                body.ADD(counter, 1, like=counter),
                *map(partial(body._with_row, index), stacks, results[carries:]),
                # Copied, since two of them may be one tensor.
                *(body.reshape(y, y.shape) for y in results[:carries]),
                *given[carries:],
            ]
        )
        _, *ends = self.WHILE(
            *state, like=state, condSubgraphIndex=condition.number, bodySubgraphIndex=body.number
        )
        return [*ends[len(blank) :][:carries], *ends[: len(blank)]]

    def _with_row(self, index: Value, stack: Value, row: Value) -> Any:
        corner = Var((stack.ndim,), "int32")
        start = self.PACK(index, *[0] * row.ndim, like=corner, valuesCount=stack.ndim)
        return self.DYNAMIC_UPDATE_SLICE(
            stack, self.reshape(row, (1, *row.shape)), start, like=stack
        )


def to_flatbuffer(
    program: Program, constants: Mapping[str, Array], table: Table
) -> tuple[bytes, list[str]]:
    """The model, whose outputs are the program's, and the names of the inputs that it takes."""
    model = _filled(
        schema.ModelT(),
        version=_SCHEMA_VERSION,
        subgraphs=[],
        operatorCodes=[],
        buffers=[schema.BufferT()],  # the first is for tensors without data
    )
    graph = Graph(model, table)
    used = {x for node in program.nodes for x in node.inputs}.union(program.outputs.values())
    inputs = {name: x for name, x in program.inputs.items() if x in used}
    values = {
        x: graph.constant(constants[name]) if name in constants else graph.input(x)
        for name, x in inputs.items()
    }
    graph.finish(graph.emit(program, values))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output()), [name for name in inputs if name not in constants]
