"""MegEngine's own operator for each of ours that it has."""

from collections.abc import Callable
from typing import Any

import megengine
import numpy as np
from megengine import functional as mf

from conformance.adapters.support import needs
from conformance.adapters.unstable_sort import needs_no_ties
from conformance.ops.axes import axes_of, inverse, last_order
from conformance.ops.geometry import Window, transposed_window, window_on
from conformance.ops.shapes import slice_ranges

__all__ = ["OPS", "megengine"]


def _axes(x: Any, axis: Any) -> list[int]:
    return list(axes_of(x.ndim, axis))


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: Any, correction: float, keepdims: bool) -> Any:
        needs(correction == 0, "correction")
        return function(x, axis, keepdims)

    return call


def _cumulative_sum(x: Any, *, axis: int | None, include_initial: bool) -> Any:
    needs(not include_initial, "initial element")
    return mf.cumsum(x, (axis or 0) % x.ndim)


def _on_rows(kernel: Callable[[Any], Any], x: Any, axis: int) -> list[Any]:
    """Sorting works along the rows of a matrix."""
    order = last_order(x.ndim, axis)
    moved = mf.transpose(x, order)
    needs(x.size, "sorting of an empty tensor")
    results = kernel(moved.reshape(-1, moved.shape[-1]))
    return [mf.transpose(y.reshape(*moved.shape[:-1], -1), inverse(order)) for y in results]


def _sorted(x: Any, *, axis: int, descending: bool, stable: bool) -> list[Any]:
    if stable and descending:  # it then reverses equal elements too
        needs_no_ties(x.numpy(), axis)
    return _on_rows(lambda rows: mf.sort(rows, descending), x, axis)


def _norm(x: Any, *, axis: Any, keepdims: bool, ord: float) -> Any:
    return mf.norm(x, ord, _axes(x, axis) if axis is None else axis, keepdims)


def _logsumexp(x: Any, *, axis: Any, keepdims: bool) -> Any:
    needs(_axes(x, axis), "logsumexp over no axes")
    return mf.logsumexp(x, _axes(x, axis), keepdims)


def _matmul(a: Any, b: Any) -> Any:
    same_batch = a.shape[:-2] == b.shape[:-2] or min(a.ndim, b.ndim) <= 2
    needs(same_batch, "broadcasting of one batch against another")
    return mf.matmul(a, b)


def _slice(x: Any, **limits: Any) -> Any:
    """Its limits must lie within the axis."""
    parts = [part or range(0) for part in slice_ranges(x.shape, **limits)]
    return x[tuple(slice(p.start, None if p.stop < 0 else p.stop, p.step) for p in parts)]


def _gelu(x: Any, *, approximate: bool) -> Any:
    needs(not approximate, "approximate gelu")
    return mf.gelu(x)


def _where(condition: Any, x1: Any, x2: Any) -> Any:
    """It takes operands of one shape."""
    shape = np.broadcast_shapes(condition.shape, x1.shape, x2.shape)
    return mf.where(
        *(x if x.shape == shape else mf.broadcast_to(x, shape) for x in (condition, x1, x2))
    )


def _take(x: Any, indices: Any, *, axis: int | None) -> Any:
    return x[(slice(None),) * ((axis or 0) % x.ndim) + (indices,)]


def _take_along_axis(x: Any, indices: Any, *, axis: int) -> Any:
    axis %= x.ndim
    others = [a for a in range(x.ndim) if a != axis]
    needs(all(x.shape[a] == indices.shape[a] for a in others), "broadcasting in gather")
    return mf.gather(x, axis, indices)


def _flip(x: Any, *, axis: Any) -> Any:
    return x[tuple(slice(None, None, -1 if a in _axes(x, axis) else 1) for a in range(x.ndim))]


def _pad(x: Any, *, widths: Any, mode: str, value: float) -> Any:
    needs(mode != "wrap", "wrap padding")
    return mf.nn.pad(x, widths, mode, value)


def _split(x: Any, *, sections: Any, axis: int) -> Any:
    cuts = sections if isinstance(sections, int) else np.cumsum(sections[:-1]).tolist()
    return mf.split(x, cuts, axis % x.ndim)


def _repeat(x: Any, *, repeats: Any, axis: int | None) -> Any:
    needs(isinstance(repeats, int) and repeats > 0, "such repeats")
    return mf.repeat(x, repeats, axis if axis is None else axis % x.ndim)


def _roll(x: Any, *, shift: Any, axis: Any) -> Any:
    shared = isinstance(axis, tuple) and isinstance(shift, int)
    return mf.roll(x, (shift,) * len(axis) if shared else shift, axis)


def _depth_to_space(x: Any, *, block: int, mode: str) -> Any:
    needs(mode == "CRD", "DCR order")
    return mf.nn.pixel_shuffle(x, block)


def _even_padding(at: Window) -> tuple[int, ...]:
    needs(all(before == after for before, after in at.pads), "uneven padding")
    return tuple(before for before, _ in at.pads)


