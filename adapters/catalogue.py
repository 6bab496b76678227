"""What each built-in target needs, known without importing it."""

from importlib.util import find_spec
from pathlib import Path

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

# Targets that cannot share an environment: why, its Python, and what to install there.
_APART = {
    "megengine": (
        "it has no wheels for Python 3.11 or newer",
        "3.10",
        'megengine==1.13.0 "numpy<2" ml_dtypes',
    ),
    "onnxruntime-training": (
        "its module is also called onnxruntime, and it has no wheels past Python 3.12",
        "3.12",
        "onnxruntime-training-cpu==1.19.2 onnx ml_dtypes",
    ),
}


def install_hint(target: str, module: str) -> str:
    """How to install a built-in target, or nothing if this interpreter has it or it is not ours."""
    if not module.startswith(f"{__package__}.") or _is_installed(target):
        return ""
    return (
        environment_hint(target)
        or f'in a clone of tensor-conformance, run: pip install ".[{_NEEDS[target][0]}]"'
    )


def environment_hint(target: str) -> str:
    """Why a target needs an environment of its own, then the lines that set one up."""
    if target not in _APART:
        return ""
    why, python, packages = _APART[target]
    folder = f".venv-{target}"
    return f"""it needs an environment of its own, as {why}
  Build one with:
    python{python} -m venv {folder}
    {folder}/bin/python -m pip install {packages}
  Then add to conformance.toml:
    [targets.{target}]
    adapter = "{target}"
    python = "{folder}/bin/python\""""


def _is_installed(target: str) -> bool:
    if target == "megengine":
        return find_spec("megengine") is not None
    if target == "onnxruntime-training":
        # Only the training build has this folder. Asking for the submodule would import its parent.
        spec = find_spec("onnxruntime")
        return bool(spec and spec.origin and Path(spec.origin).with_name("training").is_dir())
    return target not in _NEEDS or all(map(find_spec, _NEEDS[target][1]))
