"""Convolution and pooling, channels first."""

import math
from typing import Any

import numpy as np

from conformance.dtypes import FLOATS
from conformance.ops.axes import along, kept, reshaped, transposed
from conformance.ops.conventions import Choice
from conformance.ops.geometry import Padding, Sizes, Window, transposed_window, window_on
from conformance.ops.marks import no_slope, undefined
from conformance.ops.operator import composite, require
from conformance.ops.ordering import Winners, lowest
from conformance.ops.products import with_bias
from conformance.ops.samples import RANKED, edge, long, main
from conformance.ops.shapes import filled, taken_from
from conformance.ops.tracing import Tensor, full, table, xp


def _patches(x: Tensor, window: Window, outside: float) -> Tensor:
    """[batch, channel, element of the window, position]."""
    taps, area = window.taps()[0], math.prod(window.image)
    flat = reshaped(x, (*x.shape[:2], area))
    return taken_from(filled(flat, 2, 0, int(taps.max() == area), outside), taps, 2)


def _overlaid(patches: Tensor, window: Window) -> Tensor:
    """The image that these patches add up to."""
    area = math.prod(window.image)
    canvas = full(0, patches.dtype, (*patches.shape[:2], area + 1))
    total = xp.scatter_add(canvas, table(window.taps()[0], "int64"), patches, axis=2)
    return reshaped(along(total, 2, 0, area), (*patches.shape[:2], *window.image))


def _biased(y: Tensor, bias: Tensor | None, terms: int) -> Tensor:
    if bias is None:
        return y
    require(bias.shape == y.shape[1:2], f"the bias {bias} does not fit {y.shape[1]} channels")
    return with_bias(y, reshaped(bias, (bias.size,) + (1,) * (y.ndim - 2)), terms)


def _over_zeros(y: Tensor, weight: Tensor) -> Tensor:
    """A kernel may multiply by the zeros round an image or skip them, which NaN would show."""
    return undefined(y, ~xp.all(xp.isfinite(weight)))


