"""What each built-in target needs, known without importing it."""

from importlib.util import find_spec

# By target: the extra that installs it, and the modules that it imports.
_NEEDS = {
    "tensorflow": ("tensorflow", ["tensorflow"]),
    "onnxruntime": ("onnxruntime", ["onnxruntime", "onnx"]),
    "onnxruntime-noopt": ("onnxruntime", ["onnxruntime", "onnx"]),
    "tensorflow-xla": ("tensorflow", ["tensorflow"]),
    "openvino": ("openvino", ["openvino", "onnx"]),
    "torch": ("torch", ["torch"]),
    "jax": ("jax", ["jax"]),
    "litert": ("litert", ["ai_edge_litert"]),
    "mnn": ("mnn", ["MNN"]),
}


def install_hint(target: str, module: str) -> str:
    """How to install a built-in target, or nothing if it is there or is not ours."""
    if target not in _NEEDS or not module.startswith(__package__ or ""):
        return ""
    extra, modules = _NEEDS[target]
    if all(map(find_spec, modules)):
        return ""
    return f'in a clone of tensor-conformance, run: pip install ".[{extra}]"'
