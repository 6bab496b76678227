"""A program as plain Python that calls an adapter's table, as the interpreter would."""

import base64
import keyword
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from conformance.dtypes import Array, name_of
from conformance.ops import OPS
from conformance.program import Node, Program, Var, between, constant_array
from conformance.suites.writer import number_texts

# What the functions that are written here refer to.
RESERVED = frozenset(
    {"adapter", "ops", "program", "array", "unpacked", "grad", "unrolled", "np", "inf", "nan"}
)

_MOST_SPELT_OUT = 400
_WIDTH = 100


def literal(value: Any) -> str:
    """Python source for plain data, arrays included."""
    if isinstance(value, np.ndarray):
        shape, dtype = value.shape, name_of(value)
        texts = [text.title() if dtype == "bool" else text for text in _spelt_out(value)]
        data = f"[{', '.join(texts)}]" if texts or not value.size else literal(value.tobytes())
        return f"array({data}, {shape}, {dtype!r})"
    if isinstance(value, bytes):
        packed = base64.b64encode(zlib.compress(value, 9)).decode()
        rows = [repr(packed[n : n + 88]) for n in range(0, len(packed), 88)]
        return f"unpacked( {' '.join(rows)})"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key!r}: {literal(x)}' for key, x in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    return repr(value)


def _spelt_out(array: Array) -> list[str]:
    """One number if all are alike, and none if there are too many to read."""
    first = array.ravel()[:1]
    if array.tobytes() == first.tobytes() * array.size:
        return number_texts(first)
    return number_texts(array) if array.size <= _MOST_SPELT_OUT else []


def assignment(start: str, value: Any) -> str:
    """A statement, broken inside its brackets into lines that fit a page."""
    lines = [start]
    # Each piece is whole strings and what else comes before the next space.
    for piece in re.findall(
        r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^ '"])+ ?""", literal(value)
    ):
        if len(lines[-1]) + len(piece) > _WIDTH and lines[-1] != start:
            lines.append("    ")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


