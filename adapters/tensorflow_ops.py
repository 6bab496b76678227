"""TensorFlow's own operator for each of ours that it has."""

import os
from collections.abc import Callable
from typing import Any

# oneDNN changes more than rounding, so it is set, and recorded, and not left to the CPU.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf

from conformance.adapters.support import channels_first, channels_last, needs
from conformance.ops.geometry import Window, transposed_window, window_on
from conformance.ops.shapes import slices

__all__ = ["OPS", "tf"]

tnp = tf.experimental.numpy
v1 = tf.compat.v1

_REDUCTIONS = {
    "none": v1.losses.Reduction.NONE,
    "weighted_sum": v1.losses.Reduction.SUM,
    "weighted_mean": v1.losses.Reduction.MEAN,
    "weighted_sum_by_nonzero_weights": v1.losses.Reduction.SUM_BY_NONZERO_WEIGHTS,
}


def _loss_weights(weights: Any, rank: int) -> Any:
    """The v1 losses want a scalar, or weights of the loss's rank."""
    if weights is None:
        return 1.0
    if weights.shape.num_elements() == 1:
        return tf.reshape(weights, [])
    return tf.reshape(weights, [1] * (rank - len(weights.shape)) + list(weights.shape))


def _loss(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, labels: Any, weights: Any = None, *, reduction: str, **attrs: Any) -> Any:
        weights = _loss_weights(weights, len(x.shape))
        return function(
            labels, x, weights, reduction=_REDUCTIONS[reduction], loss_collection=None, **attrs
        )

    return call


def _axis_last(x: Any, axis: int) -> Any:
    return x if axis in (-1, len(x.shape) - 1) else tnp.moveaxis(x, axis, -1)


def _softmax_cross_entropy(
    logits: Any,
    labels: Any,
    weights: Any = None,
    *,
    axis: int,
    label_smoothing: float,
    reduction: str,
) -> Any:
    if weights is None and not label_smoothing and reduction == "none":
        return tf.nn.softmax_cross_entropy_with_logits(labels, logits, axis=axis)
    return v1.losses.softmax_cross_entropy(
        _axis_last(labels, axis),
        _axis_last(logits, axis),
        _loss_weights(weights, len(logits.shape) - 1),
        label_smoothing,
        loss_collection=None,
        reduction=_REDUCTIONS[reduction],
    )


def _sparse_cross_entropy(
    logits: Any, labels: Any, weights: Any = None, *, axis: int, reduction: str
) -> Any:
    logits = _axis_last(logits, axis)
    if weights is None and reduction == "none":
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    weights = _loss_weights(weights, len(labels.shape))
    return v1.losses.sparse_softmax_cross_entropy(
        labels, logits, weights, loss_collection=None, reduction=_REDUCTIONS[reduction]
    )


def _on_images(kernel: Callable[[Any], Any], x: Any) -> Any:
    rank = len(x.shape)
    return tf.transpose(kernel(tf.transpose(x, channels_last(rank))), channels_first(rank))


def _named_padding(window: Window) -> str | None:
    if not any(map(sum, window.pads)) and min(window.leftover) >= 0:
        return "VALID"
    same = window_on(window.image, window.size, window.strides, "same", window.dilations)
    return "SAME" if same == window else None


def _layout(image: Any) -> str:
    """Always given, since some gradients raise when it is left to its default."""
    return {3: "NWC", 4: "NHWC", 5: "NDHWC"}[len(image.shape)]


def _filters(weight: Any) -> Any:
    return tf.transpose(weight, [*range(2, len(weight.shape)), 1, 0])


def _biased(y: Any, bias: Any) -> Any:
    return y if bias is None else tf.nn.bias_add(y, bias)


