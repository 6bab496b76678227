"""MNN's own operator for each of ours that its Python package has.

The wrappers in `MNN.expr` put a cast in front of many of these, which loses the gradient without a
word, so the table calls the functions that they wrap.
"""

import itertools
from collections.abc import Callable
from typing import Any

import MNN
import numpy as np
from _mnncengine import _expr as expr

from conformance.adapters.support import needs
from conformance.adapters.unstable_sort import needs_no_ties
from conformance.ops.axes import axes_of
from conformance.ops.geometry import Window, transposed_window, window_on
from conformance.ops.shapes import slice_ranges

__all__ = ["MNN", "OPS", "expr", "take"]

_SEEDS = itertools.count(1)
_SELU = (1.0507009873554805, 1.6732632423543772)


def _ints(values: Any) -> Any:
    array = np.array(values, np.int32)
    return expr.const(array, list(array.shape), expr.NCHW, expr.int)


def _axes(x: Any, axis: Any) -> list[int]:
    return list(axes_of(x.ndim, axis))


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: Any, keepdims: bool) -> Any:
        needs(axis != (), "reduction over no axes")
        return function(x, _axes(x, axis), keepdims)

    return call


def _truth(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: Any, keepdims: bool) -> Any:
        needs(x.dtype == expr.int, "truth of floating-point numbers")
        return _reduction(function)(x, axis=axis, keepdims=keepdims)

    return call


def _position(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: int | None, keepdims: bool) -> Any:
        found = function(expr.reshape(x, [-1]), 0) if axis is None else function(x, axis % x.ndim)
        return expr.unsqueeze(found, _axes(x, axis)) if keepdims else found

    return call


def _running(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: int | None, include_initial: bool) -> Any:
        needs(not include_initial, "initial element")
        return function(x, (axis or 0) % x.ndim)

    return call


def _of_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an operator whose public wrapper would cast integers to float32."""

    def call(*xs: Any, **attrs: Any) -> Any:
        needs(xs[0].dtype == expr.float, "integer kernel")
        return function(*xs, **attrs)

    return call


def _astype(x: Any, *, dtype: str) -> Any:
    if dtype == "bool":  # it has no such type: its comparisons give 0 or 1 as int32
        return expr.not_equal(x, expr.zeros_like(x))
    return expr.cast(x, expr.float if dtype == "float32" else expr.int)


def _gelu(x: Any, *, approximate: bool) -> Any:
    needs(approximate, "exact gelu")
    return expr.gelu(x)


def _matmul(a: Any, b: Any) -> Any:
    return expr.matmul(a, b, False, False)


def _check_indices(indices: Any) -> None:
    needs(indices.read().min() >= 0, "negative indices: they read zeros")


def _gather_nd(x: Any, indices: Any) -> Any:
    _check_indices(indices)
    return expr.gather_nd(x, indices)


def take(
    x: Any, indices: Any, *, axis: int | None, gather: Callable[..., Any] = expr.gather
) -> Any:
    """Its gather works along the first axis."""
    _check_indices(indices)
    axis, count = (axis or 0) % x.ndim, indices.ndim
    if axis == 0:
        return gather(x, indices)
    y = gather(expr.transpose(x, [axis, *range(axis), *range(axis + 1, x.ndim)]), indices)
    return expr.transpose(
        y, [*range(count, count + axis), *range(count), *range(count + axis, y.ndim)]
    )


def _slice(x: Any, **limits: Any) -> Any:
    parts = slice_ranges(tuple(x.shape), **limits)
    to_the_start = sum(1 << axis for axis, part in enumerate(parts) if part.stop < 0)
    bounds = ([getattr(part, name) for part in parts] for name in ("start", "stop", "step"))
    return expr.strided_slice(x, *map(_ints, bounds), 0, to_the_start, 0, 0, 0)


def _sort(x: Any, positions: bool, *, axis: int, descending: bool, stable: bool) -> Any:
    # The order of equal elements shows in their positions, and in a gradient.
    if stable and (positions or x.dtype == expr.float):
        needs_no_ties(x.read(), axis)
    return expr.sort(x, axis, positions, descending)


def _flip(x: Any, *, axis: Any) -> Any:
    for one in _axes(x, axis):
        x = expr.reverse(x, _ints([one]))
    return x


def _pad(x: Any, *, widths: Any, mode: str, value: float) -> Any:
    needs(mode == "reflect" or (mode, value) == ("constant", 0), "such padding")
    return expr.pad(x, _ints(widths), expr.REFLECT if mode == "reflect" else expr.CONSTANT)


def _tile(x: Any, *, repetitions: Any) -> Any:
    needs(len(repetitions) == x.ndim, "tile with other than one count an axis")
    return expr.tile(x, _ints(repetitions))


def _triangle(x: Any, below: int, above: int, k: int) -> Any:
    needs(k >= 0, "band that leaves out the diagonal")
    return expr.matrix_band_part(x, _ints(below), _ints(above))


def _one_hot(indices: Any, *, depth: int, dtype: str) -> Any:
    needs(dtype == "float32", f"one_hot in {dtype}")
    return expr.one_hot(indices, depth, 1.0, 0.0, -1)


def _depth_to_space(x: Any, *, block: int, mode: str) -> Any:
    needs(mode == "DCR", "CRD order")
    return expr.depth_to_space(x, block)


def _split(x: Any, *, sections: Any, axis: int) -> Any:
    sizes = [sections] if isinstance(sections, int) else list(sections)
    needs(isinstance(sections, int) or len(sizes) > 1, "split into one part of a given size")
    return expr.split(x, sizes, axis % x.ndim)


def _on_images(kernel: Callable[[Any], Any], x: Any) -> Any:
    needs(x.ndim == 4 and x.dtype == expr.float, "kernel for other than 2-D float32 images")
    return expr.convert(kernel(expr.convert(x, expr.NC4HW4)), expr.NCHW)


def _padding(window: Window, asked: Any) -> tuple[Any, list[int]]:
    """The mode and the widths. Like all of MNN's pairs, they give the width before the height."""
    if isinstance(asked, str):
        return (expr.SAME if asked == "same" else expr.VALID), [0, 0]
    needs(all(before == after for before, after in window.pads), "uneven padding")
    return expr.CAFFE, [before for before, _ in window.pads[::-1]]


