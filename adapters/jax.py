"""JAX: its own operators, autodiff and scan, with each program under one jit."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from conformance.adapter.base import LoopBody, Pullback
from conformance.adapters.compiling import CompilingAdapter, Function
from conformance.adapters.jax_ops import KEYS, NATIVE_FORMS, OPS, jax, jnp
from conformance.adapters.support import known_file
from conformance.dtypes import Array
from conformance.errors import Unsupported
from conformance.program import Program

# How JAX words a missing derivative or dtype, whatever the exception's class.
_DECLINED = re.compile(
    r"(?:Differentiation|Transpose) rule [^']*for '\S+' not implemented"
    r"|VJP not implemented for [^,]*"
    r"|The precision '\w+' is not supported by dot_general on \w+"
    r"|\w+ does not accept dtype \w+"
)


class Jax(CompilingAdapter):
    name = "jax"
    ops = OPS
    native_forms = NATIVE_FORMS
    options: Mapping[str, Any] = {"device": "cpu"}
    known = known_file("jax")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, x64=True)
        jax.config.update("jax_enable_x64", True)  # or 64-bit data silently become 32-bit
        jax.config.update("jax_traceback_filtering", "off")
        platform, _, number = self.options["device"].partition(":")
        jax.config.update("jax_default_device", jax.devices(platform)[int(number or 0)])

    def versions(self) -> Mapping[str, str]:
        return {"jax": jax.__version__, "jaxlib": jax.lib.__version__}

    def to_native(self, array: Array) -> Any:
        return jnp.asarray(array)

    def vjp(self, fn: Callable[..., Any], *primals: Any) -> tuple[Any, Pullback]:
        y, pullback = jax.vjp(fn, *primals)
        return y, pullback

    def vjp_with_extras(
        self, fn: Callable[..., tuple[Any, Any]], *primals: Any
    ) -> tuple[Any, Pullback, Any]:
        y, pullback, extras = jax.vjp(fn, *primals, has_aux=True)
        return y, pullback, extras

    def scan(
        self, body: LoopBody, carry: Sequence[Any], xs: Sequence[Any], length: int, reverse: bool
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        def step(carry: Any, numbered: Any) -> Any:
            with KEYS.within(numbered[0]):
                return body(carry, numbered[1])

        steps = np.arange(length, dtype=np.uint32)
        carry, recorded = jax.lax.scan(step, carry, (steps, xs), length, reverse)
        return carry, recorded

    def compiled(self, function: Function) -> Function:
        @jax.jit  # type: ignore[untyped-decorator]
        def seeded(seed: Any, *tensors: Any) -> Sequence[Any]:
            with KEYS.within(seed):
                return function(*tensors)

        seeds = count()
        return lambda *tensors: seeded(np.uint32(next(seeds)), *tensors)

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        try:
            return super().run(program, inputs)
        except (NotImplementedError, TypeError, ValueError) as error:
            if declined := _DECLINED.search(str(error)):
                raise Unsupported(declined.group()) from None
            raise