def _conv(x: Any, weight: Any, bias: Any = None, *, groups: int, **geometry: Any) -> Any:
    window = window_on(tuple(x.shape[2:]), tuple(weight.shape[2:]), **geometry)
    needs(max(window.strides) == 1 or max(window.dilations) == 1, "strides together with dilations")
    padding = _named_padding(window)

    def kernel(image: Any) -> Any:
        image = image if padding else tf.pad(image, [(0, 0), *window.pads, (0, 0)])
        y = tf.nn.convolution(
            image,
            _filters(weight),
            window.strides,
            padding or "VALID",
            _layout(image),
            window.dilations,
        )
        return _biased(y, bias)

    return _on_images(kernel, x)


def _conv_transpose(
    x: Any, weight: Any, bias: Any = None, *, groups: int, output_padding: Any, **geometry: Any
) -> Any:
    window = transposed_window(
        tuple(x.shape[2:]), tuple(weight.shape[2:]), extra=output_padding, **geometry
    )
    padding = _named_padding(window)
    needs(groups == 1 and padding, "groups or explicit padding in a transposed convolution")
    shape = [x.shape[0], *window.image, weight.shape[1]]
    strides, dilations = list(window.strides), list(window.dilations)
    return _on_images(
        lambda image: _biased(
            tf.nn.conv_transpose(
                image, _filters(weight), shape, strides, padding, _layout(image), dilations
            ),
            bias,
        ),
        x,
    )


def _pool(kind: str, x: Any, *, window: Any, count_padding: bool = False, **geometry: Any) -> Any:
    at = window_on(tuple(x.shape[2:]), window, **geometry)
    padding = _named_padding(at)
    if (
        kind == "MAX"
        and not padding
        and len(at.size) == 2
        and max(at.dilations) == 1
        and not geometry["ceil_mode"]
    ):
        pads = [[0, 0], *map(list, at.pads), [0, 0]]
        return _on_images(lambda image: tf.nn.max_pool2d(image, at.size, at.strides, pads), x)
    needs(padding == "VALID" or (padding and not count_padding), "such padding in pooling")
    if max(at.dilations) == 1:
        kernel = tf.nn.max_pool if kind == "MAX" else tf.nn.avg_pool
        return _on_images(
            lambda image: kernel(image, list(at.size), list(at.strides), padding, _layout(image)), x
        )
    needs(max(at.strides) == 1 and padding == "VALID", "dilated pooling with strides or padding")
    return _on_images(
        lambda image: tf.nn.pool(
            image, at.size, kind, at.strides, padding, _layout(image), at.dilations
        ),
        x,
    )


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
    needs(len(x.shape) == 4 and len(size) == 2, "resize of other than two spatial axes")
    needs(coordinates != "pytorch_half_pixel", "pytorch_half_pixel coordinates")
    half = coordinates == "half_pixel"
    if mode == "nearest":
        needs(
            rounding == ("floor" if coordinates == "asymmetric" else "round_prefer_ceil"),
            "such rounding",
        )
    if mode == "cubic":
        needs(
            (cubic_coefficient, exclude_outside) == ((-0.5, True) if half else (-0.75, False)),
            "such a cubic",
        )
    kernels = {
        "nearest": tf.raw_ops.ResizeNearestNeighbor,
        "linear": tf.raw_ops.ResizeBilinear,
        "cubic": tf.raw_ops.ResizeBicubic,
    }
    corners = coordinates == "align_corners"
    return _on_images(
        lambda image: kernels[mode](
            images=image, size=size, align_corners=corners, half_pixel_centers=half
        ),
        x,
    )


def _batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any = None,
    variance: Any = None,
    *,
    epsilon: float,
    training: bool,
) -> Any:
    def kernel(image: Any) -> Any:
        moments = (
            tf.nn.moments(image, list(range(len(x.shape) - 1))) if training else (mean, variance)
        )
        return tf.nn.batch_normalization(image, *moments, bias, scale, epsilon)

    return _on_images(kernel, x)


def _local_response_norm(x: Any, *, size: int, alpha: float, beta: float, bias: float) -> Any:
    needs(size % 2 and len(x.shape) == 4, "even window, or rank other than 4")
    return _on_images(
        lambda image: tf.nn.local_response_normalization(
            image, size // 2, bias, alpha / size, beta
        ),
        x,
    )


