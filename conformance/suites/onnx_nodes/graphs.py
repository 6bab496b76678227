"""Tracing ONNX nodes: by a rule, else by the function that ONNX or the model defines them with."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import onnx

from conformance.dtypes import NUMPY, Array, name_of
from conformance.ops.tracing import Tensor, xp
from conformance.suites.onnx_nodes import (  # noqa: F401 (they declare the rules)
    elementwise,
    indexing,
    layers,
    quantised,
    recurrent,
    reductions,
    windows,
)
from conformance.suites.onnx_nodes.rules import RULES, NotImported, Rule, expressible, number
from conformance.suites.onnx_nodes.shapes import literal

Scope = dict[str, Tensor]

_DEEPEST = 32  # functions and subgraphs within one another
# What a formula raises for operands that do not fit it, or for an attribute that it does not take.
_MISFITS = (ValueError, LookupError, ArithmeticError, TypeError, AssertionError)


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


def array_of(tensor: onnx.TensorProto) -> Array:
    array: Array = onnx.numpy_helper.to_array(tensor)
    return array


def supported(array: Any) -> Array:
    expressible(isinstance(array, np.ndarray), "a value that is not a tensor")
    if name_of(array) not in NUMPY:
        raise NotImported(f"no dtype for {'text' if array.dtype.kind in 'OSU' else array.dtype}")
    return np.asarray(array)


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return supported(array_of(value))
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    value = onnx.helper.get_attribute_value(attribute)
    return tuple(map(plain, value)) if isinstance(value, list) else plain(value)


@cache
def _schema(op_type: str, version: int, domain: str) -> Any:
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except onnx.defs.SchemaError:
        return None


@cache
def _defaults(schema: Any) -> dict[str, onnx.AttributeProto]:
    return {k: a.default_value for k, a in schema.attributes.items() if a.default_value.type}


@cache
def _parameters(rule: Rule) -> frozenset[str]:
    return frozenset(inspect.signature(rule).parameters)


@dataclass(frozen=True)
class Reader:
    """What a node needs from around it to have a meaning."""

    opsets: Mapping[str, int]
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
    arguments: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)  # of the function
    depth: int = 0

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Reader:
        functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        return cls(_versions(model.opset_import), functions)

    def schema(self, node: onnx.NodeProto) -> Any:
        domain = domain_of(node.domain)
        return _schema(node.op_type, self.opsets.get(domain, 0), domain)

    def trace(self, nodes: Iterable[onnx.NodeProto], scope: Scope) -> None:
        """Adds what the nodes compute to the scope."""
        expressible(self.depth < _DEEPEST, "functions nested so deeply")
        for node in nodes:
            try:
                found = self._node(node, [scope[x] if x else None for x in node.input], scope)
            except NotImported:
                raise
            except _MISFITS as error:
                raise NotImported(f"no operator for this {node.op_type}: {error}") from None
            results = [found] if isinstance(found, Tensor) else found
            expressible(not any(node.output[len(results) :]), f"so many outputs of {node.op_type}")
            scope.update((y, v) for y, v in zip(node.output, results, strict=False) if y)

    def _node(self, node: onnx.NodeProto, operands: list[Any], scope: Scope) -> Any:
        given = {
            a.name: self.arguments[a.ref_attr_name] if a.ref_attr_name else a
            for a in node.attribute
            if not a.ref_attr_name or a.ref_attr_name in self.arguments
        }
        if local := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(
                local, operands, {**{a.name: a for a in local.attribute_proto}, **given}
            )
        domain, schema = domain_of(node.domain), self.schema(node)
        expressible(schema, f"{domain}.{node.op_type}".lstrip("."))
        given = {**_defaults(schema), **given}
        attrs = {name.lower(): attribute_value(a) for name, a in given.items()}
        if not domain and node.op_type in _CONTROL:
            return _CONTROL[node.op_type](
                replace(self, depth=self.depth + 1), scope, *operands, **attrs
            )
        try:
            expressible(not domain and node.op_type in RULES, node.op_type)
            rule = RULES[node.op_type]
            used = max((n + 1 for n, y in enumerate(node.output) if y), default=0)
            context = {"version": schema.since_version, "outputs": used}
            return rule(
                *operands, **attrs, **{k: v for k, v in context.items() if k in _parameters(rule)}
            )
        except _MISFITS:
            definition = self._definition(schema, node, operands, given)
            if definition is None:
                raise
            return self._call(definition, operands, given)

    def _definition(
        self, schema: Any, node: onnx.NodeProto, operands: list[Any], given: Mapping[str, Any]
    ) -> onnx.FunctionProto | None:
        newest = self.opsets[schema.domain]
        if versions := [v for v in schema.function_opset_versions if v <= newest]:
            return onnx.FunctionProto.FromString(
                schema.get_function_with_opset_version(max(versions))
            )
        if versions := [v for v in schema.context_dependent_function_opset_versions if v <= newest]:
            call = onnx.helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
            for name, attribute in given.items():
                call.attribute.append(attribute)
                call.attribute[-1].name = name
            types = [
                b"" if x is None else type_of(x.dtype, x.shape).SerializeToString()
                for x in operands
            ]
            body = schema.get_context_dependent_function_with_opset_version(
                max(versions), call.SerializeToString(), types
            )
            return onnx.FunctionProto.FromString(body) if body else None
        return None

    def _call(
        self, function: onnx.FunctionProto, operands: list[Any], given: Mapping[str, Any]
    ) -> Any:
        opsets = {**self.opsets, **_versions(function.opset_import)}
        scope: dict[str, Any] = dict.fromkeys(function.input)
        scope.update(zip(function.input, operands, strict=False))
        Reader(opsets, self.functions, given, self.depth + 1).trace(function.node, scope)
        return [scope.get(y) for y in function.output]

    def subgraph(self, graph: onnx.GraphProto, outer: Scope, *operands: Any) -> list[Tensor]:
        scope = {**outer, **{x.name: literal(supported(array_of(x))) for x in graph.initializer}}
        scope.update(zip((x.name for x in graph.input), operands, strict=True))
        self.trace(graph.node, scope)
        return [scope[y.name] for y in graph.output]


def type_of(dtype: str | np.dtype[Any], shape: Sequence[int | None] | None) -> onnx.TypeProto:
    own = NUMPY[dtype] if isinstance(dtype, str) else dtype
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(own), shape)


def _if(reader: Reader, scope: Scope, test: Tensor, *, then_branch: Any, else_branch: Any) -> Any:
    return reader.subgraph(then_branch if number(test) else else_branch, scope)


def _gathered(carried: list[Tensor], steps: list[list[Tensor]]) -> list[Tensor]:
    expressible(0 < len(steps) <= recurrent.LONGEST, "a loop of no steps, or of so many")
    return [*carried, *(xp.stack(*values) for values in zip(*steps, strict=True))]


def _loop(reader: Reader, scope: Scope, count: Any, going: Any, *initial: Tensor, body: Any) -> Any:
    carried, steps = list(initial), list[list[Tensor]]()
    most = recurrent.LONGEST + 1 if count is None else min(number(count), recurrent.LONGEST + 1)
    tested, going = going is not None, literal(np.array(True)) if going is None else going
    while len(steps) < most and (not tested or number(going)):
        going, *results = reader.subgraph(
            body, scope, literal(np.array(len(steps), "int64")), going, *carried
        )
        carried = results[: len(initial)]
        steps.append(results[len(initial) :])
    return _gathered(carried, steps)


def _scan(reader: Reader, scope: Scope, *operands: Tensor, body: Any, num_scan_inputs: int) -> Any:
    expressible(reader.opsets[""] > 8, "the first version of Scan")
    carried, stacks, steps = list(operands[:-num_scan_inputs]), operands[-num_scan_inputs:], []
    for step in range(min(stacks[0].shape[0], recurrent.LONGEST + 1)):
        results = reader.subgraph(
            body, scope, *carried, *(xp.take(x, step, axis=0) for x in stacks)
        )
        steps.append(results[len(carried) :])
        carried = results[: len(carried)]
    return _gathered(carried, steps)


_CONTROL: dict[str, Rule] = {"If": _if, "Loop": _loop, "Scan": _scan}
