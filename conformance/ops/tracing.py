"""Building programs by calling operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from conformance import limits
from conformance.dtypes import FORMATS, NUMPY, Array
from conformance.errors import BadInput
from conformance.program import Node, Program, Shape, Spec, Var, upstream

STAKE = "stake"  # the node that says where a convention matters; it has no output


class Mode(NamedTuple):
    """What a program is being traced for."""

    bounded: bool = False  # for the reference, which also wants the marks in `marks.py`
    conventions: frozenset[str] = frozenset()  # those that replace the defaults


class _Operators:
    """Operators by name, bound late, so that families can use each other without importing."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(f"there is no operator {name!r}")


xp = _Operators()


def _binary(name: str, *, swap: bool = False) -> Callable[[Tensor, Tensor | float], Tensor]:
    def method(self: Tensor, other: Tensor | float) -> Tensor:
        result: Tensor = getattr(xp, name)(*((other, self) if swap else (self, other)))
        return result

    return method


class Tensor(Var):
    """A value being traced. `==` stays identity, so equality is `xp.equal`."""

    __slots__ = ()

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swap=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swap=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swap=True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __and__, __or__ = _binary("logical_and"), _binary("logical_or")
    __matmul__ = _binary("matmul")

    def __neg__(self) -> Tensor:
        result: Tensor = xp.negative(self)
        return result

    def __invert__(self) -> Tensor:
        result: Tensor = xp.logical_not(self)
        return result

    @property
    def size(self) -> int:
        return math.prod(self.shape)


_BUILDER: ContextVar[Builder] = ContextVar("builder")
current = _BUILDER.get


class Builder:
    """Collects the nodes of one program while it is the current builder."""

    def __init__(self, mode: Mode, *, merge: bool = False) -> None:
        self.mode = mode
        self.nodes: list[Node] = []
        # Merging equal nodes would change what `grad` sees, so it is only for programs without.
        self._emitted: dict[Any, tuple[Tensor, ...]] | None = {} if merge else None

    def __enter__(self) -> Builder:
        self._token = _BUILDER.set(self)
        return self

    def __exit__(self, *error: object) -> None:
        _BUILDER.reset(self._token)

    def emit(
        self, op: str, inputs: Sequence[Var], attrs: Mapping[str, Any], likes: Sequence[Var]
    ) -> tuple[Tensor, ...]:
        """Adds a node whose outputs have the shapes and dtypes of `likes`."""
        inputs, emitted, key = tuple(inputs), self._emitted, None
        if emitted is not None and op not in ("scan", "uniform", "dropout"):
            key = _constant_key(attrs) if op == "constant" else (op, inputs, *attrs.values())
            if (outputs := emitted.get(key)) is not None:
                return outputs
        if len(self.nodes) >= limits.OPERATIONS:
            raise BadInput(f"the program expands past the limit of {limits.OPERATIONS:,} steps")
        if len(likes) == 1:  # nearly all are, and this is the innermost loop of every rewrite
            outputs = (Tensor(likes[0].shape, likes[0].dtype),)
        else:
            outputs = tuple(Tensor(y.shape, y.dtype) for y in likes)
        self.nodes.append(Node(op, inputs, attrs, outputs))
        if key and emitted is not None:
            emitted[key] = outputs
        return outputs

    def finish(
        self,
        inputs: Mapping[str, Var],
        outputs: Mapping[str, Var],
        constants: frozenset[str] = frozenset(),
    ) -> Program:
        return Program(inputs, upstream(self.nodes, outputs.values(), STAKE), outputs, constants)


def _constant_key(attrs: Mapping[str, Any]) -> Any:
    value = attrs["value"]
    # By its text, since 0.0 == -0.0.
    identity = id(value) if isinstance(value, np.ndarray) else repr(value)
    return identity, attrs["shape"], attrs["dtype"]


def trace(function: Callable[..., Sequence[Var]], specs: Sequence[Spec], mode: Mode) -> Program:
    """The program that `function` builds; its inputs and outputs are named by position."""
    inputs = [Tensor(*spec) for spec in specs]
    with Builder(mode) as builder:
        outputs = function(*inputs)
    return builder.finish(numbered(inputs), numbered(outputs))


def numbered(values: Sequence[Var]) -> dict[str, Var]:
    return {str(position): value for position, value in enumerate(values)}


def full(value: float, dtype: str, shape: Shape = ()) -> Tensor:
    """A constant of one repeated number."""
    if dtype in FORMATS:
        value = float(value)
    elif dtype == "bool":
        if value not in (0, 1):
            raise BadInput(f"the number {value} is not a bool")
    else:
        info = np.iinfo(NUMPY[dtype])
        if not info.min <= value <= info.max or value != int(value):
            raise BadInput(f"the number {value} is not an {dtype}; write astype to change dtype")
        value = int(value)
    return _constant(value, shape, dtype)


def table(values: Array, dtype: str) -> Tensor:
    """A constant with these elements."""
    return _constant(values, values.shape, dtype)


def zeros_like(x: Var) -> Tensor:
    return full(0, x.dtype, x.shape)


def _constant(value: Any, shape: Shape, dtype: str) -> Tensor:
    limits.check_shape(shape)
    attrs = {"value": value, "shape": shape, "dtype": dtype}
    return current().emit("constant", (), attrs, [Var(shape, dtype)])[0]


def emit_scan(
    body: Program, inputs: Sequence[Var], *, carries: int, stacked: int, length: int, reverse: bool
) -> tuple[Tensor, ...]:
    results = [y.spec for y in body.outputs.values()]
    specs = results[:carries] + [((length, *shape), dtype) for shape, dtype in results[carries:]]
    for shape, _ in specs:
        limits.check_shape(shape)
    attrs = {"body": body, "length": length, "reverse": reverse}
    attrs.update(carries=carries, stacked=stacked)
    return current().emit("scan", inputs, attrs, [Var(*spec) for spec in specs])
