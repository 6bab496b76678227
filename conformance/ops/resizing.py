"""Resampling of images, with ONNX's ways to map an output pixel to the input."""

from fractions import Fraction
from typing import Any, Literal, get_args

import numpy as np

from conformance import limits
from conformance.dtypes import Array
from conformance.ops.axes import reshaped, with_length
from conformance.ops.conventions import economy
from conformance.ops.marks import either, leeway, undefined
from conformance.ops.operator import composite, require
from conformance.ops.samples import edge, main
from conformance.ops.shapes import taken_from
from conformance.ops.tracing import Tensor, table, xp
from conformance.program import Shape

Coordinates = Literal["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_TABLE_STEPS = 1024
_TABULATED = economy(
    "tabulated-bicubic", "Cubic weights come from a table with 1,024 steps, as in TensorFlow."
)
# Kernels round the scale, its product with the index, and the half-pixel shift.
_POSITION_ROUNDINGS = 4


def _positions(length: int, size: int, coordinates: Coordinates) -> tuple[Array, int]:
    """Where each output pixel falls, exactly: numerators and their denominator."""
    index = np.arange(size)
    if coordinates == "align_corners":
        return index * (length - 1), max(size - 1, 1)
    if coordinates == "asymmetric":
        return index * length, size
    if coordinates == "pytorch_half_pixel" and size == 1:
        return index, 1
    return (2 * index + 1) * length - size, 2 * size


def _nearest(x: Tensor, axis: int, size: int, coordinates: Coordinates, rounding: Rounding) -> Any:
    length = x.shape[axis]
    top, bottom = _positions(length, size, coordinates)
    if rounding.startswith("round"):
        top, bottom = 2 * top + bottom, 2 * bottom
    above, on_jump = top // bottom + (rounding == "ceil"), top % bottom == 0
    sides = np.clip(above, 0, length - 1), np.clip(above - on_jump, 0, length - 1)
    chosen, other = sides if rounding in ("floor", "round_prefer_ceil") else sides[::-1]
    # A position exactly on a jump stays there only if the scale needs no rounding.
    aligned = coordinates == "align_corners"
    scale = Fraction(max(length - aligned, 1), max(size - aligned, 1))
    exact = (scale.numerator * scale.denominator).bit_count() == 1
    doubt = ((chosen != other) & (top != 0) & (not exact)).reshape(-1, *[1] * (x.ndim - axis - 1))
    return either(taken_from(x, chosen, axis), taken_from(x, other, axis), doubt)


def _cubic_weights(fraction: Tensor, a: float) -> list[Tensor]:
    def near(d: Tensor) -> Tensor:
        return ((a + 2) * d - (a + 3)) * d * d + 1

    def far(d: Tensor) -> Tensor:
        return a * (((d - 5) * d + 8) * d - 4)

    if _TABULATED.pick() == "yes":
        fraction = xp.round(fraction * _TABLE_STEPS) / _TABLE_STEPS
    return [far(1 + fraction), near(fraction), near(1 - fraction), far(2 - fraction)]


def _interpolated(
    x: Tensor, axis: int, size: int, coordinates: Coordinates, cubic: float | None, exclude: bool
) -> Any:
    length = x.shape[axis]
    top, bottom = _positions(length, size, coordinates)
    whole = top // bottom
    fraction = table(top % bottom / bottom, x.dtype)
    fraction = leeway(fraction, table(np.abs(top / bottom) + 1, x.dtype), _POSITION_ROUNDINGS)
    weights = [1 - fraction, fraction] if cubic is None else _cubic_weights(fraction, cubic)
    taps = whole[:, None] + np.arange(len(weights)) - (cubic is not None)
    stacked = xp.stack(*weights, axis=1)
    if exclude:
        stacked = xp.where(table((taps >= 0) & (taps < length), "bool"), stacked, 0)
        stacked = stacked / xp.sum(stacked, axis=1, keepdims=True)
    per_tap = taps.shape + (1,) * (x.ndim - axis - 1)
    values = taken_from(x, np.clip(taps, 0, length - 1), axis)
    y = xp.sum(values * reshaped(stacked, per_tap), axis=axis + 1)
    # Kernels read or skip neighbours of weight 0, and a + (b - a) * t turns infinity into NaN.
    around = np.clip(taps[:, :1] + np.arange(-1, len(weights) + 1), 0, length - 1)
    near = xp.any(~xp.isfinite(taken_from(x, around, axis)), axis=axis + 1)
    weighted = ((top % bottom > 0)[:, None] | (taps == whole[:, None])) & (taps == taps % length)
    sure = xp.any(xp.isnan(values) & table(weighted.reshape(per_tap), "bool"), axis=axis + 1)
    return undefined(y, near & ~sure)


_IMAGE = (1, 2, 4, 5)


@composite(
    samples=[
        main("linear", _IMAGE, size=(7, 8), mode="linear"),
        edge("linear-down", (1, 1, 7, 9), size=(3, 4), mode="linear"),
        edge("linear-corners", _IMAGE, size=(7, 3), mode="linear", coordinates="align_corners"),
        edge("linear-asymmetric", _IMAGE, size=(6, 10), mode="linear", coordinates="asymmetric"),
        edge("linear-to-one", _IMAGE, size=(1, 1), mode="linear", coordinates="pytorch_half_pixel"),
        edge("linear-1d", (2, 2, 5), size=(16,), mode="linear"),
        edge("nearest", _IMAGE, size=(2, 8)),
        edge("nearest-ceil", _IMAGE, size=(2, 8), rounding="round_prefer_ceil"),
        edge("nearest-floor", _IMAGE, size=(8, 7), coordinates="asymmetric", rounding="floor"),
        edge(
            "nearest-corners",
            _IMAGE,
            size=(7, 9),
            coordinates="align_corners",
            rounding="round_prefer_ceil",
        ),
        edge("cubic", _IMAGE, size=(7, 8), mode="cubic"),
        edge("cubic-asymmetric", _IMAGE, size=(6, 10), mode="cubic", coordinates="asymmetric"),
        edge("cubic-corners", _IMAGE, size=(6, 9), mode="cubic", coordinates="align_corners"),
        edge(
            "cubic-keys",
            _IMAGE,
            size=(7, 3),
            mode="cubic",
            cubic_coefficient=-0.5,
            exclude_outside=True,
        ),
        # Doubling puts every other pixel exactly halfway, after both odd and even ones.
        *(
            edge(f"halfway-{rule}", _IMAGE, size=(8, 10), coordinates="asymmetric", rounding=rule)
            for rule in get_args(Rounding)
        ),
    ]
)
def resize(
    x: Tensor,
    *,
    size: Shape,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinates: Coordinates = "half_pixel",
    cubic_coefficient: float = -0.75,
    exclude_outside: bool = False,
    rounding: Rounding = "round_prefer_floor",
) -> Tensor:
    first = x.ndim - len(size)
    require(size and first >= 0, f"`size` gives the last axes of {x}, from one to all")
    require(min(size + x.shape[first:]) > 0, "cannot resize from or to an empty axis")
    cubic = cubic_coefficient if mode == "cubic" else None
    for axis, length in enumerate(size, first):
        limits.check_shape(with_length(x.shape, axis, length))
        if mode == "nearest":
            x = _nearest(x, axis, length, coordinates, rounding)
        else:
            x = _interpolated(x, axis, length, coordinates, cubic, exclude_outside)
    return x
