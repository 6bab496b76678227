"""From ONNX nodes and the values of their inputs to the text and inputs of a case."""

import keyword
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import onnx

from conformance.dtypes import FORMATS, ORDINARY, Array, name_of
from conformance.errors import BadInput
from conformance.language.attributes import NAMED_NUMBERS
from conformance.ops import OPS
from conformance.ops.tracing import Tensor, xp
from conformance.program import Node, OnnxSource, Var, constant_array
from conformance.suites.case import Contents
from conformance.suites.onnx_nodes.graphs import Reader, supported
from conformance.suites.onnx_nodes.rules import NotImported, Tracing, expressible

_NAME_LENGTH = 60


class Translation(NamedTuple):
    contents: Contents
    inputs: dict[str, str]  # ONNX's name for each input that is not a constant
    outputs: dict[str, str]

    def source(self, model: bytes) -> OnnxSource:
        return OnnxSource(model, self.inputs, self.outputs)


def translate(
    reader: Reader,
    nodes: Sequence[onnx.NodeProto],
    values: Mapping[str, Any],
    outputs: Sequence[str],
    constants: Collection[str] = (),
) -> Translation:
    """Raises NotImported. Shapes, axes and branches are fixed at what the values make them."""
    arrays = {name: supported(value) for name, value in values.items()}
    given = {name: Tensor(array.shape, name_of(array)) for name, array in arrays.items()}
    scope = dict(given)
    tracing = Tracing({given[name]: array for name, array in arrays.items()})
    with tracing:
        reader.trace(nodes, scope)
        expressible(all(scope.get(name) is not None for name in outputs), "one of the outputs")
        computed = {y for node in tracing.nodes if node.op != "constant" for y in node.outputs}
        results = {}
        for name in outputs:
            y = scope[name]
            expressible(y in computed or y.dtype in ORDINARY, f"a copy of {y.dtype}")
            results[name] = y if y in computed else xp.copy(y)
            computed.discard(y)
    script = _Script()
    ours = {
        name: script.input(name, given[name], arrays[name], name in constants) for name in given
    }
    named = {script.name(name, y): name for name, y in results.items()}
    text = script.text(_folded(tracing, results.values()))
    contents = Contents(text, script.inputs, frozenset(script.constants))
    try:
        contents.program  # noqa: B018 (it checks the attributes and the limits)
    except BadInput as error:
        raise NotImported(str(error)) from None
    return Translation(
        contents, {ours[name]: name for name in given if name not in constants}, named
    )


def _folded(tracing: Tracing, results: Collection[Var]) -> list[Node]:
    """The nodes that are needed, with sums on shapes and positions replaced by their answers."""
    fixed: set[Var] = set()
    for node in tracing.nodes:
        if fixed.issuperset(node.inputs) and all(x.dtype not in FORMATS for x in node.inputs):
            fixed.update(y for y in node.outputs if y.dtype not in FORMATS)
    needed, kept = set(results), []
    for node in reversed(tracing.nodes):
        if needed.isdisjoint(node.outputs):
            continue
        y, *others = node.outputs
        if node.inputs and y in fixed and y not in results and not others:
            attrs = {"value": tracing.value(y), "shape": y.shape, "dtype": y.dtype}
            kept.append(Node("constant", (), attrs, (y,)))
        else:
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]


class _Script:
    def __init__(self) -> None:
        self.inputs: dict[str, Array] = {}
        self.constants: set[str] = set()
        self._names: dict[Var, str] = {}
        self._taken = {*keyword.kwlist, *NAMED_NUMBERS}
        self._tables: dict[Var, Node] = {}
        self._steps = count(1)

    def name(self, wish: str, value: Var) -> str:
        stem = re.sub("[^A-Za-z0-9]+", "_", wish).strip("_")
        if len(stem) > _NAME_LENGTH:  # the end says most; it starts at a whole word
            stem = stem[-_NAME_LENGTH:].split("_", 1)[-1]
        name = stem = stem if stem[:1].isalpha() else f"t{stem}"
        number = 1
        while name in self._taken:
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name)
        self._names[value] = name
        return name

    def input(self, wish: str, value: Var, array: Array, constant: bool) -> str:
        name = self.name(wish, value)
        self.inputs[name] = array
        if constant:
            self.constants.add(name)
        return name

    def text(self, nodes: Iterable[Node]) -> str:
        lines = []
        for node in nodes:
            if node.op == "constant":
                self._tables[node.outputs[0]] = node
                continue
            op = OPS[node.op]
            arguments = [self._operand(node, position) for position in range(len(node.inputs))]
            arguments += [
                f"{k}={_written(v)}" for k, v in node.attrs.items() if v != op.defaults[k]
            ]
            results = [self._names.setdefault(y, f"_{next(self._steps)}") for y in node.outputs]
            lines.append(f"{', '.join(results)} = {node.op}({', '.join(arguments)})\n")
        return "".join(lines)

    def _operand(self, node: Node, position: int) -> str:
        x = node.inputs[position]
        if x in self._names:
            return self._names[x]
        op, table = OPS[node.op], self._tables[x]
        shares = [op.operand_name(n) not in op.operand_dtypes for n in range(len(node.inputs))]
        # A number takes its dtype from another operand.
        typed = any(s and v not in self._tables for s, v in zip(shares, node.inputs, strict=True))
        if typed and shares[position] and not x.shape and x.dtype != "bool":
            value = table.attrs["value"]
            return repr(value if isinstance(value, int | float) else constant_array(table).item())
        return self.input("table", x, constant_array(table), constant=True)


def _written(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_written, value))}]"
    return f'"{value}"' if isinstance(value, str) and value.isidentifier() else repr(value)
