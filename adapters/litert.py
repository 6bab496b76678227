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
from conformance.adapters.litert_ops import OPS
from conformance.adapters.support import known_file
from conformance.dtypes import Array
from conformance.errors import Unsupported, unknown
from conformance.program import Program

_RESOLVERS = {
    "xnnpack": "AUTO",
    "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "reference": "BUILTIN_REF",
}
_DECLINED = re.compile("NOTHING YET")


class LiteRt(Adapter):
    name = "litert"
    ops = OPS  # type: ignore[assignment]
    options: Mapping[str, Any] = {"resolver": "xnnpack"}
    known = known_file("litert")
    float32_attributes = True

    def __init__(self, **options: Any) -> None:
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
            if _DECLINED.search(str(error)):
                raise Unsupported(str(error)) from None
            raise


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
