"""LiteRT's operators on images, which are channels-last and mostly two-dimensional."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from conformance.adapters.litert_graph import Graph, Value
from conformance.adapters.support import channels_first, channels_last, needs
from conformance.ops.geometry import Window, transposed_window, window_on
from conformance.program import Var


def permuted(x: Var, order: Sequence[int]) -> Var:
    return Var(tuple(x.shape[axis] for axis in order), x.dtype)


def transposed(g: Graph, x: Value, order: Sequence[int]) -> Any:
    unmoved = list(order) == sorted(order)
    return x if unmoved else g.TRANSPOSE(x, order, like=permuted(x, order))


def _as_planes(g: Graph, x: Value) -> Any:
    """A signal is an image of height 1."""
    return g.reshape(x, (*x.shape[:2], 1, x.shape[2])) if x.ndim == 3 else x


def on_images(g: Graph, x: Value, kernel: Callable[[Value, Var], Any]) -> Any:
    """`kernel` takes the image and the type of its result."""
    image, shape = _as_planes(g, x), g.results[0].shape
    planes = Var((*shape[:2], 1, shape[2]) if x.ndim == 3 else shape, x.dtype)
    last = channels_last(image.ndim)
    y = kernel(transposed(g, image, last), permuted(planes, last))
    y = transposed(g, y, channels_first(image.ndim))
    return g.reshape(y, shape) if x.ndim == 3 else y


def _named_padding(window: Window) -> int | None:
    if not any(map(any, window.pads)) and min(window.leftover) >= 0:
        return int(schema.Padding.VALID)
    same = window_on(window.image, window.size, window.strides, "same", window.dilations)
    return schema.Padding.SAME if same == window else None


def _per_axis(option: str, sizes: Sequence[int]) -> dict[str, int]:
    """Options such as strideH and strideW."""
    sizes = (1, *sizes) if len(sizes) == 1 else sizes
    return {option.format(a): n for a, n in zip("DHW"[-len(sizes) :], sizes, strict=True)}


def conv(
    g: Graph, x: Value, weight: Value, bias: Any = None, *, groups: int, **geometry: Any
) -> Any:
    window = window_on(x.shape[2:], weight.shape[2:], **geometry)
    needs(x.ndim < 5 or groups == 1, "groups in three dimensions")
    padding = _named_padding(window)
    if padding is None:
        padded = (n + sum(pads) for n, pads in zip(window.image, window.pads, strict=True))
        x = g.PAD(x, [(0, 0), (0, 0), *window.pads], like=Var((*x.shape[:2], *padded), x.dtype))
    options = {
        "padding": schema.Padding.VALID if padding is None else padding,
        **_per_axis("stride{}", window.strides),
        **_per_axis("dilation{}Factor", window.dilations),
    }
    if x.ndim == 5:
        builtin, order = "CONV_3D", [2, 3, 4, 1, 0]
    elif 1 < groups == x.shape[1]:
        builtin, order = "DEPTHWISE_CONV_2D", [1, 2, 3, 0]
        options["depthMultiplier"] = weight.shape[0] // groups
    else:
        builtin, order = "CONV_2D", [0, 2, 3, 1]
    filters = transposed(g, _as_planes(g, weight), order)
    bias = np.zeros(weight.shape[0], x.dtype) if bias is None else bias
    return on_images(
        g, x, lambda image, y: getattr(g, builtin)(image, filters, bias, like=y, **options)
    )


def conv_transpose(
    g: Graph,
    x: Value,
    weight: Value,
    *bias: Value,
    groups: int,
    output_padding: Any,
    **geometry: Any,
) -> Any:
    window = transposed_window(x.shape[2:], weight.shape[2:], extra=output_padding, **geometry)
    padding = _named_padding(window)
    needs(
        x.ndim < 5 and groups == max(window.dilations) == 1 and padding is not None,
        "transposed convolution with groups, dilations, explicit padding or three dimensions",
    )
    filters = transposed(g, _as_planes(g, weight), [1, 2, 3, 0])
    options = {"padding": padding, **_per_axis("stride{}", window.strides)}
    return on_images(
        g, x, lambda image, y: g.TRANSPOSE_CONV(y.shape, filters, image, *bias, like=y, **options)
    )


def pool(
    builtin: str, g: Graph, x: Value, *, window: Any, count_padding: bool = False, **geometry: Any
) -> Any:
    at = window_on(x.shape[2:], window, **geometry)
    padding = _named_padding(at)
    needs(x.ndim < 5 and max(at.dilations) == 1, "pooling with dilations or three dimensions")
    needs(
        padding == schema.Padding.VALID or not (padding is None or count_padding),
        "such padding in pooling",
    )
    height, width = (1, *at.size)[-2:]
    options = {"filterHeight": height, "filterWidth": width, **_per_axis("stride{}", at.strides)}
    return on_images(
        g, x, lambda image, y: getattr(g, builtin)(image, like=y, padding=padding, **options)
    )


def resize(
    g: Graph, x: Value, *, size: Any, mode: str, coordinates: str, rounding: str, **cubic: Any
) -> Any:
    needs(x.ndim in (3, 4) and len(size) == x.ndim - 2, "resize of these axes")
    own_rounding = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
    needs(mode == "linear" or rounding == own_rounding, "such rounding")
    kernel = g.RESIZE_BILINEAR if mode == "linear" else g.RESIZE_NEAREST_NEIGHBOR
    options = {
        "alignCorners": coordinates == "align_corners",
        "halfPixelCenters": coordinates == "half_pixel",
    }
    return on_images(g, x, lambda image, y: kernel(image, y.shape[1:3], like=y, **options))


def local_response_norm(g: Graph, x: Value, *, size: int, alpha: float, **others: float) -> Any:
    needs(size % 2 and x.ndim in (3, 4), "even window, or image of this rank")
    options = {"radius": size // 2, "alpha": alpha / size, **others}
    return on_images(
        g, x, lambda image, y: g.LOCAL_RESPONSE_NORMALIZATION(image, like=y, **options)
    )


def blocks(builtin: str, g: Graph, x: Value, *, block: int, mode: str = "DCR") -> Any:
    return on_images(g, x, lambda image, y: getattr(g, builtin)(image, like=y, blockSize=block))
