"""A case's contents as bytes that are quick to read: a line of JSON, then the raw data."""

import json
import math

import numpy as np

from conformance.dtypes import NUMPY, Array, name_of
from conformance.program import OnnxSource
from conformance.suites.case import Contents, Expected


def pack(contents: Contents) -> bytes:
    source = contents.onnx
    arrays = [*contents.inputs.values(), *(x.values for x in contents.expect.values())]
    head = {
        "text": contents.text,
        "inputs": list(contents.inputs),
        "constants": sorted(contents.constants),
        "expect": {name: [x.rtol, x.atol] for name, x in contents.expect.items()},
        "onnx": source and [source.inputs, source.outputs],
        "arrays": [[name_of(x), x.shape] for x in arrays],
    }
    parts = [x.tobytes() for x in arrays]
    return b"".join([json.dumps(head).encode(), b"\n", *parts, source.model if source else b""])


def unpack(data: bytes) -> Contents:
    start = data.index(b"\n") + 1
    head = json.loads(data[:start])
    arrays: list[Array] = []
    for dtype, shape in head["arrays"]:
        array = np.frombuffer(data, NUMPY[dtype], math.prod(shape), start)
        arrays.append(array.reshape(shape).copy())  # a view might not be aligned
        start += array.nbytes
    count = len(head["inputs"])
    expected = zip(head["expect"].items(), arrays[count:], strict=True)
    return Contents(
        head["text"],
        dict(zip(head["inputs"], arrays[:count], strict=True)),
        frozenset(head["constants"]),
        {name: Expected(values, *tolerances) for (name, tolerances), values in expected},
        head["onnx"] and OnnxSource(data[start:], *head["onnx"]),
    )
