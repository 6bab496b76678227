"""ONNX's backend runner on ONNX Runtime, for pytest. ONLY may name a file of test names."""

import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx.backend.test
import onnxruntime.backend

# The other groups of tests download models.
TestNodes = onnx.backend.test.BackendTest(onnxruntime.backend, __name__).test_cases[
    "OnnxBackendNodeModelTest"
]
only = set(Path(os.environ["ONLY"]).read_text().split()) if "ONLY" in os.environ else None
for name in [name for name in vars(TestNodes) if name.startswith("test_")]:
    if not name.endswith("_cpu") or (only is not None and name not in only):
        delattr(TestNodes, name)
