"""Any module that implements `onnx.backend`, the interface of ONNX's own test runner."""

import importlib
import os
import re
import sys
from collections.abc import Mapping
from functools import reduce
from typing import Any
from unittest import SkipTest

import onnx

from conformance.adapters.onnx_adapter import OnnxAdapter
from conformance.adapters.onnx_graph import ELEMENT_TYPES
from conformance.dtypes import FLOAT8S, NUMPY, Array
from conformance.errors import BadInput, Unsupported

_FOREIGN = {ELEMENT_TYPES[name]: NUMPY[name] for name in ("bfloat16", *FLOAT8S)}
_NO_TYPE = re.compile(r"op_type:(\w+).*unsupported type: (tensor\(\w+\))")
# The interface has no error for a missing kernel, so these are the ways that backends say it.
_DECLINING = (NotImplementedError, SkipTest)
_DECLINED = re.compile(r"NOT_IMPLEMENTED|not a registered function|Numpy[ _][Tt]ype")


def require_types(model: onnx.ModelProto) -> None:
    """Declines a model that gives an operator a dtype which ONNX does not define it for."""
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        if found := _NO_TYPE.search(str(error)):
            raise Unsupported(f"no {found[1]} for {found[2]} in ONNX") from None


class OnnxBackend(OnnxAdapter):
    name = "onnx-backend"
    options: Mapping[str, Any] = {"backend": "", "device": "CPU"}

    def __init__(self, **options: Any) -> None:
        backend, device = ({**self.options, **options}[key] for key in ("backend", "device"))
        module, _, attributes = str(backend).partition(":")
        sys.path.append(os.getcwd())
        try:
            self._backend: Any = reduce(
                getattr, filter(None, attributes.split(".")), importlib.import_module(module)
            )
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise BadInput(f"backend {backend!r} cannot be loaded: {error}") from None
        if not callable(getattr(self._backend, "prepare", None)):
            raise BadInput(f"backend {backend!r} has no `prepare`; name its class as module:Class")
        if hasattr(self._backend, "supports_device") and not self._backend.supports_device(device):
            raise BadInput(f"backend {backend!r} does not support the device {device!r}")
        super().__init__(**options)

    def versions(self) -> Mapping[str, str]:
        package = re.split("[.:]", self.options["backend"])[0]
        own = getattr(sys.modules[package], "__version__", "unknown")
        return {package: own, "onnx": onnx.__version__}

    def load_model(self, model: onnx.ModelProto) -> Any:
        require_types(model)
        device = self.options["device"]
        if hasattr(self._backend, "is_compatible") and not self._backend.is_compatible(
            model, device
        ):
            raise Unsupported("the backend says that it is not compatible with this model")
        weights = {x.name for x in model.graph.initializer}
        order = [x.name for x in model.graph.input if x.name not in weights]
        types = [y.type.tensor_type.elem_type for y in model.graph.output]
        return _declining(self._backend.prepare, model, device), order, types

    def run_model(self, loaded: Any, feeds: dict[str, Array]) -> list[Array]:
        prepared, order, types = loaded
        results = _declining(prepared.run, [feeds[name] for name in order])
        return [_labelled(y, element_type) for y, element_type in zip(results, types, strict=True)]


def _labelled(result: Any, element_type: int) -> Any:
    """A type that NumPy lacks may come back as its bits."""
    dtype = _FOREIGN.get(element_type)
    is_bits = dtype is not None and getattr(result, "dtype", None) == f"uint{8 * dtype.itemsize}"
    return result.view(dtype) if is_bits else result


def _declining(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        if isinstance(error, _DECLINING) or _DECLINED.search(str(error)):
            raise Unsupported(str(error)) from None
        raise
