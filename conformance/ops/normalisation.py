"""Normalisation layers. Images are channels first."""

from typing import Any

import numpy as np

from conformance.ops.axes import Axes, axis_of, reshaped
from conformance.ops.marks import rescaled, undefined
from conformance.ops.operator import broadcast_shapes, composite, require
from conformance.ops.reductions import average
from conformance.ops.samples import ANY, POSITIVE, edge, long, main
from conformance.ops.shapes import filled, taken_from
from conformance.ops.tracing import Tensor, xp


def _standardised(x: Tensor, axis: Axes, epsilon: float, *, centre: bool = True) -> Any:
    x, scale = rescaled(x, axis, least=1)
    deviation = x - average(x, axis) if centre else x
    floor = epsilon if scale is None else epsilon / scale / scale
    return deviation * xp.rsqrt(average(deviation * deviation, axis) + floor)


def _with_finite(gain: Tensor, y: Tensor) -> Tensor:
    """An infinite gain gives infinity or NaN, by whether the mean was folded into the bias."""
    return undefined(y, xp.isinf(gain))


def _affine(y: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    for given in (scale, bias):
        fits = given is None or broadcast_shapes(given.shape, y.shape) == y.shape
        require(fits, f"{given} does not broadcast to {y}")
    y = y if scale is None else _with_finite(scale, y * scale)
    return y if bias is None else y + bias


def _trailing(x: Tensor, axis: int) -> tuple[int, ...]:
    return tuple(range(axis_of(x.ndim, axis), x.ndim))


def _per_channel(parameter: Tensor | None, x: Tensor) -> Any:
    if parameter is None:
        return None
    require(parameter.shape == x.shape[1:2], f"{parameter} does not fit the channels of {x}")
    return reshaped(parameter, parameter.shape + (1,) * (x.ndim - 2))


@composite(
    samples=[
        main("n33", (5, 33), (33,), (33,)),
        edge("bare", (4, 16)),
        edge("scale-only", (2, 67), (67,)),
        edge("two-axes", (2, 3, 7), (3, 7), (3, 7), axis=1),
        edge("large-epsilon", (4, 7), (7,), (7,), epsilon=0.25),
        edge("length1", (3, 1), (1,), (1,)),
        edge("no-rows", (0, 4), (4,), (4,)),
        long("n2049", (2, 2049)),
    ]
)
def layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    return _affine(_standardised(x, _trailing(x, axis), epsilon), scale, bias)


@composite(
    samples=[
        main("n33", (5, 33), (33,)),
        edge("bare", (4, 16)),
        edge("two-axes", (2, 3, 7), (3, 7), axis=-2),
        edge("large-epsilon", (4, 7), (7,), epsilon=0.25),
        long("n2049", (2, 2049)),
    ]
)
def rms_norm(
    x: Tensor, scale: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5
) -> Tensor:
    return _affine(_standardised(x, _trailing(x, axis), epsilon, centre=False), scale, None)


_CHANNELS = ((3,),) * 4


@composite(
    domains=(ANY, ANY, ANY, ANY, POSITIVE),
    samples=[
        main("inference", (2, 3, 2, 7), *_CHANNELS),
        main("training", (2, 3, 2, 7), *_CHANNELS[:2], training=True),
        edge("inference-rank2", (7, 3), *_CHANNELS, epsilon=0.25),
        edge("training-rank3", (4, 3, 4), *_CHANNELS[:2], training=True, epsilon=0.25),
        long("training-n2352", (3, 3, 28, 28), *_CHANNELS[:2], training=True),
    ],
)
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor | None = None,
    variance: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    training: bool = False,
) -> Tensor:
    require(x.ndim >= 2, f"{x} has no channel axis")
    scale, bias = _per_channel(scale, x), _per_channel(bias, x)
    if training:
        require(mean is None, "in training the statistics are the batch's own, so give none")
        return _affine(_standardised(x, (0, *range(2, x.ndim)), epsilon), scale, bias)
    require(variance is not None, "inference needs a mean and a variance")
    centre = _per_channel(mean, x)
    gain = scale * xp.rsqrt(_per_channel(variance, x) + epsilon)
    # Kernels fold the mean into the bias, so the bound must hold the larger terms of that form.
    return _with_finite(gain, x * gain + (bias - centre * gain))


@composite(
    samples=[
        main("groups2", (2, 4, 3, 3), (4,), (4,), groups=2),
        edge("one-group", (2, 3, 7), (3,), (3,), groups=1, epsilon=0.25),
        edge("bare", (1, 6, 4), groups=3),
    ]
)
def group_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
) -> Tensor:
    require(
        x.ndim >= 2 and groups > 0 and x.shape[1] % groups == 0, f"{groups} groups do not fit {x}"
    )
    grouped = reshaped(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    y = reshaped(_standardised(grouped, _trailing(grouped, 2), epsilon), x.shape)
    return _affine(y, _per_channel(scale, x), _per_channel(bias, x))


@composite(
    samples=[
        main("2d", (2, 3, 4, 4), (3,), (3,)),
        edge("1d", (2, 2, 33), (2,), (2,), epsilon=0.25),
        long("56x56", (1, 2, 56, 56), (2,), (2,)),
    ]
)
def instance_norm(
    x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, *, epsilon: float = 1e-5
) -> Tensor:
    y = _standardised(x, _trailing(x, 2), epsilon)
    return _affine(y, _per_channel(scale, x), _per_channel(bias, x))


@composite(
    samples=[
        main("size3", (1, 7, 2, 3), size=3, alpha=0.5),
        edge("size5", (2, 4, 2, 2), size=5, alpha=2.0, beta=0.5, bias=2.0),
        edge("even-size", (1, 7, 1, 2), size=4, alpha=1.0),
    ]
)
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Any:
    require(x.ndim >= 2 and 0 < size <= 10_000, f"a window of {size} channels does not fit {x}")
    squares = filled(x * x, 1, (size - 1) // 2, size // 2, 0)
    nearby = taken_from(squares, np.arange(x.shape[1])[:, None] + np.arange(size), 1)
    return x * xp.slope_power(bias + alpha / size * xp.sum(nearby, axis=2), -beta)


@composite(
    samples=[
        main("last-axis", (5, 33)),
        edge("first-axis", (7, 4), axis=0),
        edge("ord1", (4, 7), ord=1),
        long("n2049", (2, 2049)),
    ]
)
def normalize(x: Tensor, *, axis: int = -1, ord: float = 2, epsilon: float = 1e-12) -> Any:
    x, scale = rescaled(x, axis, least=1)
    norm = xp.vector_norm(x, axis=axis, keepdims=True, ord=ord)
    return x / xp.maximum(norm, epsilon if scale is None else epsilon / scale)
