"""ONNX Runtime: real ONNX graphs, with `Loop` for loops. It has no autodiff."""

import ctypes
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from conformance.adapter.base import Adapter
from conformance.adapters.onnx_graph import ELEMENT_TYPES, input_name, to_model
from conformance.adapters.onnx_ops import NEWEST_OPSET, OLDEST_OPSET, ops_in, opset_for
from conformance.adapters.support import known_file
from conformance.dtypes import FLOAT8S, NUMPY, Array, name_of
from conformance.errors import BadInput, Unsupported
from conformance.program import Program, Var

# NumPy does not have these itself, so `run` neither takes nor gives them.
_FOREIGN = ("bfloat16", *FLOAT8S)
_DTYPES = {number: NUMPY[name] for name, number in ELEMENT_TYPES.items()}

_NO_KERNEL = re.compile(
    r"Could not find an implementation for (\w+)|Failed to find kernel for ([\w.]+)"
)
_NO_TYPE = re.compile(r"Type '(tensor\(\w+\))' of input parameter \(.*?\) of operator \((\w+)\)")


class OnnxRuntime(Adapter):
    name = "onnxruntime"
    options: Mapping[str, Any] = {"providers": ["CPUExecutionProvider"], "optimise": True}
    known = known_file("onnxruntime")
    float32_attributes = True

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # It would fall back to the CPU without a word.
        for provider in set(self.options["providers"]).difference(ort.get_available_providers()):
            raise BadInput(
                f"{provider} is not among this build's providers: {ort.get_available_providers()}"
            )
        ort.set_default_logger_severity(4)
        self._opset: int = self.options.get("opset") or self._newest_opset()
        self.options = {**self.options, "opset": self._opset}
        self.ops = ops_in(self._opset)  # type: ignore[assignment]
        # Neighbouring cases often differ only in their data.
        self._reused = lru_cache(maxsize=16)(lambda program: self._load(program, {}))

    def versions(self) -> Mapping[str, str]:
        return {"onnxruntime": ort.__version__, "onnx": onnx.__version__}

    def _newest_opset(self) -> int:
        x = Var((), "float32")
        for opset in range(min(NEWEST_OPSET, onnx.defs.onnx_opset_version()), OLDEST_OPSET, -1):
            try:
                self._session(
                    to_model(Program({"x": x}, (), {"y": x}), {}, {}, opset), optimise=False
                )
            except Exception:  # its errors share no base class
                continue
            return opset
        return OLDEST_OPSET

    def _session(self, model: onnx.ModelProto, *, optimise: bool) -> Any:
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        settings.enable_cpu_mem_arena = False
        settings.log_severity_level = 4
        if not optimise:
            settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return ort.InferenceSession(
            model.SerializeToString(), settings, self.options["providers"], enable_fallback=0
        )

    def _load(self, program: Program, constants: Mapping[str, Array]) -> Any:
        """A session, or why there is no kernel."""
        model = to_model(program, constants, self.ops, opset_for(program, self._opset))
        try:
            return self._session(model, optimise=self.options["optimise"])
        except Exception as error:
            why = _why_declined(error)
            if why is None:
                raise
            if self.options["optimise"] and not any(
                f" {node.op_type} " in why for node in model.graph.node
            ):
                try:
                    self._session(model, optimise=False)
                except Exception:
                    return why
                raise  # its optimiser made a node that it cannot run
            return why

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        constants = {name: inputs[name] for name in program.constants}
        session = self._load(program, constants) if constants else self._reused(program)
        if isinstance(session, str):
            raise Unsupported(session)
        wanted = {x.name for x in session.get_inputs()}
        feeds = {input_name(name): x for name, x in inputs.items() if input_name(name) in wanted}
        try:
            if any(
                x.dtype in _FOREIGN for x in (*program.inputs.values(), *program.outputs.values())
            ):
                values = session.run_with_ort_values(
                    None, {name: _to_value(x) for name, x in feeds.items()}
                )
                results = [_from_value(value) for value in values]
            else:
                results = session.run(None, feeds)
        except Exception as error:
            if why := _why_declined(error):
                raise Unsupported(why) from None
            raise
        return dict(zip(program.outputs, results, strict=True))


class OnnxRuntimeUnoptimised(OnnxRuntime):
    name = "onnxruntime-noopt"
    options = {**OnnxRuntime.options, "optimise": False}
    known = known_file("onnxruntime-noopt")


def _why_declined(error: Exception) -> str | None:
    text = str(error)
    if found := _NO_KERNEL.search(text):
        return f"no {found[1] or found[2]} kernel for this dtype"
    if found := _NO_TYPE.search(text):
        return f"no {found[2]} for {found[1]} in ONNX"
    if found := re.search(r"\w+ data type is not supported with \w+", text):
        return found[0]
    return text.partition("NOT_IMPLEMENTED : ")[2] or None


def _to_value(array: Array) -> Any:
    if name_of(array) not in _FOREIGN:
        return ort.OrtValue.ortvalue_from_numpy(array)
    bits = array.view(f"uint{8 * array.itemsize}")
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, ELEMENT_TYPES[name_of(array)])


def _from_value(value: Any) -> Array:
    array = np.empty(value.shape(), _DTYPES[value.element_type()])
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
