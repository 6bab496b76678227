"""ONNX in and out: judging models, and exporting cases as ONNX test folders."""
