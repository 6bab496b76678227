"""Runs exported folders on ONNX Runtime, with nothing of tensor-conformance: a model for yours.

Usage: python onnx_runner.py DIR
"""

import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from onnx import numpy_helper

onnxruntime.set_default_logger_severity(4)
DECLINED = ("NOT_IMPLEMENTED", "is under development", "not a registered function")
# This runtime's `run` takes and gives only the types that NumPy has.
FOREIGN = ("bfloat16", "float8")


def run(model, data):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    ports = [*session.get_inputs(), *session.get_outputs()]
    if any(name in port.type for port in ports for name in FOREIGN):
        raise RuntimeError("NOT_IMPLEMENTED: this runner has no bfloat16 or float8")
    inputs = map(onnx.load_tensor, data.glob("input_*.pb"))
    results = session.run(None, {x.name: numpy_helper.to_array(x) for x in inputs})
    for number, result in enumerate(results):
        onnx.save_tensor(numpy_helper.from_array(result), data / f"result_{number}.pb")


for model in sorted(Path(sys.argv[1]).glob("*/model.onnx")):
    data = model.parent / "test_data_set_0"
    if any(data.glob("result_*.pb")) or any(data.glob("*.txt")):
        continue  # so after a crash, start it again
    (data / "crash.txt").write_text("The runner died here.")
    try:
        run(model, data)
    except Exception as error:
        declined = any(words in str(error) for words in DECLINED)
        (data / ("unsupported.txt" if declined else "error.txt")).write_text(str(error))
    (data / "crash.txt").unlink()
