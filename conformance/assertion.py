"""Judging results that the caller computed."""

import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.dtypes import FORMATS, NUMPY, Array, name_of, narrow
from conformance.errors import BadInput, unknown
from conformance.judge.trial import outline
from conformance.judge.verdicts import Finding, Judge
from conformance.reports.terminal import element_line, first_few, one_line
from conformance.results import DISCREPANCIES
from conformance.runner.exhibits import with_own_inputs
from conformance.suites.case import Contents
from conformance.transforms.observe import observe


def assert_conforms(program: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
    """Raises AssertionError if an output is a discrepancy, or if none could be decided.

    `outputs` holds any of the program's outputs. Arrays may be NumPy's, PyTorch's, JAX's or
    TensorFlow's. A gradient of None is judged as zeros. If only some outputs could be decided,
    a warning names the others.
    """
    __tracebackhide__ = True
    try:
        findings = _findings(program, inputs, outputs)
    except BadInput as error:
        raise BadInput(str(error)) from None  # our frames say nothing about the mistake
    faults = {name: found for name, found in findings.items() if found.verdict in DISCREPANCIES}
    if faults:
        raise AssertionError(_explanation(faults))
    undecided = [
        f"{name} is undecided. {found.detail}"
        for name, found in findings.items()
        if found.verdict == "undecided"
    ]
    if len(undecided) == len(findings):
        reasons = first_few(undecided, "outputs") or ["`outputs` is empty."]
        raise AssertionError("\n".join(["Nothing could be decided.", *reasons]))
    if undecided:
        warnings.warn(" ".join(undecided), stacklevel=2)


def _findings(
    text: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
) -> dict[str, Finding]:
    if not (isinstance(text, str) and isinstance(inputs, Mapping) and isinstance(outputs, Mapping)):
        raise BadInput(
            "give the program's text and two dicts of arrays by name, as in "
            'assert_conforms("y = exp(x)", {"x": x}, {"y": y})'
        )
    contents = _contents(text, inputs)
    program = contents.program
    results: dict[str, Array | None] = {}
    for name, value in outputs.items():
        if name not in program.outputs:
            raise unknown("output", name, program.outputs)
        absent = value is None and name in outline(program).gradients
        results[name] = None if absent else _result(name, value, program.outputs[name].dtype)
    if not results:
        return {}
    findings = Judge(contents.inputs).verdicts(observe(program.only(results)), results)
    return {
        name: replace(found, worst=with_own_inputs(found.worst, program, name))
        for name, found in findings.items()
    }


def _contents(text: str, inputs: Mapping[str, Any]) -> Contents:
    """JAX's int32 is taken as int64 only if the program needs that, as for indices."""
    arrays = {name: _array(name, x) for name, x in inputs.items()}
    contents = Contents(text, arrays)
    try:
        _ = contents.program
    except BadInput:
        wide = {name: x.astype(np.int64) for name, x in arrays.items() if _is_jax_int(inputs[name])}
        return Contents(text, {**arrays, **wide})
    return contents


def _result(name: str, value: Any, dtype: str) -> Array:
    """Python's numbers have no dtype and JAX has no int64, so neither is blamed for its type."""
    array = _array(name, value)
    untyped = type(value) in (int, float, list) and (name_of(array) in FORMATS) == (
        dtype in FORMATS
    )
    if untyped or (dtype == "int64" and _is_jax_int(value)):
        typed = narrow(array, dtype)
        if np.array_equal(typed.astype(array.dtype), array, equal_nan=True):
            return typed
    return array


def _is_jax_int(value: Any) -> bool:
    """Whether it is an int32 from a JAX whose 64-bit types are off, as they are by default."""
    jax = sys.modules.get("jax")
    if jax is None or not isinstance(value, jax.Array):
        return False
    return bool(value.dtype == np.int32 and not jax.config.jax_enable_x64)


def _explanation(faults: Mapping[str, Finding]) -> str:
    described = []
    for name, found in faults.items():
        cause = f" ({found.cause})" if found.cause else ""
        lines = [f"{name} is {found.verdict}{cause}: {found.detail}"]
        lines += [f"    {element_line(name, element)}" for element in found.worst[:3]]
        described.append("\n".join(one_line(line, 400) for line in lines))
    return "\n".join(first_few(described, "outputs", 3))


def _array(name: str, value: Any) -> Array:
    if value is None:
        raise BadInput(f"`{name}` is None, which only a gradient may be")
    if isinstance(value, tuple) and any(getattr(part, "ndim", 0) for part in value):
        raise BadInput(f"`{name}` is a tuple of arrays; give each array under its own name")
    try:
        array = np.asarray(_from_torch(value) if hasattr(value, "detach") else value)
    except Exception as error:  # each framework has its own, as for a value traced under jit
        reason = one_line(str(error).partition("\n")[0])
        raise BadInput(f"`{name}` cannot be read as an array: {reason}") from None
    if name_of(array) not in NUMPY:
        found = f"has dtype {array.dtype}" if array.dtype != object else "is not an array"
        raise BadInput(f"`{name}` {found}; the dtypes are {', '.join(NUMPY)}")
    return array.astype(NUMPY[name_of(array)], copy=False)


def _from_torch(tensor: Any) -> Any:
    """NumPy cannot take PyTorch's bfloat16 and float8 directly. float32 holds them exactly."""
    tensor = tensor.detach().cpu().to_dense()
    dtype = str(tensor.dtype).removeprefix("torch.")
    if dtype in NUMPY and dtype.startswith(("bfloat", "float8")):
        return tensor.float().numpy().astype(NUMPY[dtype])
    return tensor.numpy(force=True)
