"""Checking an adapter before it runs, with errors that say what to fix."""

import inspect
from collections.abc import Mapping
from typing import Any

from conformance.adapter.base import Adapter, overrides
from conformance.errors import BadInput, jumbled, unknown
from conformance.ops import OPS, PUBLIC


def check_class(adapter: object) -> type[Adapter]:
    if isinstance(adapter, Adapter):
        raise BadInput(f"adapter {type(adapter).__name__}: give the class, not an instance")
    if not (isinstance(adapter, type) and issubclass(adapter, Adapter)):
        raise BadInput(
            f"{getattr(adapter, '__name__', adapter)!r} must be a subclass of conformance.Adapter"
        )
    # A table that is built in `__init__` or by a property is checked once the worker has it.
    built_later = isinstance(inspect.getattr_static(adapter, "ops"), property) or overrides(
        adapter, "__init__"
    )
    _check(adapter, adapter, None if built_later else adapter.ops)
    return adapter


def check_instance(adapter: Adapter) -> None:
    _check(type(adapter), adapter, adapter.ops)


def _check(kind: type[Adapter], adapter: Adapter | type[Adapter], ops: object) -> None:
    try:
        if not isinstance(adapter.name, str) or not adapter.name:
            raise BadInput('it needs a name, such as `name = "mine"`')
        _check_spelling(kind)
        if ops is not None:
            _check_table(ops, runs_graphs=overrides(kind, "run"))
    except BadInput as error:
        raise BadInput(f"adapter {kind.__name__}: {error}") from None


def _check_spelling(kind: type[Adapter]) -> None:
    """A misspelt `vjp` would leave the adapter's own gradients untested, without a word."""
    unused = [name for name in vars(Adapter) if name[0] != "_" and not overrides(kind, name)]
    for name in set(dir(kind)) - set(dir(Adapter)):
        if meant := jumbled(name, unused):
            raise BadInput(f"it defines `{name}`, which nothing uses; is `{meant[0]}` meant?")


def _check_table(ops: object, *, runs_graphs: bool) -> None:
    if not isinstance(ops, Mapping):
        raise BadInput("`ops` must be a dict from operator names to functions")
    if not ops and not runs_graphs:
        raise BadInput(
            'it needs at least one operator, such as `ops = {"exp": my.exp}`, or its own `run`'
        )
    for name, function in ops.items():
        if name not in OPS:
            raise unknown("operator", name, PUBLIC)
        if runs_graphs:
            continue  # the table is then the adapter's own affair
        if not callable(function):
            raise BadInput(f"ops[{name!r}] must be a function, not {type(function).__name__}")
        _check_signature(name, function)


def _check_signature(name: str, function: Any) -> None:
    op = OPS[name]
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # many native functions have none
        return
    for count in range(op.required, len(op.operands) + 1):
        try:
            signature.bind(*[None] * count, **op.defaults)
        except TypeError as error:
            problem = error
        else:
            return
    call = ", ".join([*op.operands, *(f"{attribute}=..." for attribute in op.defaults)])
    raise BadInput(f"ops[{name!r}] is called as f({call}), which it does not accept: {problem}")
