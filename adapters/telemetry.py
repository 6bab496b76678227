"""Keeping frameworks off the network. Every worker does this before it imports an adapter."""

import os
import sys


def switch_off() -> None:
    # ONNX Runtime's own switch comes too late for its first event.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Without this module OpenVINO uses a stub that does nothing, and it also heeds CI.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["CI"] = "true"