def _in_groups(weight: Any, groups: int) -> Any:
    return weight if groups == 1 else weight.reshape(groups, -1, *weight.shape[1:])


def _by_channel(bias: Any, x: Any) -> Any:
    return None if bias is None else bias.reshape(1, -1, *[1] * (x.ndim - 2))


def _conv(x: Any, weight: Any, bias: Any = None, *, groups: int, **geometry: Any) -> Any:
    at = window_on(x.shape[2:], weight.shape[2:], **geometry)
    sizes: Any = at.strides, _even_padding(at), at.dilations
    if x.ndim == 3:
        sizes = [size for (size,) in sizes]
    kernel = {3: mf.conv1d, 4: mf.conv2d, 5: mf.conv3d}[x.ndim]
    return kernel(x, _in_groups(weight, groups), _by_channel(bias, x), *sizes, groups)


def _conv_transpose(
    x: Any, weight: Any, bias: Any = None, *, groups: int, output_padding: Any, **geometry: Any
) -> Any:
    needs(x.ndim > 3, "1-D transposed convolution")
    at = transposed_window(x.shape[2:], weight.shape[2:], extra=output_padding, **geometry)
    sizes = at.strides, _even_padding(at), at.leftover, at.dilations
    kernel = mf.conv_transpose2d if x.ndim == 4 else mf.conv_transpose3d
    return kernel(x, _in_groups(weight, groups), _by_channel(bias, x), *sizes, groups)


def _pool_sizes(x: Any, *, window: Any, **geometry: Any) -> tuple[Any, ...]:
    at = window_on(x.shape[2:], window, **geometry)
    needs(x.ndim == 4, "pooling of other than 2-D images")
    needs(max(at.dilations) == 1 and not geometry["ceil_mode"], "dilation or ceil mode in pooling")
    return at.size, at.strides, _even_padding(at)


def _max_pool(x: Any, **attrs: Any) -> Any:
    needs(x.dtype != np.uint8, "pooling of uint8")
    return mf.max_pool2d(x, *_pool_sizes(x, **attrs))


def _avg_pool(x: Any, *, count_padding: bool, **attrs: Any) -> Any:
    mode = "average" if count_padding else "average_count_exclude_padding"
    return mf.avg_pool2d(x, *_pool_sizes(x, **attrs), mode)


def _resize(
    x: Any,
    *,
    size: Any,
    mode: str,
    coordinates: str,
    cubic_coefficient: float,
    exclude_outside: bool,
    rounding: str,
) -> Any:
    needs(x.ndim == 4 and len(size) == 2, "resize of other than two spatial axes")
    if mode == "linear":
        needs(coordinates in ("half_pixel", "align_corners"), f"{coordinates} coordinates")
        return mf.vision.interpolate(x, size, None, "bilinear", coordinates == "align_corners")
    if mode == "nearest":
        needs((coordinates, rounding) == ("asymmetric", "floor"), "such coordinates and rounding")
        return mf.vision.interpolate(x, size, None, "nearest")
    form = coordinates, cubic_coefficient, exclude_outside
    needs(form == ("half_pixel", -0.75, False), "such a cubic")
    return mf.vision.interpolate(x, size, None, "bicubic")


def _affine(scale: Any, bias: Any) -> tuple[bool, Any, Any]:
    needs((scale is None) == (bias is None), "scale without bias")
    return scale is not None, scale, bias


def _layer_norm(x: Any, scale: Any = None, bias: Any = None, *, axis: Any, epsilon: float) -> Any:
    axes = sorted(_axes(x, axis))
    needs(axes == list(range(axes[0], x.ndim)), "normalising of other than the last axes")
    shape = x.shape[axes[0] :]
    needs(scale is None or scale.shape == shape, "broadcasting of the scale")
    return mf.nn.layer_norm(x, shape, *_affine(scale, bias), epsilon)


def _group_norm(x: Any, scale: Any = None, bias: Any = None, *, groups: int, epsilon: float) -> Any:
    needs(x.ndim == 4, "kernel for other than 2-D images")
    return mf.nn.group_norm(x, groups, *_affine(scale, bias), epsilon)


def _instance_norm(x: Any, scale: Any = None, bias: Any = None, *, epsilon: float) -> Any:
    needs(x.ndim == 4, "kernel for other than 2-D images")
    return mf.nn.instance_norm(x, *_affine(scale, bias), epsilon)


def _batch_norm(x: Any, *statistics: Any, epsilon: float, training: bool) -> Any:
    needs(x.ndim == 4, "kernel for other than 2-D images")
    scale, bias, *moments = (_by_channel(given, x) for given in statistics)
    moments = [None, None] if training else moments
    return mf.batch_norm(x, *moments, scale, bias, training=training, eps=epsilon)


def _local_response_norm(x: Any, *, size: int, alpha: float, beta: float, bias: float) -> Any:
    needs(size % 2 and x.ndim == 4, "even window, or rank other than 4")
    return mf.nn.local_response_norm(x, size, bias, alpha / size, beta)


