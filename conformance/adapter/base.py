"""The class that connects a framework to the harness."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from conformance.adapter.interpreter import Interpreter
from conformance.dtypes import Array
from conformance.errors import Unsupported
from conformance.program import Program

Pullback = Callable[[Any], Sequence[Any]]
LoopBody = Callable[[Sequence[Any], Sequence[Any]], tuple[Sequence[Any], Sequence[Any]]]


class Adapter:
    """Give a `name` and a table of `ops`; all else is optional. It runs in a worker process."""

    name: str = ""
    # By operator name. Tensors arrive by position, and attributes by keyword with defaults filled.
    ops: Mapping[str, Callable[..., Any]] = {}
    # For operators that it has only in some forms: the values of an attribute that it takes, or
    # None for an operand that it lacks. Other forms are composed.
    native_forms: Mapping[str, Mapping[str, tuple[Any, ...] | None]] = {}
    # From `options` in conformance.toml, over these defaults. Reports record them.
    options: Mapping[str, Any] = {}
    # A file of this framework's known discrepancies.
    known: str | Path | None = None
    # Whether the framework keeps float attributes as float32, as ONNX does.
    float32_attributes: bool = False
    # Whether an overridden `run` differentiates `grad` nodes itself.
    own_gradients: bool = False
    # Whether an overridden `run` runs `program.onnx`, where a program was read from a model.
    reads_onnx: bool = False
    # Whether it optimises graphs, and leaves one alone if `program.optimise` is false.
    optimises: bool = False
    # For a framework that leaks: its worker is replaced after about this many cases.
    cases_per_process: int | None = None

    def __init__(self, **options: Any) -> None:
        self.options = {**self.options, **options}

    def versions(self) -> Mapping[str, str]:
        """Package names and versions for the report, the framework's own first."""
        return {}

    def to_native(self, array: Array) -> Any:
        return array

    def to_numpy(self, tensor: Any) -> Array:
        return np.asarray(tensor)

    def vjp(self, fn: Callable[..., Any], *primals: Any) -> tuple[Any, Pullback]:
        """As `jax.vjp`. Without it, gradients take the derived route."""
        raise Unsupported("no autodiff")

    def vjp_with_extras(
        self, fn: Callable[..., tuple[Any, Any]], *primals: Any
    ) -> tuple[Any, Pullback, Any]:
        """As `jax.vjp` with `has_aux`. Only a framework whose traced values die needs its own."""
        extras = []

        def output(*arguments: Any) -> Any:
            y, extra = fn(*arguments)
            extras.append(extra)
            return y

        return *self.vjp(output, *primals), extras[-1]

    def scan(
        self, body: LoopBody, carry: Sequence[Any], xs: Sequence[Any], length: int, reverse: bool
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        """As `jax.lax.scan`, over tuples of tensors. Without it, loops unroll."""
        raise Unsupported("no loops")

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Any]:
        """The program's outputs by name. Graph runtimes override this."""
        return self._interpreter().run(program, inputs)

    def _interpreter(self) -> Interpreter:
        return Interpreter(self, has_scan=overrides(type(self), "scan"))


def overrides(adapter: type[Adapter], method: str) -> bool:
    return getattr(adapter, method) is not getattr(Adapter, method)