def _convolution(
    function: Callable[..., Any],
    x: Any,
    weight: Any,
    bias: Any,
    at: Window,
    groups: int,
    asked: Any,
) -> Any:
    mode, pads = _padding(at, asked)
    strides, dilations = list(at.strides[::-1]), list(at.dilations[::-1])
    return _on_images(
        lambda image: function(image, weight, bias, strides, pads, dilations, groups, mode), x
    )


def _no_bias(channels: int) -> Any:
    return expr.const(np.zeros(channels, np.float32), [channels])


def _conv(x: Any, weight: Any, bias: Any = None, *, groups: int, **geometry: Any) -> Any:
    at = window_on(tuple(x.shape[2:]), tuple(weight.shape[2:]), **geometry)
    bias = _no_bias(weight.shape[0]) if bias is None else bias
    return _convolution(expr.conv2d, x, weight, bias, at, groups, geometry["padding"])


def _conv_transpose(
    x: Any, weight: Any, bias: Any = None, *, groups: int, output_padding: Any, **geometry: Any
) -> Any:
    needs(groups == 1, "stated layout of the weights of a grouped transposed convolution")
    needs(not np.any(output_padding), "output padding")
    at = transposed_window(tuple(x.shape[2:]), tuple(weight.shape[2:]), extra=0, **geometry)
    bias = _no_bias(weight.shape[1]) if bias is None else bias
    return _convolution(expr.conv2d_transpose, x, weight, bias, at, groups, geometry["padding"])


def _pool(
    function: Callable[..., Any], x: Any, *, window: Any, count_padding: bool = False, **more: Any
) -> Any:
    at = window_on(tuple(x.shape[2:]), window, **more)
    named = isinstance(more["padding"], str) and not more["ceil_mode"]
    needs(named and not count_padding and max(at.dilations) == 1, "such padding or dilation")
    mode, pads = _padding(at, more["padding"])
    size, strides = list(at.size[::-1]), list(at.strides[::-1])
    return _on_images(lambda image: function(image, size, strides, mode, pads), x)


def _uniform(*, shape: Any, dtype: str, low: float, high: float) -> Any:
    drawn = expr.randomuniform(_ints(shape), expr.float, low, high, next(_SEEDS), next(_SEEDS))
    drawn.fix_as_const()  # a lazy variable could draw again for the gradient
    return drawn


