"""A conformance suite and reference harness for tensor operators and their gradients."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conformance.adapter.base import Adapter
    from conformance.adapter.registry import register
    from conformance.assertion import assert_conforms
    from conformance.errors import Unsupported

__version__ = "0.1.0"
__all__ = ["Adapter", "Unsupported", "assert_conforms", "register"]

# Loaded on first use, so that the pytest plugin and `--help` do not import NumPy.
_HOMES = {
    "Adapter": "adapter.base",
    "Unsupported": "errors",
    "assert_conforms": "assertion",
    "register": "adapter.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
