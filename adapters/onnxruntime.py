"""ONNX Runtime: real ONNX graphs, with `Loop` for loops. It has no autodiff."""

import ctypes
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort

from conformance.adapters.onnx_adapter import OnnxAdapter
from conformance.adapters.support import known_file, needs
from conformance.dtypes import Array
from conformance.errors import BadInput, Unsupported
from conformance.program import Program

# NumPy does not have these itself, so `run` neither takes nor gives them.
_FOREIGN = {
    "tensor(bfloat16)": (ml_dtypes.bfloat16, 16),  # with ONNX's number for each
    "tensor(float8e4m3fn)": (ml_dtypes.float8_e4m3fn, 17),
    "tensor(float8e5m2)": (ml_dtypes.float8_e5m2, 19),
}

_NO_KERNEL = re.compile(
    r"Could not find an implementation for (\w+)|Failed to find kernel for ([\w.]+)"
)
_NO_TYPE = re.compile(r"Type '(tensor\(\w+\))' of input parameter \(.*?\) of operator \((\w+)\)")
_DECLINED = re.compile(
    r"\w+ data type is not supported with \w+"
    r"|Opset \d+ is under development|Unsupported model IR version: \d+"
    r"|[\w.:]+\(-?\d+\) is not a registered function/op"
    r"|Batchwise recurrent operations \(layout == 1\) are not supported"
    r"|Non per-tensor quantization is not supported"
    r"|'(Cubic|Linear)' mode only supports?[^.]*|Pad should be smaller than kernel"
    r"|Only N can be zero|Size of X.shape\[axis:\] must be at least 1|Pad reflect: [^.]*"
    r"|The gradient builder has not been registered: \w+"
    r"|GradientBuilder is not implemented for [^.]+"
    r"|Cannot compute the partial derivative|Pad gradient currently supports constant mode only"
)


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
        self.optimises = self.options["optimise"]

    def versions(self) -> Mapping[str, str]:
        return {"onnxruntime": ort.__version__, "onnx": onnx.__version__}

    def load_model(self, model: onnx.ModelProto) -> Any:
        if not self.optimises:
            return self.load_unoptimised(model)
        try:
            session = _session(model.SerializeToString(), self.options["providers"], optimise=True)
        except Exception as error:
            why = _why_declined(error)
            if why and any(f" {node.op_type} " in why for node in model.graph.node):
                raise Unsupported(why) from None
            if why:  # an error if its optimiser made a node that it cannot run
                self.load_unoptimised(model)
            raise
        return session, model

    def load_unoptimised(self, model: onnx.ModelProto) -> Any:
        with declining():
            session = _session(model.SerializeToString(), self.options["providers"], optimise=False)
        return session, None

    def run_model(self, loaded: Any, feeds: dict[str, Array]) -> list[Array]:
        session, optimised_model = loaded
        needs(
            hasattr(ort.OrtValue, "ortvalue_from_numpy_with_onnx_type")
            or not any(x.type in _FOREIGN for x in session.get_inputs()),
            "bfloat16 or float8 inputs in this version's Python interface",
        )
        if optimised_model is None:
            with declining():
                return _run(session, feeds, None)
        try:
            return _run(session, feeds, None)
        except Exception as error:
            if _why_declined(error):  # likewise, unless it declines the model as written too
                self.run_model(self.load_unoptimised(optimised_model), feeds)
            raise

    def standalone(
        self, program: Program, inputs: Mapping[str, Array]
    ) -> tuple[Callable[..., list[Array]], dict[str, Any]]:
        settings = {key: self.options[key] for key in ("providers", "optimise")}
        return run_once, {**self.arguments_for(program, inputs), **settings}


class OnnxRuntimeUnoptimised(OnnxRuntime):
    name = "onnxruntime-noopt"
    options = {**OnnxRuntime.options, "optimise": False}
    known = known_file("onnxruntime-noopt")


def run_once(
    model: bytes, feeds: dict[str, Array], outputs: list[str], providers: list[str], optimise: bool
) -> list[Array]:
    return _run(_session(model, providers, optimise=optimise), feeds, outputs)


def _session(model: bytes, providers: list[str], *, optimise: bool) -> Any:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.enable_cpu_mem_arena = False
    settings.log_severity_level = 4
    if not optimise:
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, settings, providers, enable_fallback=0)


@contextmanager
def declining() -> Iterator[None]:
    """Turns the errors that mean a missing kernel or gradient into Unsupported."""
    try:
        yield
    except Exception as error:
        if why := _why_declined(error):
            raise Unsupported(why) from None
        raise


def _why_declined(error: Exception) -> str | None:
    text = str(error)
    if found := _NO_KERNEL.search(text):
        return f"no {found[1] or found[2]} kernel for this dtype"
    if found := _NO_TYPE.search(text):
        return f"no {found[2]} for {found[1]} in ONNX"
    if re.search(r"LRN<.*(size_ % 2 == 1|NumDimensions\(\) == 4) was false", text):
        return "no LRN of an even size, or of a rank other than 4"
    if found := _DECLINED.search(text):
        return found[0]
    return text.partition("NOT_IMPLEMENTED : ")[2] or None


def _run(session: Any, feeds: dict[str, Array], outputs: list[str] | None) -> list[Array]:
    if not any(x.type in _FOREIGN for x in (*session.get_inputs(), *session.get_outputs())):
        return list(session.run(outputs, feeds))
    values = {name: _to_value(x) for name, x in feeds.items()}
    return [_from_value(y) for y in session.run_with_ort_values(outputs, values)]


def _to_value(array: Array) -> Any:
    for dtype, number in _FOREIGN.values():
        if array.dtype == dtype:
            bits = array.view(f"uint{8 * array.itemsize}")
            return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, number)
    return ort.OrtValue.ortvalue_from_numpy(array)


def _from_value(value: Any) -> Array:
    if value.data_type() not in _FOREIGN:
        return np.array(value.numpy())
    array = np.empty(value.shape(), _FOREIGN[value.data_type()][0])
    if array.size:
        ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
