"""MegEngine: its functional operators on the CPU, and GradManager."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from conformance.adapter.base import Adapter, Pullback
from conformance.adapters.megengine_ops import OPS, megengine
from conformance.adapters.narrow_indices import (
    check_int64_only_indexes,
    narrowed,
    with_wide_indices,
)
from conformance.adapters.support import known_file, needs
from conformance.dtypes import Array
from conformance.errors import Unsupported
from conformance.program import Program

# It refuses wider ones when they are asked for by name, and can store uint16 but has no kernels for
# it. Here int64 stands for indices.
_DTYPES = ("float32", "float16", "int32", "int16", "int8", "uint8", "bool", "int64")
# How MegEngine words a missing kernel, dtype or gradient.
_DECLINED = re.compile(
    r"bad dtype"
    r"|grad for elemwise mode \w+ unimplemented"
    r"|GradMaker was not implemented"
    r"|runtime does not support MatMul\(\w+, \w+\)"
    r"|unsupport mode \w+ for \w+"
    r"|[Uu]nsupported (?:input |Bool )?dtype[\w ]*"
)

# The C++ signature in a failed assertion would crowd out the message that follows it.
_PLACE = re.compile(r"failed at \S+ .*")


class MegEngine(Adapter):
    name = "megengine"
    ops = OPS
    known = known_file("megengine")
    float32_attributes = True

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._managers: list[Any] = []
        megengine.set_default_device("cpu0")
        megengine.random.seed(0)

    def versions(self) -> Mapping[str, str]:
        return {"megengine": megengine.__version__}

    def to_native(self, array: Array) -> Any:
        array = narrowed(array)
        return megengine.Tensor(array, dtype=array.dtype)

    def to_numpy(self, tensor: Any) -> Array:
        return np.array(tensor.numpy())

    def vjp(self, fn: Callable[..., Any], *primals: Any) -> tuple[Any, Pullback]:
        # Fresh tensors, or the manager would also follow other uses of the same ones.
        xs = [x.reshape(x.shape) for x in primals]
        manager = megengine.autodiff.GradManager().attach(xs)
        self._managers.append(manager)
        manager.record()
        y = fn(*xs)
        end = y.reshape(y.shape)  # y may be one of the xs, and the manager needs a step to undo

        def pullback(cotangent: Any) -> list[Any]:
            # Some operators return float32 whatever they are given; that is judged in the value.
            manager.backward(end, cotangent.astype(y.dtype))
            return [x.grad for x in xs]

        return y, pullback

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        for node in program.walk():
            for x in (*node.inputs, *node.outputs):
                needs(x.dtype in _DTYPES, x.dtype)
        check_int64_only_indexes(program)
        try:
            return with_wide_indices(program, super().run(program, inputs))
        except Unsupported:
            raise
        except Exception as caught:
            error = caught.__cause__ or caught  # an AsyncError says only to look at its cause
            message = str(error).partition("backtrace:")[0].strip()
            if declined := _DECLINED.search(message):
                raise Unsupported(declined.group()) from None
            error.args = (_PLACE.sub("failed.", message),)
            raise error from None
        finally:
            while self._managers:  # one that an error left recording would spoil the next case
                self._managers.pop().release()
            with suppress(Exception):  # as would an error that is still on its way
                megengine._full_sync()
