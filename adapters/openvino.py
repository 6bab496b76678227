"""OpenVINO, through its reader of ONNX models. It has no autodiff."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import ml_dtypes
import onnx
import openvino as ov

from conformance.adapters.onnx_adapter import OnnxAdapter
from conformance.adapters.onnx_graph import Table
from conformance.adapters.support import known_file
from conformance.dtypes import Array
from conformance.errors import BadInput, Unsupported, unknown
from conformance.program import Program

_PRECISIONS = ("f32", "f16", "bf16", "default")
# Its reader has no CumProd, and no Dropout in training, so these are composed.
_LACKS = ("cumulative_prod", "dropout")
# NumPy does not have these itself, and OpenVINO labels their bits as float16 or uint8.
_FOREIGN = {
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}
_DECLINED = re.compile(
    r"No conversion rule found for operations?: [\w.\-, ]+|Unsupported padding mode: \[\w+\]"
    r"|Unsupported input type \w+|Unsupported value of attribute: `\w+`"
    r"|Non-constant training_mode input is not supported|`fmod` attribute must be set to 1"
    r"|plug-in doesn't support \w+ operation with dynamic rank"
)


class OpenVino(OnnxAdapter):
    name = "openvino"
    # Left to its "default", it computes float32 in bfloat16 on a CPU that has that.
    options: Mapping[str, Any] = {"device": "CPU", "precision": "f32"}
    known = known_file("openvino")

    def __init__(self, **options: Any) -> None:
        device, precision = ({**self.options, **options}[key] for key in ("device", "precision"))
        if precision not in _PRECISIONS:
            raise unknown("precision", precision, _PRECISIONS)
        try:
            own = _core().get_property(device, "INFERENCE_PRECISION_HINT").get_type_name()
        except (RuntimeError, TypeError):
            raise BadInput(f"device {device!r} is not among {_core().available_devices}") from None
        super().__init__(**options)
        self.options = {**self.options, "default_precision": own}

    def versions(self) -> Mapping[str, str]:
        return {"openvino": ov.__version__.partition("-")[0], "onnx": onnx.__version__}

    def table(self, opset: int) -> Table:
        return {name: entry for name, entry in super().table(opset).items() if name not in _LACKS}

    def load_model(self, model: onnx.ModelProto) -> Any:
        try:
            return _request(
                model.SerializeToString(), self.options["device"], self.options["precision"]
            )
        except Exception as error:
            found = _DECLINED.search(str(error))
            if why := found[0] if found else _invalid_dtype(model):
                raise Unsupported(why) from None
            raise RuntimeError(_without_places(str(error))) from None

    def run_model(self, loaded: Any, feeds: dict[str, Array]) -> list[Array]:
        _infer(loaded, feeds)
        return [_to_numpy(tensor) for tensor in loaded.output_tensors]

    def standalone(
        self, program: Program, inputs: Mapping[str, Array]
    ) -> tuple[Callable[..., list[Array]], dict[str, Any]]:
        settings = {key: self.options[key] for key in ("device", "precision")}
        return run_once, {**self.arguments_for(program, inputs), **settings}


def run_once(
    model: bytes, feeds: dict[str, Array], outputs: list[str], device: str, precision: str
) -> list[Array]:
    request = _request(model, device, precision)
    _infer(request, feeds)
    return [_to_numpy(request.get_tensor(name)) for name in outputs]


@cache
def _core() -> Any:
    return ov.Core()


def _request(model: bytes, device: str, precision: str) -> Any:
    settings: dict[str, Any] = {}
    if device == "CPU":  # pinned, every worker would take the first core
        settings.update(INFERENCE_NUM_THREADS=1, ENABLE_CPU_PINNING=False)
    if precision != "default":
        settings.update(INFERENCE_PRECISION_HINT=precision)
    return _core().compile_model(_core().read_model(model), device, settings).create_infer_request()


def _infer(request: Any, feeds: dict[str, Array]) -> None:
    # Where it removes a node such as Dropout, an input can be left with only the output's name.
    names = {name for port in request.model_inputs for name in port.get_names()}
    renamed = [name for name in feeds if name not in names]
    for port in request.model_inputs:
        array = feeds[min(port.get_names() & feeds.keys(), default="") or renamed.pop(0)]
        tensor = ov.Tensor(port.get_element_type(), array.shape)
        tensor.data.view(array.dtype)[...] = array
        request.set_tensor(port, tensor)
    request.infer()


def _to_numpy(tensor: Any) -> Array:
    dtype = _FOREIGN.get(tensor.element_type.get_type_name(), tensor.data.dtype)
    array: Array = tensor.data.view(dtype).copy()
    return array


def _invalid_dtype(model: onnx.ModelProto) -> str:
    """OpenVINO does not check that ONNX allows a dtype, and then fails in ways of its own."""
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        if found := re.search(
            r"op_type:(\w+).*? has unsupported type: (tensor\(\w+\))", str(error)
        ):
            return f"no {found[1]} for {found[2]} in ONNX"
    return ""


def _without_places(message: str) -> str:
    """Its errors start with every place that passed them on, which would crowd out the cause."""
    return re.sub(r"(Exception from|Check 'false' failed at) src/\S+", "", message).strip()
