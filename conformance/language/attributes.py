"""Checking a call's attributes against the annotations in the operator's declaration."""

import ast
import math
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from conformance.errors import BadInput, unknown
from conformance.ops.operator import REQUIRED, Op

NAMED_NUMBERS = {"inf": math.inf, "nan": math.nan}
_LARGEST_INTEGER = 2**63 - 1
_MISFIT = object()


def literal(node: ast.expr) -> Any:
    """An attribute's value; lists become tuples."""
    match node:
        case ast.Constant(value=bool() | int() | float() | str() | None as value):
            return value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return tuple(map(literal, items))
        case ast.Name(id=name) if name in NAMED_NUMBERS:
            return NAMED_NUMBERS[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand) if type(n := literal(operand)) in (
            int,
            float,
        ):
            return -n
    hint = " (Python spells it True or False)" if ast.unparse(node) in ("true", "false") else ""
    raise BadInput(f"an attribute must be a literal, not `{ast.unparse(node)[:60]}`{hint}")


def checked(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    attrs = {}
    for name, value in given.items():
        if name in op.operands:
            raise BadInput(f"`{name}` is a tensor, so it goes by position")
        if name not in op.defaults:
            raise unknown("attribute", name, op.defaults)
        hint = _hints(op)[name]
        attrs[name] = _fitted(value, hint)
        if attrs[name] is _MISFIT:
            if get_origin(hint) is Literal:
                raise unknown(name, value, get_args(hint))
            raise BadInput(f"`{name}` must be {_described(hint)}, not {repr(value)[:60]}")
    for name, default in op.defaults.items():
        if default is REQUIRED and name not in given:
            raise BadInput(f"the attribute `{name}` is needed")
    return attrs


@cache
def _hints(op: Op) -> dict[str, Any]:
    return get_type_hints(op.declaration)


def _fitted(value: Any, hint: Any) -> Any:
    origin, options = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return next((v for o in options if (v := _fitted(value, o)) is not _MISFIT), _MISFIT)
    if origin is Literal:
        return value if isinstance(value, str) and value in options else _MISFIT
    if origin is tuple:
        if not isinstance(value, tuple):
            return _MISFIT
        hints = options[:1] * len(value) if options[-1] is ... else options
        items = tuple(map(_fitted, value, hints, strict=False))
        return items if len(hints) == len(value) and _MISFIT not in items else _MISFIT
    if type(value) is int and abs(value) > _LARGEST_INTEGER:
        return _MISFIT
    return value if type(value) is hint or (hint is float and type(value) is int) else _MISFIT


def _described(hint: Any) -> str:
    origin, options = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(map(_described, options))
    if origin is Literal:
        return " or ".join(f'"{option}"' for option in options)
    if origin is tuple:
        return f"[{', '.join('...' if o is ... else _described(o) for o in options)}]"
    return {
        int: "an integer",
        float: "a number",
        bool: "True or False",
        str: "text",
        NoneType: "None",
    }[hint]