def _normalize(x: Any, *, axis: int, ord: float, epsilon: float) -> Any:
    needs(ord == 2, "normalize with a floor for this norm")
    needs(x.dtype != tf.float16, "float16 that holds the square of epsilon")
    return tf.math.l2_normalize(x, axis, epsilon**2)


def _norm(x: Any, *, axis: Any, keepdims: bool, ord: float) -> Any:
    needs(
        ord > 0 and not isinstance(axis, tuple), "vector norm over several axes, or of this order"
    )
    return tf.norm(x, ord, axis, keepdims)


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: Any, correction: float, keepdims: bool) -> Any:
        needs(correction == 0, "correction")
        return function(x, axis, keepdims)

    return call


def _position(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: int | None, keepdims: bool) -> Any:
        if axis is None:
            return tf.reshape(function(tf.reshape(x, [-1])), [1] * len(x.shape) * keepdims)
        return tf.expand_dims(function(x, axis), axis) if keepdims else function(x, axis)

    return call


def _running(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: int | None, include_initial: bool) -> Any:
        if include_initial:  # an exclusive scan never reads its last element
            x = tf.pad(x, [(0, int(a == (axis or 0) % len(x.shape))) for a in range(len(x.shape))])
        return function(x, axis or 0, exclusive=include_initial)

    return call


def _truth(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: Any, keepdims: bool) -> Any:
        needs(x.dtype == tf.bool, "truth of numbers")
        return function(x, axis, keepdims)

    return call


def _top_k(x: Any, *, k: int, axis: int) -> Any:
    values, indices = tf.math.top_k(_axis_last(x, axis), k)
    results = values, tf.cast(indices, tf.int64)
    return [y if axis == -1 else tnp.moveaxis(y, -1, axis) for y in results]


def _pad(x: Any, *, widths: Any, mode: str, value: float) -> Any:
    needs(mode in ("constant", "reflect"), f"{mode} padding")
    return tf.pad(x, widths, mode, tf.cast(value, x.dtype) if x.dtype == tf.bool else value)


def _scatter_add(x: Any, indices: Any, updates: Any, *, axis: int) -> Any:
    needs(axis % len(x.shape) == 0, "scatter along a later axis")
    return tf.tensor_scatter_nd_add(x, indices[..., None], updates)


def _matmul(a: Any, b: Any) -> Any:
    if len(b.shape) == 1:
        return tf.tensordot(a, b, 1) if len(a.shape) == 1 else tf.linalg.matvec(a, b)
    return tf.linalg.matvec(b, a, transpose_a=True) if len(a.shape) == 1 else tf.matmul(a, b)


def _fixed(function: Callable[[Any], Any], **only: Any) -> Callable[..., Any]:
    def call(x: Any, **attrs: Any) -> Any:
        needs(attrs == only, f"such {', '.join(only)}")
        return function(x)

    return call


def _roll(x: Any, *, shift: Any, axis: Any) -> Any:
    if axis is None:
        return tf.reshape(tf.roll(tf.reshape(x, [-1]), shift, 0), x.shape)
    return tf.roll(
        x,
        [shift] * len(axis) if isinstance(axis, tuple) and isinstance(shift, int) else shift,
        axis,
    )


def _depth_to_space(x: Any, *, block: int, mode: str) -> Any:
    needs(mode == "DCR", "CRD order")
    return _on_images(lambda image: tf.nn.depth_to_space(image, block), x)


def _direction(descending: bool) -> str:
    return "DESCENDING" if descending else "ASCENDING"


def _axes(x: Any, axis: Any) -> list[int]:
    return (
        list(range(len(x.shape)))
        if axis is None
        else [axis]
        if isinstance(axis, int)
        else list(axis)
    )