class Listing:
    """The function `program`, from the variable inputs to a list of the outputs."""

    def __init__(self, program: Program, inputs: Mapping[str, Array], *, has_scan: bool) -> None:
        self._has_scan = has_scan
        self._names: dict[Var, str] = {}
        self._lists: set[Var] = set()  # what unrolled loops record
        self._taken = {*RESERVED, "carry_", "rows_", "n_"}
        self._numbers = count(1)
        self.ops: set[str] = set()
        self.methods = {"to_native", "to_numpy", "versions"}
        used = {x for node in program.nodes for x in node.inputs}.union(program.outputs.values())
        given = {name: x for name, x in program.inputs.items() if x in used}
        for name, x in (*given.items(), *program.outputs.items()):
            self._name(x, name)
        self.arguments = {
            self._name(x): inputs[name]
            for name, x in given.items()
            if name not in program.constants
        }
        body = [
            f"{self._name(x)} = adapter.to_native({literal(inputs[name])})"
            for name, x in given.items()
            if name in program.constants
        ]
        body += self._block(program.nodes, program.nodes)
        body.append(f"return [{self._all(program.outputs.values())}]")
        self.source = "\n".join(_function("program", ", ".join(self.arguments), body))

    def _name(self, x: Var, wanted: str = "") -> str:
        if x not in self._names:
            self._names[x] = self._fresh(wanted)
        return self._names[x]

    def _fresh(self, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
        while not name.isidentifier() or keyword.iskeyword(name) or name in self._taken:
            name = f"{wanted if wanted in ('forward', 'step') else 'v'}{next(self._numbers)}"
        self._taken.add(name)
        return name

    def _all(self, xs: Any) -> str:
        return ", ".join(map(self._name, xs))

    def _call(self, op: str, operands: Sequence[str], attrs: Mapping[str, Any]) -> str:
        self.ops.add(op)
        keywords = [f"{key}={literal(value)}" for key, value in attrs.items()]
        return f"ops[{op!r}]({', '.join([*operands, *keywords])})"

    def _whole(self, x: Var) -> str:
        name = self._name(x)
        return self._call("stack", [f"*{name}"], {"axis": 0}) if x in self._lists else name

    def _block(self, nodes: Sequence[Node], scope: Sequence[Node]) -> Iterator[str]:
        for node in nodes:
            if node.op == "scan":
                yield from self._loop(node)
                continue
            several = node.op == "grad" or (node.op in OPS and OPS[node.op].several_results)
            results = f"[{self._all(node.outputs)}]" if several else self._name(node.outputs[0])
            if node.op == "constant":
                yield f"{results} = adapter.to_native({literal(constant_array(node))})"
            elif node.op == "grad":
                yield from self._grad(node, scope, results)
            else:
                operands = list(map(self._whole, node.inputs))
                yield f"{results} = {self._call(node.op, operands, node.attrs)}"

    def _grad(self, node: Node, scope: Sequence[Node], results: str) -> Iterator[str]:
        y, cotangent, *xs = node.inputs
        self.methods.add("vjp")
        path = between(scope, xs, y)
        zeros = [f"adapter.to_native(array([0], {x.shape}, {x.dtype!r}))" for x in xs]
        if not path and y not in xs:
            yield f"{results} = [{', '.join(zeros)}]"
            return
        primals = ", ".join(map(self._whole, xs))
        lists, self._lists = self._lists, self._lists - set(xs)
        forward = self._fresh("forward")
        body = [*self._block(path, scope), f"return {self._whole(y)}"]
        self._lists = lists
        yield from _function(forward, self._all(xs), body)
        specs = [(x.shape, x.dtype) for x in xs]
        arguments = f"{forward}, [{primals}], {self._whole(cotangent)}, {specs}"
        yield f"{results} = grad(adapter, {arguments})"

    def _loop(self, node: Node) -> Iterator[str]:
        body, length, carries = node.attrs["body"], node.attrs["length"], node.attrs["carries"]
        fixed, reverse = carries + node.attrs["stacked"], node.attrs["reverse"]
        inner, outs = list(body.inputs.values()), list(body.outputs.values())
        pairs = zip(inner[fixed:], node.inputs[fixed:], strict=True)
        lines = [f"[{self._all(inner[:fixed])}] = [*carry_, *rows_]"] * bool(fixed)
        lines += [f"{self._name(own)} = {self._whole(x)}" for own, x in pairs]
        lines += self._block(body.nodes, body.nodes)
        kept, recorded = (
            _tuple(map(self._whole, part)) for part in (outs[:carries], outs[carries:])
        )
        step = self._fresh("step")
        yield from _function(step, "carry_, rows_", [*lines, f"return {kept}, {recorded}"])
        carry = _tuple(map(self._whole, node.inputs[:carries]))
        stacks = node.inputs[carries:fixed]
        results = f"[{self._all(node.outputs[:carries])}], [{self._all(node.outputs[carries:])}]"
        if self._has_scan:
            self.methods.add("scan")
            whole = _tuple(map(self._name, stacks))
            yield f"{results} = adapter.scan({step}, {carry}, {whole}, {length}, {reverse})"
            return
        index = "adapter.to_native(np.array(n_, np.int64))"
        rows = _tuple(
            f"{self._name(x)}[n_]"
            if x in self._lists
            else self._call("take", [self._name(x), index], {"axis": 0})
            for x in stacks
        )
        self._lists.update(node.outputs[carries:])
        yield f"{results} = unrolled({step}, {carry}, lambda n_: {rows}, {length}, {reverse})"


def _tuple(items: Any) -> str:
    return f"({''.join(f'{item}, ' for item in items).rstrip()})"


def _function(name: str, parameters: str, body: Sequence[str]) -> list[str]:
    return [f"def {name}({parameters}):", *(f"    {line}" for line in body)]
