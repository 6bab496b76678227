"""Messages between a worker and its parent, which may have another Python and another NumPy."""

import io
import pickle
import struct
from typing import IO, Any

import numpy as np

from conformance.dtypes import NUMPY, Array, name_of

_LENGTH = struct.Struct("<Q")


def _array(dtype: str, shape: tuple[int, ...], data: bytes) -> Array:
    return np.frombuffer(data, NUMPY.get(dtype, dtype)).reshape(shape).copy()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray:
            return _array, (name_of(value), value.shape, value.tobytes())
        return NotImplemented


def send(stream: IO[bytes], message: object) -> None:
    buffer = io.BytesIO()
    _Pickler(buffer, protocol=5).dump(message)
    stream.write(_LENGTH.pack(buffer.tell()))
    stream.write(buffer.getbuffer())
    stream.flush()


def receive(stream: IO[bytes]) -> bytes | None:
    """The next message, still pickled, or None once the other end has gone."""
    header = stream.read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        return None
    (length,) = _LENGTH.unpack(header)
    data = stream.read(length)
    return data if len(data) == length else None
