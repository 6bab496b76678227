"""The helpers of a standalone script, which gets a copy of those that it uses."""

import base64
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from conformance.dtypes import Array
from conformance.program import Shape, Spec


def array(values: Any, shape: Shape, dtype: str) -> Array:
    own = getattr(ml_dtypes, dtype, dtype)
    flat = np.frombuffer(values, own) if isinstance(values, bytes) else np.array(values, own)
    return np.resize(flat, shape)


def unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def grad(
    adapter: Any, function: Callable[..., Any], xs: Any, cotangent: Any, specs: Sequence[Spec]
) -> list[Any]:
    """A gradient of None counts as zeros."""
    gradients = adapter.vjp(function, *xs)[1](cotangent)
    return [
        adapter.to_native(array([0], *specs[n])) if gradient is None else gradient
        for n, gradient in enumerate(gradients)
    ]


def unrolled(
    step: Callable[..., Any], carry: Any, rows: Callable[[int], Any], length: int, reverse: bool
) -> tuple[Any, list[list[Any]]]:
    steps: list[Any] = [()] * length
    for n in range(length)[:: -1 if reverse else 1]:
        carry, steps[n] = step(carry, rows(n))
    return carry, [[step[n] for step in steps] for n in range(len(steps[0]))]


def to_numpy(adapter: Any, y: Any) -> Array:
    """An unrolled loop gives a list of its steps."""
    if isinstance(y, list):
        return np.stack([to_numpy(adapter, step) for step in y])
    return np.asarray(adapter.to_numpy(y))


def outside(got: Array, expected: Array, bound: Array) -> Array:
    """An infinite bound admits anything, and a negative one asks for the sign of a zero too."""
    if expected.dtype.kind != "f":
        far = (bound == 0) | (np.abs(got * 1.0 - expected) > bound)
        return np.asarray((got != expected) & far)
    got = got.astype(np.float64)
    with np.errstate(all="ignore"):
        near = (got == expected) | (np.abs(got - expected) <= bound) | (bound == np.inf)
    flipped = (bound < 0) & (np.signbit(got) != np.signbit(expected))
    return np.asarray(flipped | ~(near | np.isnan(got) & np.isnan(expected)))


def differs(name: str, got: Array, expected: Array, bound: Array, dtype: str = "") -> bool:
    if got.shape != expected.shape or dtype not in ("", got.dtype.name):
        print(f"{name}: got {got.dtype}{list(got.shape)}, expected {dtype}{list(expected.shape)}")
        return True
    wrong, checked = outside(got, expected, bound), bound != np.inf
    print(f"{name}: {wrong.sum()} of {checked.sum()} checked elements differ beyond rounding")
    for index in np.argwhere(wrong if wrong.any() else checked)[:8].tolist():
        value, wanted, room = (x[tuple(index)].item() for x in (got, expected, bound))
        print(f"  {name}{index}: got {value}, expected {wanted} +- {max(room, 0):.3g}")
    return bool(wrong.any())
