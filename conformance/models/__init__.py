"""ONNX in and out: judging a user's model, and cases as folders for runtimes in other languages."""