def _filters(x: Tensor, weight: Tensor, groups: int) -> Tensor:
    """[group, the weight's first axis, its other axes]."""
    require(x.ndim == weight.ndim >= 3, f"{x} and its weight {weight} must have one rank, from 3")
    require(groups > 0 and weight.shape[0] % groups == 0, f"{groups} groups do not divide {weight}")
    return reshaped(weight, (groups, weight.shape[0] // groups, math.prod(weight.shape[1:])))


@composite(
    samples=[
        main("2d", (1, 3, 5, 7), (4, 3, 2, 3), (4,)),
        edge("1d-strided", (2, 2, 16), (3, 2, 4), strides=3, padding=((2, 1),)),
        edge("same-even", (1, 2, 6, 5), (2, 2, 2, 4), padding="same"),
        edge("same-strided", (1, 2, 6, 7), (3, 2, 3, 3), strides=(2, 2), padding="same"),
        edge("dilated", (1, 2, 7, 7), (2, 2, 2, 3), dilations=(3, 2), padding=((1, 1), (2, 2))),
        edge("grouped", (2, 4, 4, 4), (6, 2, 3, 3), (6,), groups=2),
        edge("depthwise", (1, 16, 4, 4), (16, 1, 3, 3), groups=16, padding="same"),
        edge("pointwise", (1, 33, 2, 3), (7, 33, 1, 1)),
        edge("3d", (1, 2, 3, 4, 4), (2, 2, 2, 2, 3), strides=(1, 2, 1)),
        edge("window-past-input", (1, 1, 2, 2), (2, 1, 5, 5), padding="same"),
        edge("no-batch", (0, 2, 4, 4), (2, 2, 3, 3)),
        long("56x56", (1, 8, 56, 56), (8, 8, 3, 3), padding="same"),
        long("deep", (1, 256, 3, 3), (4, 256, 3, 3)),
        long("17-to-33", (1, 17, 8, 8), (33, 17, 3, 3), padding="same"),
        edge("depthwise-twice", (1, 3, 4, 5), (6, 1, 3, 3), (6,), groups=3),
    ]
)
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilations: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    filters = _filters(x, weight, groups)
    require(x.shape[1] == weight.shape[1] * groups, f"the channels of {x} do not fit {weight}")
    window = window_on(x.shape[2:], weight.shape[2:], strides, padding, dilations)
    batch, terms = x.shape[0], filters.shape[2]
    columns = reshaped(_patches(x, window, 0), (batch, groups, terms, math.prod(window.positions)))
    y = reshaped(filters @ columns, (batch, weight.shape[0], *window.positions))
    return _biased(_over_zeros(y, weight) if any(map(sum, window.pads)) else y, bias, terms)


@composite(
    samples=[
        main("2d", (1, 3, 3, 4), (3, 2, 2, 3), (2,)),
        edge("1d-strided", (2, 2, 7), (2, 3, 4), strides=3, padding=((1, 1),), output_padding=2),
        edge("same-strided", (1, 2, 3, 4), (2, 3, 3, 3), strides=2, padding="same"),
        edge("stride-past-window", (1, 1, 3, 3), (1, 2, 2, 2), strides=3),
        edge("dilated", (1, 2, 4, 4), (2, 2, 2, 3), dilations=(3, 2)),
        edge("grouped", (1, 4, 3, 3), (4, 3, 2, 2), (6,), groups=2),
        edge("3d", (1, 2, 2, 3, 2), (2, 2, 2, 2, 3), strides=(1, 2, 1)),
        edge("depthwise-twice", (1, 3, 3, 4), (3, 2, 2, 2), groups=3),
    ]
)
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sizes = 1,
    padding: Padding = "valid",
    dilations: Sizes = 1,
    groups: int = 1,
    output_padding: Sizes = 0,
) -> Tensor:
    filters = _filters(x, weight, groups)
    require(x.shape[1] == weight.shape[0], f"the channels of {x} do not fit {weight}")
    size = weight.shape[2:]
    window = transposed_window(x.shape[2:], size, strides, padding, dilations, output_padding)
    batch, area = x.shape[0], math.prod(window.positions)
    columns = transposed(filters) @ reshaped(x, (batch, groups, filters.shape[1], area))
    patches = reshaped(columns, (batch, groups * weight.shape[1], math.prod(size), area))
    return _biased(
        _over_zeros(_overlaid(patches, window), weight), bias, filters.shape[1] * math.prod(size)
    )


_POOLS = [
    main("2d", (1, 2, 6, 7), window=(2, 3), strides=(2, 2)),
    edge("1d", (2, 3, 33), window=(4,), strides=(3,), padding=((2, 1),)),
    edge("same", (1, 2, 5, 6), window=(3, 2), strides=(2, 1), padding="same"),
    edge("padded", (1, 16, 4, 4), window=(3, 3), strides=(1, 1), padding=((1, 1), (1, 1))),
    edge("ceil", (1, 1, 6, 7), window=(3, 2), strides=(2, 2), ceil_mode=True),
    edge("ceil-padded", (1, 1, 5), window=(2,), strides=(2,), padding=((1, 1),), ceil_mode=True),
    edge("dilated", (1, 1, 7, 7), window=(2, 2), strides=(1, 1), dilations=(2, 3)),
    edge("3d", (1, 2, 3, 4, 4), window=(2, 2, 2), strides=(1, 2, 2)),
    edge("window-past-input", (1, 2, 2, 3), window=(5, 5), strides=(1, 1), padding="same"),
    edge("window1", (1, 2, 7), window=(1,), strides=(2,)),
]


def _pool_window(x: Tensor, window: Sizes, **attrs: Any) -> Window:
    found = window_on(x.shape[2:], window, **attrs)
    covered = (found.taps()[0] < math.prod(found.image)).any(axis=0)
    require(covered.all(), "a window lies wholly in the padding")
    return found


# ONNX's own node tests and reference evaluator have the second; PyTorch and ONNX Runtime the first.
_OVERHANG = Choice(
    "avg_pool-overhang",
    {
        "left-out": "In ceil mode, what a window covers beyond the padding does not count.",
        "counted": "In ceil mode, what a window covers beyond the padding counts as padding.",
    },
)
_POOL_SCAN = Choice(
    "max_pool-window-by",
    {
        "rows": "Which tied element is first or last goes row by row.",
        "columns": "Which tied element is first or last goes column by column.",
    },
)
_POOL_WINNERS = Winners("max_pool-ties")


@composite(dtypes=(*FLOATS, "int8", "uint8"), domains=(RANKED,), samples=_POOLS)
def max_pool(
    x: Tensor,
    *,
    window: Sizes,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    dilations: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    at = _pool_window(
        x, window, strides=strides, padding=padding, dilations=dilations, ceil_mode=ceil_mode
    )
    return reshaped(xp.max(_patches(x, at, lowest(x.dtype)), axis=2), (*x.shape[:2], *at.positions))


@max_pool.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    at = _pool_window(x, **attrs)
    patches = xp.stop_gradient(_patches(x, at, -math.inf))
    best = xp.max(patches, axis=2)
    tied = xp.count_nonzero(xp.equal(patches, kept(best, patches, 2)), axis=2) > 1
    if len(at.size) > 1 and _POOL_SCAN.pick(tied) == "columns":
        order = np.arange(patches.shape[2]).reshape(at.size).T.ravel()
        by_columns = _POOL_WINNERS.shares(taken_from(patches, order, 2), best, 2)
        shares = taken_from(by_columns, np.argsort(order), 2)
    else:
        shares = _POOL_WINNERS.shares(patches, best, 2)
    g = no_slope(reshaped(g, best.shape), tied)
    return _overlaid(kept(g, patches, 2) * shares, at)


@composite(
    samples=[
        *_POOLS,
        edge(
            "counted",
            (1, 2, 4, 5),
            window=3,
            strides=2,
            padding=((1, 1), (1, 1)),
            count_padding=True,
        ),
        edge(
            "counted-ceil",
            (1, 1, 6),
            window=3,
            strides=2,
            padding=((1, 1),),
            ceil_mode=True,
            count_padding=True,
        ),
        long("global-56x56", (1, 2, 56, 56), window=(56, 56)),
    ]
)
def avg_pool(
    x: Tensor,
    *,
    window: Sizes,
    strides: Sizes | None = None,
    padding: Padding = "valid",
    dilations: Sizes = 1,
    ceil_mode: bool = False,
    count_padding: bool = False,
) -> Tensor:
    at = _pool_window(
        x, window, strides=strides, padding=padding, dilations=dilations, ceil_mode=ceil_mode
    )
    taps, padded = at.taps()
    if count_padding and not padded.all() and _OVERHANG.pick() == "counted":
        padded = padded | True
    counts = (padded if count_padding else taps < math.prod(at.image)).sum(axis=0)
    y = xp.sum(_patches(x, at, 0) / table(counts * 1.0, x.dtype), axis=2)
    return reshaped(y, (*x.shape[:2], *at.positions))