OPS: dict[str, Callable[..., Any]] = {
    "abs": expr.abs,
    "acos": expr.acos,
    "acosh": expr.acosh,
    "add": expr.add,
    "asin": expr.asin,
    "asinh": expr.asinh,
    "atan": expr.atan,
    "atan2": expr.atan2,
    "atanh": expr.atanh,
    "bitwise_and": expr.bitwise_and,
    "bitwise_or": expr.bitwise_or,
    "bitwise_xor": expr.bitwise_xor,
    "ceil": expr.ceil,
    "cos": expr.cos,
    "cosh": expr.cosh,
    "divide": expr.divide,
    "equal": expr.equal,
    "erf": expr.erf,
    "erfc": expr.erfc,
    "exp": expr.exp,
    "expm1": expr.expm1,
    "floor": expr.floor,
    "floor_divide": expr.floordiv,
    "fmod": _of_floats(expr.mod),
    "greater": expr.greater,
    "greater_equal": expr.greater_equal,
    "less": expr.less,
    "less_equal": expr.less_equal,
    "log": expr.log,
    "log1p": expr.log1p,
    # Booleans are 0 or 1 in int32, and for those the bitwise operators are the logical ones.
    "logical_and": expr.bitwise_and,
    "logical_not": lambda x: expr.equal(x, _ints(0)),
    "logical_or": expr.logical_or,
    "logical_xor": expr.bitwise_xor,
    "maximum": expr.maximum,
    "minimum": expr.minimum,
    "multiply": expr.multiply,
    "negative": expr.negative,
    "not_equal": expr.not_equal,
    "pow": expr.pow,
    "reciprocal": expr.reciprocal,
    "remainder": expr.floormod,
    "round": expr.round,
    "rsqrt": expr.rsqrt,
    "sign": expr.sign,
    "sin": expr.sin,
    "sinh": expr.sinh,
    "sqrt": expr.sqrt,
    "square": _of_floats(expr.square),
    "squared_difference": expr.squared_difference,
    "subtract": expr.subtract,
    "tan": expr.tan,
    "tanh": expr.tanh,
    # Activations
    "elu": lambda x, alpha: expr.elu(x, alpha),
    "gelu": _gelu,
    "leaky_relu": lambda x, alpha: expr.relu(x, alpha),
    "relu": lambda x: expr.relu(x, 0.0),
    "relu6": lambda x: expr.relu6(x, 0.0, 6.0),
    "selu": lambda x: expr.selu(x, *_SELU),
    "sigmoid": expr.sigmoid,
    "softmax": lambda x, axis: expr.softmax(x, axis),
    "softplus": expr.softplus,
    "softsign": expr.softsign,
    # Reductions and products
    "all": _truth(expr.reduce_all),
    "any": _truth(expr.reduce_any),
    "argmax": _position(expr.argmax),
    "argmin": _position(expr.argmin),
    "cumulative_prod": _of_floats(_running(expr.cumprod)),
    "cumulative_sum": _running(expr.cumsum),
    "matmul": _of_floats(_matmul),
    "max": _reduction(expr.reduce_max),
    "mean": _reduction(expr.reduce_mean),
    "min": _reduction(expr.reduce_min),
    "prod": _reduction(expr.reduce_prod),
    "sum": _reduction(expr.reduce_sum),
    # Shape and indexing
    "argsort": lambda x, **attrs: _sort(x, True, **attrs),
    "astype": _astype,
    "broadcast_to": lambda x, shape: expr.broadcast_to(x, _ints(shape)),
    "concat": lambda *xs, axis: expr.concat(list(xs), axis),
    "copy": lambda x: expr.clone(x, False),
    "depth_to_space": _depth_to_space,
    "expand_dims": lambda x, axis: expr.unsqueeze(x, [axis % (x.ndim + 1)]),
    "flip": _flip,
    "gather_nd": _gather_nd,
    "one_hot": _one_hot,
    "pad": _pad,
    "permute_dims": lambda x, axes: expr.transpose(x, [a % len(axes) for a in axes]),
    "reshape": lambda x, shape: expr.reshape(x, list(shape)),
    "slice": _slice,
    "sort": lambda x, **attrs: _sort(x, False, **attrs),
    "space_to_depth": lambda x, block: expr.space_to_depth(x, block),
    "split": _split,
    "squeeze": lambda x, axis: expr.squeeze(x, _axes(x, axis)),
    "stack": lambda *xs, axis: expr.stack(list(xs), axis),
    "stop_gradient": lambda x: expr.clone(x, True),
    "take": take,
    "tile": _tile,
    "tril": _of_floats(lambda x, k: _triangle(x, -1, k, k)),
    "triu": _of_floats(lambda x, k: _triangle(x, -k, -1, -k)),
    "where": expr.select,
    # Layers
    "avg_pool": lambda x, **attrs: _pool(expr.avg_pool, x, **attrs),
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "max_pool": lambda x, **attrs: _pool(expr.max_pool, x, **attrs),
    # Random
    "dropout": lambda x, rate: MNN.nn.dropout(rate)(x),
    "uniform": _uniform,
}