OPS: dict[str, Callable[..., Any]] = {
    "abs": tf.abs,
    "acos": tf.acos,
    "acosh": tf.acosh,
    "add": tf.add,
    "asin": tf.asin,
    "asinh": tf.asinh,
    "atan": tf.atan,
    "atan2": tf.atan2,
    "atanh": tf.atanh,
    "bitwise_and": tf.bitwise.bitwise_and,
    "bitwise_invert": tf.bitwise.invert,
    "bitwise_left_shift": tf.bitwise.left_shift,
    "bitwise_or": tf.bitwise.bitwise_or,
    "bitwise_right_shift": tf.bitwise.right_shift,
    "bitwise_xor": tf.bitwise.bitwise_xor,
    "ceil": tf.math.ceil,
    "clip": tf.clip_by_value,
    "cos": tf.cos,
    "cosh": tf.cosh,
    "digamma": tf.math.digamma,
    "divide": tf.realdiv,
    "equal": tf.equal,
    "erf": tf.math.erf,
    "erfc": tf.math.erfc,
    "exp": tf.exp,
    "exp2": tnp.exp2,
    "expm1": tf.math.expm1,
    "floor": tf.floor,
    "floor_divide": tf.math.floordiv,
    "fmod": tf.truncatemod,
    "greater": tf.greater,
    "greater_equal": tf.greater_equal,
    "hypot": tnp.hypot,
    "isfinite": tf.math.is_finite,
    "isinf": tf.math.is_inf,
    "isnan": tf.math.is_nan,
    "less": tf.less,
    "less_equal": tf.less_equal,
    "lgamma": tf.math.lgamma,
    "log": tf.math.log,
    "log10": tnp.log10,
    "log1p": tf.math.log1p,
    "log2": tnp.log2,
    "logaddexp": tnp.logaddexp,
    "logical_and": tf.logical_and,
    "logical_not": tf.logical_not,
    "logical_or": tf.logical_or,
    "logical_xor": tf.math.logical_xor,
    "maximum": tf.maximum,
    "minimum": tf.minimum,
    "multiply": tf.multiply,
    "negative": tf.negative,
    "not_equal": tf.not_equal,
    "pow": tf.pow,
    "reciprocal": tf.math.reciprocal,
    "remainder": tf.math.floormod,
    "round": tf.round,
    "rsqrt": tf.math.rsqrt,
    "safe_divide": tf.math.divide_no_nan,
    "sign": tf.sign,
    "sin": tf.sin,
    "sinc": tnp.sinc,
    "sinh": tf.sinh,
    "sqrt": tf.sqrt,
    "square": tf.square,
    "squared_difference": tf.math.squared_difference,
    "subtract": tf.subtract,
    "tan": tf.tan,
    "tanh": tf.tanh,
    "trunc_divide": tf.truncatediv,
    "xlogy": tf.math.xlogy,
    # Activations
    "elu": _fixed(tf.nn.elu, alpha=1),
    "gelu": tf.nn.gelu,
    "leaky_relu": tf.nn.leaky_relu,
    "log_sigmoid": tf.math.log_sigmoid,
    "log_softmax": tf.nn.log_softmax,
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "selu": tf.nn.selu,
    "sigmoid": tf.sigmoid,
    "silu": tf.nn.silu,
    "softmax": tf.nn.softmax,
    "softplus": tf.math.softplus,
    "softsign": tf.nn.softsign,
    # Reductions
    "all": _truth(tf.reduce_all),
    "any": _truth(tf.reduce_any),
    "argmax": _position(tf.argmax),
    "argmin": _position(tf.argmin),
    "count_nonzero": tf.math.count_nonzero,
    "cumulative_logsumexp": tf.math.cumulative_logsumexp,
    "cumulative_prod": _running(tf.math.cumprod),
    "cumulative_sum": _running(tf.cumsum),
    "logsumexp": tf.reduce_logsumexp,
    "max": tf.reduce_max,
    "mean": tf.reduce_mean,
    "min": tf.reduce_min,
    "prod": tf.reduce_prod,
    "segment_max": lambda x, ids, segments: tf.math.unsorted_segment_max(x, ids, segments),
    "segment_sum": lambda x, ids, segments: tf.math.unsorted_segment_sum(x, ids, segments),
    "std": _spread(tf.math.reduce_std),
    "sum": tf.reduce_sum,
    "top_k": _top_k,
    "var": _spread(tf.math.reduce_variance),
    "vector_norm": _norm,
    # Products
    "einsum": lambda *xs, equation: tf.einsum(equation, *xs),
    "matmul": _matmul,
    "tensordot": tf.tensordot,
    # Shape and indexing
    "argsort": lambda x, axis, descending, stable: tf.cast(
        tf.argsort(x, axis, _direction(descending), stable), tf.int64
    ),
    "astype": lambda x, dtype: tf.cast(x, tf.as_dtype(dtype)),
    "broadcast_to": lambda x, shape: tf.broadcast_to(x, tf.constant(shape, tf.int32)),
    "concat": lambda *xs, axis: tf.concat(xs, axis),
    "copy": tf.identity,
    "depth_to_space": _depth_to_space,
    "expand_dims": tf.expand_dims,
    "flip": lambda x, axis: tf.reverse(x, _axes(x, axis)),
    "gather_nd": tf.gather_nd,
    "list_diff": lambda x, y: tf.raw_ops.ListDiff(x=x, y=y, out_idx=tf.int64),
    "one_hot": lambda indices, depth, dtype: tf.one_hot(indices, depth, dtype=tf.as_dtype(dtype)),
    "pad": _pad,
    "permute_dims": lambda x, axes: tf.transpose(x, [a % len(axes) for a in axes]),
    "repeat": tf.repeat,
    "reshape": tf.reshape,
    "roll": _roll,
    "scatter_add": _scatter_add,
    "searchsorted": lambda x1, x2, side: tf.reshape(
        tf.searchsorted(x1, tf.reshape(x2, [-1]), side, tf.int64), x2.shape
    ),
    "slice": lambda x, **limits: x[slices(**limits)],
    "sort": lambda x, axis, descending, stable: tf.sort(x, axis, _direction(descending)),
    "space_to_depth": lambda x, block: _on_images(
        lambda image: tf.nn.space_to_depth(image, block), x
    ),
    "split": lambda x, sections, axis: tf.split(x, sections, axis),
    "squeeze": lambda x, axis: tf.squeeze(x, _axes(x, axis)),
    "stack": lambda *xs, axis: tf.stack(xs, axis),
    "stop_gradient": tf.stop_gradient,
    "take": lambda x, indices, axis: tf.gather(x, indices, axis=axis or 0),
    "take_along_axis": tnp.take_along_axis,
    "tile": lambda x, repetitions: tnp.tile(x, repetitions),
    "tril": tnp.tril,
    "triu": tnp.triu,
    "where": tf.where,
    # Layers
    "avg_pool": lambda x, **attrs: _pool("AVG", x, **attrs),
    "batch_norm": _batch_norm,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "local_response_norm": _local_response_norm,
    "max_pool": lambda x, **attrs: _pool("MAX", x, **attrs),
    "normalize": _normalize,
    "resize": _resize,
    # Random
    "dropout": tf.nn.dropout,
    "uniform": lambda shape, dtype, low, high: tf.random.uniform(
        shape, low, high, tf.as_dtype(dtype)
    ),
    # Losses
    "absolute_difference": _loss(v1.losses.absolute_difference),
    "hinge_loss": _loss(v1.losses.hinge_loss),
    "huber_loss": _loss(v1.losses.huber_loss),
    "log_loss": _loss(v1.losses.log_loss),
    "mean_squared_error": _loss(v1.losses.mean_squared_error),
    "sigmoid_cross_entropy": _loss(v1.losses.sigmoid_cross_entropy),
    "softmax_cross_entropy": _softmax_cross_entropy,
    "sparse_softmax_cross_entropy": _sparse_cross_entropy,
}
