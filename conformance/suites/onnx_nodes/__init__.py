"""Reading ONNX nodes as programs in the case language. `translate.py` is the way in."""