def _uniform(*, shape: Any, dtype: str, low: float, high: float) -> Any:
    needs(dtype == "float32", f"generator for {dtype}")
    return megengine.random.uniform(low, high, shape)


def _one_hot(indices: Any, *, depth: int, dtype: str) -> Any:
    return mf.one_hot(indices, depth).astype(dtype)


OPS: dict[str, Callable[..., Any]] = {
    "abs": mf.abs,
    "acos": mf.acos,
    "acosh": mf.acosh,
    "add": mf.add,
    "asin": mf.asin,
    "asinh": mf.asinh,
    "atan": mf.atan,
    "atan2": mf.atan2,
    "atanh": mf.atanh,
    "bitwise_left_shift": mf.left_shift,
    "bitwise_right_shift": mf.right_shift,
    "ceil": mf.ceil,
    "clip": mf.clip,
    "cos": mf.cos,
    "cosh": mf.cosh,
    "divide": mf.div,
    "equal": mf.equal,
    "exp": mf.exp,
    "expm1": mf.expm1,
    "floor": mf.floor,
    "floor_divide": mf.floor_div,
    "greater": mf.greater,
    "greater_equal": mf.greater_equal,
    "isinf": mf.isinf,
    "isnan": mf.isnan,
    "less": mf.less,
    "less_equal": mf.less_equal,
    "log": mf.log,
    "log1p": mf.log1p,
    "logaddexp": mf.logaddexp,
    "logical_and": mf.logical_and,
    "logical_not": mf.logical_not,
    "logical_or": mf.logical_or,
    "logical_xor": mf.logical_xor,
    "maximum": mf.maximum,
    "minimum": mf.minimum,
    "multiply": mf.mul,
    "negative": mf.neg,
    "not_equal": mf.not_equal,
    "pow": mf.pow,
    "remainder": mf.mod,
    "round": mf.round,
    "sign": mf.sign,
    "sin": mf.sin,
    "sinh": mf.sinh,
    "sqrt": mf.sqrt,
    "square": mf.square,
    "subtract": mf.sub,
    "tan": mf.tan,
    "tanh": mf.tanh,
    # Activations
    "gelu": _gelu,
    "hardsigmoid": mf.hsigmoid,
    "hardswish": mf.hswish,
    "leaky_relu": lambda x, alpha: mf.leaky_relu(x, alpha),
    "log_sigmoid": mf.logsigmoid,
    "log_softmax": lambda x, axis: mf.logsoftmax(x, axis),
    "prelu": mf.prelu,
    "relu": mf.relu,
    "relu6": mf.relu6,
    "sigmoid": mf.sigmoid,
    "silu": mf.silu,
    "softmax": lambda x, axis: mf.softmax(x, axis),
    "softplus": mf.softplus,
    # Reductions and products
    "argmax": mf.argmax,
    "argmin": mf.argmin,
    "cumulative_sum": _cumulative_sum,
    "linear": mf.linear,
    "logsumexp": _logsumexp,
    "matmul": _matmul,
    "max": mf.max,
    "mean": mf.mean,
    "min": mf.min,
    "prod": mf.prod,
    "std": _spread(mf.std),
    "sum": mf.sum,
    "top_k": lambda x, k, axis: _on_rows(lambda rows: mf.topk(rows, k, descending=True), x, axis),
    "var": _spread(mf.var),
    "vector_norm": _norm,
    # Shape and indexing
    "argsort": lambda x, **attrs: _sorted(x, **attrs)[1],
    "astype": lambda x, dtype: x.astype("int32" if dtype == "int64" else dtype),
    "broadcast_to": mf.broadcast_to,
    "concat": lambda *xs, axis: mf.concat(xs, axis),
    "copy": mf.copy,
    "depth_to_space": _depth_to_space,
    "expand_dims": mf.expand_dims,
    "flip": _flip,
    "one_hot": _one_hot,
    "pad": _pad,
    "permute_dims": lambda x, axes: mf.transpose(x, [a % len(axes) for a in axes]),
    "repeat": _repeat,
    "reshape": lambda x, shape: mf.reshape(x, shape),
    "roll": _roll,
    "slice": _slice,
    "sort": lambda x, **attrs: _sorted(x, **attrs)[0],
    "split": _split,
    "squeeze": mf.squeeze,
    "stack": lambda *xs, axis: mf.stack(xs, axis),
    "stop_gradient": lambda x: x.detach(),
    "take": _take,
    "take_along_axis": _take_along_axis,
    "tile": lambda x, repetitions: mf.tile(x, repetitions),
    "where": _where,
    # Layers
    "avg_pool": _avg_pool,
    "batch_norm": _batch_norm,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "layer_norm": _layer_norm,
    "local_response_norm": _local_response_norm,
    "max_pool": _max_pool,
    "normalize": lambda x, axis, ord, epsilon: mf.normalize(x, ord, axis, epsilon),
    "resize": _resize,
    # Random
    "dropout": lambda x, rate: mf.dropout(x, rate),
    "uniform": _uniform,
}
