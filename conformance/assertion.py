"""Judging results that the caller computed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conformance.dtypes import NUMPY, Array, name_of
from conformance.errors import BadInput, unknown
from conformance.judge.verdicts import Judge
from conformance.results import DISCREPANCIES
from conformance.suites.case import Contents
from conformance.transforms.observe import observe


def assert_conforms(program: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
    """Raises AssertionError if an output is a discrepancy, or if none could be decided.

    `outputs` holds any of the program's outputs. A gradient of None is judged as zeros.
    """
    __tracebackhide__ = True
    contents = Contents(program, {name: _array(name, x) for name, x in inputs.items()})
    parsed = contents.program
    results = {}
    for name, value in outputs.items():
        if name not in parsed.outputs:
            raise unknown("output", name, parsed.outputs)
        y = parsed.outputs[name]
        results[name] = np.zeros(y.shape, NUMPY[y.dtype]) if value is None else _array(name, value)
    findings = (
        Judge(contents.inputs).verdicts(observe(parsed.only(results)), results) if results else {}
    )
    faults = {name: found for name, found in findings.items() if found.verdict in DISCREPANCIES}
    if faults or all(found.verdict == "undecided" for found in findings.values()):
        lines = [
            f"{name}: {found.verdict}{f' ({found.cause})' if found.cause else ''}. {found.detail}"
            for name, found in (faults or findings).items()
        ]
        raise AssertionError("\n".join(lines if faults else ["Nothing could be decided.", *lines]))


def _array(name: str, value: Any) -> Array:
    if hasattr(value, "detach"):  # torch, whose bfloat16 NumPy cannot take directly
        value = value.detach().cpu()
        dtype = str(value.dtype).removeprefix("torch.")
        narrow = (dtype in NUMPY and NUMPY[dtype].kind not in "fiub") or dtype.startswith("float8")
        value = value.float().numpy().astype(NUMPY[dtype]) if narrow else value.numpy()
    array = np.asarray(value)
    if name_of(array) not in NUMPY:
        raise BadInput(f"`{name}` has dtype {array.dtype}; it must be one of: {', '.join(NUMPY)}")
    return array.astype(NUMPY[name_of(array)], copy=False)
