"""ONNX's convolutions and pooling."""

import math
from typing import Any

import numpy as np

from conformance.ops.axes import reshaped
from conformance.ops.geometry import Window, window_on
from conformance.ops.tracing import Tensor, xp
from conformance.program import Shape
from conformance.suites.onnx_nodes.rules import RULES, expressible, positions, rule

Pairs = tuple[tuple[int, int], ...]


def _pairs(pads: Shape | None, rank: int) -> Pairs:
    return tuple(zip(pads[:rank], pads[rank:], strict=True)) if pads else ((0, 0),) * rank


def _sliding(
    x: Tensor,
    kernel_shape: Shape,
    *,
    auto_pad: str,
    pads: Shape | None = None,
    strides: Shape | int = 1,
    dilations: Shape | int = 1,
) -> dict[str, Any]:
    """Our attributes for ONNX's."""
    padding = _pairs(pads if auto_pad == "NOTSET" else None, len(kernel_shape))
    if auto_pad.startswith("SAME"):
        upper = window_on(x.shape[2:], kernel_shape, strides, "same", dilations).pads
        padding = upper if auto_pad == "SAME_UPPER" else tuple((b, a) for a, b in upper)
    return {"strides": strides, "padding": padding, "dilations": dilations}


def _given(*operands: Tensor | None) -> list[Tensor]:
    return [x for x in operands if x is not None]


@rule("Conv")
def convolved(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    group: int,
    kernel_shape: Shape = (),
    **rest: Any,
) -> Any:
    return xp.conv(*_given(x, w, b), groups=group, **_sliding(x, w.shape[2:], **rest))


@rule("ConvTranspose")
def _conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Shape = (),
    pads: Shape | None = None,
    strides: Shape | int = 1,
    dilations: Shape | int = 1,
    output_padding: Shape | int = 0,
    output_shape: Shape | None = None,
) -> Any:
    image, rank = np.array(x.shape[2:]), x.ndim - 2
    padding, extra = _pairs(pads, rank), np.broadcast_to(output_padding, rank)
    if output_shape or auto_pad.startswith("SAME"):
        span = (np.array(w.shape[2:]) - 1) * dilations + 1
        wanted = np.array(output_shape[-rank:]) if output_shape else image * strides
        excess = (image - 1) * strides + span + extra - wanted
        extra, excess = extra - np.minimum(excess, 0), np.maximum(excess, 0)
        before = (excess + (auto_pad != "SAME_UPPER")) // 2
        padding = tuple(zip(before.tolist(), (excess - before).tolist(), strict=True))
    return xp.conv_transpose(
        *_given(x, w, b),
        strides=strides,
        padding=padding,
        dilations=dilations,
        groups=group,
        output_padding=tuple(extra.tolist()),
    )


def _pooling(x: Tensor, *, kernel_shape: Shape, ceil_mode: int = 0, **rest: Any) -> dict[str, Any]:
    # With automatic padding, ONNX's formulas give the same lengths in both modes.
    ceil = bool(ceil_mode) and rest["auto_pad"] == "NOTSET"
    return {"window": kernel_shape, "ceil_mode": ceil, **_sliding(x, kernel_shape, **rest)}


def _window(x: Tensor, *, window: Shape, **rest: Any) -> Window:
    return window_on(x.shape[2:], window, **rest)


def _under(x: Tensor, taps: Any) -> Any:
    """[batch, channel, element of the window, position], with zeros outside the image."""
    rows = reshaped(x, (*x.shape[:2], math.prod(x.shape[2:])))
    return xp.take(xp.pad(rows, widths=((0, 0), (0, 0), (0, 1))), positions(taps), axis=2)


@rule("MaxPool")
def _max_pool(x: Tensor, *, outputs: int, storage_order: int = 0, **rest: Any) -> Any:
    attrs = _pooling(x, **rest)
    y = xp.max_pool(x, **attrs)
    if outputs == 1:
        return y
    taps, area = _window(x, **attrs).taps()[0], math.prod(x.shape[2:])
    # A tap outside the image repeats the first one inside, so it never wins.
    taps = np.where(taps == area, taps.min(axis=0), taps)
    winner = xp.argmax(_under(x, taps), axis=2, keepdims=True)
    numbering = np.arange(area).reshape(x.shape[2:], order="F" if storage_order else "C").ravel()
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], 1, 1) * area
    at = xp.take_along_axis(positions(planes + numbering[taps]), winner, axis=2)
    return y, reshaped(at, y.shape)


@rule("AveragePool")
def _average_pool(x: Tensor, *, count_include_pad: int = 0, **rest: Any) -> Any:
    return xp.avg_pool(x, count_padding=bool(count_include_pad), **_pooling(x, **rest))


@rule("LpPool")
def _lp_pool(x: Tensor, *, p: float, **rest: Any) -> Any:
    window = _window(x, **_pooling(x, **rest))
    expressible(p > 0, "such a norm")
    norms = xp.vector_norm(_under(x, window.taps()[0]), axis=2, ord=p)
    return reshaped(norms, (*x.shape[:2], *window.positions))


def _whole_image(x: Tensor) -> dict[str, Any]:
    return {"axis": tuple(range(2, x.ndim)), "keepdims": True}


RULES.update(
    GlobalAveragePool=lambda x: xp.mean(x, **_whole_image(x)),
    GlobalMaxPool=lambda x: xp.max(x, **_whole_image(x)),
    GlobalLpPool=lambda x, *, p: xp.vector_norm(x, ord=p, **_whole_image(x)),
)
