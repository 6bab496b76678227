"""LiteRT's interpreter, with `WHILE` for loops. It has no autodiff."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from conformance.adapter.base import Adapter
from conformance.adapters.litert_graph import to_flatbuffer
from conformance.adapters.litert_ops import FORMS, OPS
from conformance.adapters.support import known_file
from conformance.dtypes import Array
from conformance.errors import Unsupported, unknown
from conformance.program import Program

_RESOLVERS = {
    "xnnpack": "AUTO",
    "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "reference": "BUILTIN_REF",
}
# Each kernel has its own words for a dtype that it lacks.
_NO_DTYPE = re.compile(
    r"only (currently )?supports|supported currently|requires float|unknown \w+ (data )?type"
    r"|unsupported (output )?data ?type|not support (input )?type|is_supported_type"
    r"|type \S+ (is |are )?(currently )?(unsupported|not (currently )?supported)"
    r"|type [=!]= kTfLite(Float|Int)",
    re.IGNORECASE,
)
_KERNEL = re.compile(r"Node number \d+ \((\w+)\) failed")


class LiteRt(Adapter):
    name = "litert"
    ops = OPS  # type: ignore[assignment]
    native_forms = FORMS
    options: Mapping[str, Any] = {"resolver": "xnnpack"}
    known = known_file("litert")
    float32_attributes = True

    def __init__(self, **options: Any) -> None:
        for name in options.keys() - self.options.keys():
            raise unknown("option", name, self.options)
        super().__init__(**options)
        if self.options["resolver"] not in list(_RESOLVERS):
            raise unknown("resolver", self.options["resolver"], _RESOLVERS)
        # Neighbouring cases often differ only in their data.
        self._written = lru_cache(32)(lambda program: to_flatbuffer(program, {}, OPS))

    def versions(self) -> Mapping[str, str]:
        return {"ai-edge-litert": version("ai-edge-litert")}

    def standalone(
        self, program: Program, inputs: Mapping[str, Array]
    ) -> tuple[Callable[..., list[Array]], dict[str, Any]]:
        constants = {name: inputs[name] for name in program.constants}
        model, fed = to_flatbuffer(program, constants, OPS) if constants else self._written(program)
        feeds = [inputs[name] for name in fed]
        return interpret, {"model": model, "feeds": feeds, "resolver": self.options["resolver"]}

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        function, arguments = self.standalone(program, inputs)
        try:
            return dict(zip(program.outputs, function(**arguments), strict=True))
        except (RuntimeError, ValueError) as error:
            if why := _why_declined(str(error), inputs):
                raise Unsupported(why) from None
            raise


def _why_declined(message: str, inputs: Mapping[str, Array]) -> str | None:
    if _NO_DTYPE.search(message) and (kernel := _KERNEL.search(message)):
        return f"no {kernel[1]} kernel for this dtype"
    if "Got value of type NOTYPE" in message:
        return "no such dtype in its Python interface"
    negative = any(x.dtype == np.int64 and (x < 0).any() for x in inputs.values())
    return "no negative indices" if negative and "index out of bounds" in message else None


def interpret(model: bytes, feeds: Sequence[Array], resolver: str) -> list[Array]:
    kernels = OpResolverType[_RESOLVERS[resolver]]
    interpreter = Interpreter(
        model_content=model, num_threads=1, experimental_op_resolver_type=kernels
    )
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), feeds, strict=True):
        if array.size:  # an empty tensor has no memory, and is neither set nor read
            interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [
        np.empty(y["shape"], y["dtype"]) if 0 in y["shape"] else interpreter.get_tensor(y["index"])
        for y in interpreter.get_output_details()
    ]
