"""ONNX Runtime: real ONNX graphs, with `Loop` for loops. It has no autodiff."""

import ctypes
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from conformance.adapters.onnx_adapter import OnnxAdapter
from conformance.adapters.support import known_file
from conformance.dtypes import Array
from conformance.errors import BadInput, Unsupported

# NumPy does not have these itself, so `run` neither takes nor gives them.
_FOREIGN = re.compile("bfloat16|float8")

_NO_KERNEL = re.compile(
    r"Could not find an implementation for (\w+)|Failed to find kernel for ([\w.]+)"
)
_NO_TYPE = re.compile(r"Type '(tensor\(\w+\))' of input parameter \(.*?\) of operator \((\w+)\)")


class OnnxRuntime(OnnxAdapter):
    name = "onnxruntime"
    options: Mapping[str, Any] = {"providers": ["CPUExecutionProvider"], "optimise": True}
    known = known_file("onnxruntime")

    def __init__(self, **options: Any) -> None:
        ort.set_default_logger_severity(4)
        super().__init__(**options)
        providers, available = self.options["providers"], ort.get_available_providers()
        # It would fall back to the CPU without a word.
        if not (
            isinstance(providers, list) and providers and all(p in available for p in providers)
        ):
            raise BadInput(
                f"`providers` must be a list from this build's {available}, not {providers!r}"
            )
        if not isinstance(self.options["optimise"], bool):
            raise BadInput("`optimise` must be true or false")

    def versions(self) -> Mapping[str, str]:
        return {"onnxruntime": ort.__version__, "onnx": onnx.__version__}

    def load_model(self, model: onnx.ModelProto) -> Any:
        providers, optimise = self.options["providers"], self.options["optimise"]
        try:
            return _session(model, providers, optimise=optimise)
        except Exception as error:
            why = _why_declined(error)
            if why is None:
                raise
            if optimise and not any(f" {node.op_type} " in why for node in model.graph.node):
                try:
                    _session(model, providers, optimise=False)
                except Exception:
                    raise Unsupported(why) from None
                raise  # its optimiser made a node that it cannot run
            raise Unsupported(why) from None

    def run_model(self, loaded: Any, feeds: dict[str, Array]) -> list[Array]:
        try:
            if any(_FOREIGN.search(x.type) for x in (*loaded.get_inputs(), *loaded.get_outputs())):
                given = {name: _to_value(x) for name, x in feeds.items()}
                return [_from_value(y) for y in loaded.run_with_ort_values(None, given)]
            return list(loaded.run(None, feeds))
        except Exception as error:
            if why := _why_declined(error):
                raise Unsupported(why) from None
            raise


class OnnxRuntimeUnoptimised(OnnxRuntime):
    name = "onnxruntime-noopt"
    options = {**OnnxRuntime.options, "optimise": False}
    known = known_file("onnxruntime-noopt")


def _session(model: onnx.ModelProto, providers: list[str], *, optimise: bool) -> Any:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.enable_cpu_mem_arena = False
    settings.log_severity_level = 4
    if not optimise:
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), settings, providers, enable_fallback=0)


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
    if not _FOREIGN.search(array.dtype.name):
        return ort.OrtValue.ortvalue_from_numpy(array)
    bits = array.view(f"uint{8 * array.itemsize}")
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type)


def _from_value(value: Any) -> Array:
    array = np.empty(value.shape(), onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
