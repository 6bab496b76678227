"""ONNX's own operator for each of ours that it has."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from conformance.adapters.onnx_graph import ELEMENT_TYPES, Graph, Table, Value
from conformance.adapters.support import needs
from conformance.dtypes import FLOATS, narrow
from conformance.ops.axes import axes_of, with_length
from conformance.ops.geometry import Window, transposed_window, window_on
from conformance.ops.shapes import slice_ranges, split_sizes
from conformance.program import Program


def _reduce(op_type: str, g: Graph, x: Value, *, axis: Any, keepdims: bool) -> Any:
    if axis == ():
        return getattr(g, op_type)(x, keepdims=int(keepdims), noop_with_empty_axes=1)
    axes = [axis] if isinstance(axis, int) else axis
    return getattr(g, op_type)(x, axes, keepdims=int(keepdims))


def _norm(g: Graph, x: Value, *, ord: float, **attrs: Any) -> Any:
    return _reduce(f"ReduceL{ord:.0f}", g, x, **attrs)


def _position(op_type: str, g: Graph, x: Value, *, axis: int | None, keepdims: bool) -> Any:
    if axis is not None:
        return getattr(g, op_type)(x, axis=axis, keepdims=int(keepdims))
    return _reshape(g, getattr(g, op_type)(g.Reshape(x, [-1])), shape=[1] * x.ndim * keepdims)


def _running(op_type: str, g: Graph, x: Value, *, axis: int | None, include_initial: bool) -> Any:
    axis = axis or 0
    # An exclusive scan never reads its last element.
    longer = g.Pad(x, [0, 1], None, [axis]) if include_initial else x
    return getattr(g, op_type)(longer, axis, exclusive=int(include_initial))


def _reshape(g: Graph, x: Any, *, shape: Any) -> Any:
    return g.Reshape(x, shape, allowzero=1 if 0 in shape else None)


def _slice(g: Graph, x: Value, **limits: Any) -> Any:
    if not x.ndim:
        return g.Identity(x)
    ranges = [r or range(0) for r in slice_ranges(x.shape, **limits)]
    stops = [
        r.stop if r.stop >= 0 else -length - 1 for r, length in zip(ranges, x.shape, strict=True)
    ]
    return g.Slice(x, [r.start for r in ranges], stops, range(x.ndim), [r.step for r in ranges])


def _pad(g: Graph, x: Value, *, widths: Any, mode: str, value: float) -> Any:
    pads = [pair[end] for end in (0, 1) for pair in widths]
    return g.Pad(
        x, pads, narrow(np.array(value), x.dtype) if mode == "constant" else None, mode=mode
    )


def _split(g: Graph, x: Value, *, sections: Any, axis: int) -> Any:
    sizes = split_sizes(x.shape[axis], sections)
    return g.Split(x, sizes, axis=axis, outputs=len(sizes))


def _scatter_add(g: Graph, x: Value, indices: Value, updates: Value, *, axis: int) -> Any:
    axis %= x.ndim
    shape = with_length(x.shape, axis, math.prod(indices.shape))
    if 0 in shape:  # nothing to add, and Expand cannot make an empty axis
        return g.Identity(x)
    places = g.Expand(
        _reshape(g, indices, shape=with_length((1,) * x.ndim, axis, shape[axis])), shape
    )
    return g.ScatterElements(
        x, places, _reshape(g, updates, shape=shape), axis=axis, reduction="add"
    )


def _take_along_axis(g: Graph, x: Value, indices: Value, *, axis: int) -> Any:
    axis %= x.ndim
    needs(with_length(x.shape, axis) == with_length(indices.shape, axis), "broadcasting of indices")
    return g.GatherElements(x, indices, axis=axis)


def _tile(g: Graph, x: Value, *, repetitions: Any) -> Any:
    extra = len(repetitions) - x.ndim
    return g.Tile(g.Unsqueeze(x, range(extra)) if extra > 0 else x, (1,) * -extra + repetitions)


def _one_hot(g: Graph, indices: Value, *, depth: int, dtype: str) -> Any:
    needs(indices.ndim, "one_hot of a scalar")
    return g.OneHot(indices, depth, narrow(np.arange(2), dtype))


def _clip(g: Graph, x: Value, low: Value, high: Value) -> Any:
    needs(low.ndim == high.ndim == 0, "limits that are not scalars")
    return g.Clip(x, low, high)


def _for_integers(op_type: str, g: Graph, a: Value, b: Value) -> Any:
    needs(a.dtype not in FLOATS, "such division of floating-point numbers")
    return getattr(g, op_type)(a, b)


def _prelu(g: Graph, x: Value, slope: Value) -> Any:
    needs(np.broadcast_shapes(x.shape, slope.shape) == x.shape, "broadcasting of x to the slope")
    return g.PRelu(x, slope)


def _geometry(window: Window) -> dict[str, Any]:
    return {
        "kernel_shape": window.size,
        "strides": window.strides,
        "dilations": window.dilations,
        "pads": [pair[end] for end in (0, 1) for pair in window.pads],
    }


def _conv(g: Graph, x: Value, weight: Value, *bias: Value, groups: int, **geometry: Any) -> Any:
    window = window_on(x.shape[2:], weight.shape[2:], **geometry)
    return g.Conv(x, weight, *bias, group=groups, **_geometry(window))


def _conv_transpose(
    g: Graph,
    x: Value,
    weight: Value,
    *bias: Value,
    groups: int,
    output_padding: Any,
    **geometry: Any,
) -> Any:
    window = transposed_window(x.shape[2:], weight.shape[2:], extra=output_padding, **geometry)
    return g.ConvTranspose(
        x, weight, *bias, group=groups, output_padding=window.leftover, **_geometry(window)
    )


def _pool(
    op_type: str,
    g: Graph,
    x: Value,
    *,
    window: Any,
    count_padding: bool | None = None,
    **geometry: Any,
) -> Any:
    at = window_on(x.shape[2:], window, **geometry)
    drops_a_window = geometry["ceil_mode"] and max(at.leftover) > 0
    needs(g.opset >= _CEIL_MODE_SINCE or not drops_a_window, "such ceil_mode in this opset")
    counted = None if count_padding is None else int(count_padding)
    return getattr(g, op_type)(
        x, ceil_mode=int(geometry["ceil_mode"]), count_include_pad=counted, **_geometry(at)
    )


def _resize(
    g: Graph,
    x: Value,
    *,
    size: Any,
    mode: str,
    coordinates: str,
    cubic_coefficient: float,
    exclude_outside: bool,
    rounding: str,
) -> Any:
    return g.Resize(
        x,
        None,
        None,
        x.shape[: x.ndim - len(size)] + size,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        cubic_coeff_a=float(cubic_coefficient),
        exclude_outside=int(exclude_outside and mode == "cubic"),
        nearest_mode=rounding,
    )


def _given(x: Value | None, value: float, shape: Any, dtype: str) -> Any:
    return narrow(np.full(shape, value), dtype) if x is None else x


def _stash_type(x: Value) -> int | None:
    # The attribute that says what to compute in is float32 unless it is given.
    return ELEMENT_TYPES["float64"] if x.dtype == "float64" else None


def _trailing_norm(
    op_type: str,
    g: Graph,
    x: Value,
    scale: Value | None = None,
    *bias: Value,
    axis: int,
    epsilon: float,
) -> Any:
    gain = _given(scale, 1, x.shape[axis:], x.dtype)
    return getattr(g, op_type)(
        x, gain, *bias, axis=axis, epsilon=float(epsilon), stash_type=_stash_type(x)
    )


def _channel_norm(
    op_type: str,
    g: Graph,
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float,
    groups: int | None = None,
) -> Any:
    affine = _given(scale, 1, x.shape[1], x.dtype), _given(bias, 0, x.shape[1], x.dtype)
    stash = _stash_type(x) if groups else None
    return getattr(g, op_type)(
        x, *affine, epsilon=float(epsilon), num_groups=groups, stash_type=stash
    )


def _batch_norm(g: Graph, x: Value, *parameters: Value, epsilon: float, training: bool) -> Any:
    if not training:
        return g.BatchNormalization(x, *parameters, epsilon=float(epsilon))
    running = [_given(None, value, x.shape[1], x.dtype) for value in (0, 1)]
    return g.BatchNormalization(
        x, *parameters, *running, epsilon=float(epsilon), training_mode=1, outputs=3
    )[0]


def _linear(g: Graph, x: Value, weight: Value, *bias: Value) -> Any:
    rows = x if x.ndim == 2 else _reshape(g, x, shape=(math.prod(x.shape[:-1]), x.shape[-1]))
    y = g.Gemm(rows, weight, *bias, transB=1)
    return y if x.ndim == 2 else _reshape(g, y, shape=x.shape[:-1] + weight.shape[:1])


def _attention(g: Graph, *xs: Value, causal: bool, scale: float | None) -> Any:
    needs(
        all(x.ndim == 4 and x.shape[:2] == xs[0].shape[:2] for x in xs[:3]),
        "attention without equal batches and heads",
    )
    return g.Attention(*xs, is_causal=int(causal), scale=None if scale is None else float(scale))


def _rotary_embedding(g: Graph, x: Value, *angles: Value, interleaved: bool) -> Any:
    needs(x.ndim == 4 and all(t.ndim == 2 for t in angles), "rotary embedding of these ranks")
    shape = (x.shape[0], x.shape[2], x.shape[3] // 2)
    return g.RotaryEmbedding(x, *(g.Expand(t, shape) for t in angles), interleaved=int(interleaved))


def _sparse_cross_entropy(
    g: Graph,
    logits: Value,
    labels: Value,
    *,
    axis: int,
    reduction: str,
) -> Any:
    others = [a for a in range(logits.ndim) if a != axis % logits.ndim]
    scores = g.Transpose(logits, perm=[*others, axis % logits.ndim])
    count = math.prod(labels.shape)
    rows = (
        _reshape(g, scores, shape=(count, logits.shape[axis])),
        _reshape(g, labels, shape=(count,)),
    )
    how = {"none": "none", "weighted_sum": "sum"}.get(reduction, "mean")
    loss = g.SoftmaxCrossEntropyLoss(*rows, reduction=how, outputs=2)[0]
    return _reshape(g, loss, shape=labels.shape) if how == "none" else loss


def _floats(op_type: str) -> Callable[..., Any]:
    """For float attributes, which a program may write as whole numbers."""
    return lambda g, x, **attrs: getattr(g, op_type)(
        x, **{key: float(value) for key, value in attrs.items()}
    )


_OPS: Table = {
    "abs": "Abs",
    "acos": "Acos",
    "acosh": "Acosh",
    "add": "Add",
    "asin": "Asin",
    "asinh": "Asinh",
    "atan": "Atan",
    "atanh": "Atanh",
    "bitwise_and": "BitwiseAnd",
    "bitwise_invert": "BitwiseNot",
    "bitwise_left_shift": lambda g, a, b: g.BitShift(a, b, direction="LEFT"),
    "bitwise_or": "BitwiseOr",
    "bitwise_right_shift": lambda g, a, b: g.BitShift(a, b, direction="RIGHT"),
    "bitwise_xor": "BitwiseXor",
    "ceil": "Ceil",
    "clip": _clip,
    "cos": "Cos",
    "cosh": "Cosh",
    "divide": "Div",
    "equal": "Equal",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "fmod": lambda g, a, b: g.Mod(a, b, fmod=1),
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "isinf": "IsInf",
    "isnan": "IsNaN",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "log": "Log",
    "logical_and": "And",
    "logical_not": "Not",
    "logical_or": "Or",
    "logical_xor": "Xor",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "pow": "Pow",
    "reciprocal": "Reciprocal",
    "remainder": partial(_for_integers, "Mod"),
    "round": "Round",
    "sign": "Sign",
    "sin": "Sin",
    "sinh": "Sinh",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tan": "Tan",
    "tanh": "Tanh",
    "whole_trunc_divide": "Div",
    # Activations
    "celu": _floats("Celu"),
    "elu": _floats("Elu"),
    "gelu": lambda g, x, approximate: g.Gelu(x, approximate="tanh" if approximate else "none"),
    "hardsigmoid": lambda g, x: g.HardSigmoid(x, alpha=1 / 6, beta=0.5),
    "hardswish": "HardSwish",
    "leaky_relu": _floats("LeakyRelu"),
    "log_softmax": "LogSoftmax",
    "mish": "Mish",
    "prelu": _prelu,
    "relu": "Relu",
    "selu": "Selu",
    "sigmoid": "Sigmoid",
    "silu": "Swish",
    "softmax": "Softmax",
    "softplus": "Softplus",
    "softsign": "Softsign",
    # Reductions
    "argmax": partial(_position, "ArgMax"),
    "argmin": partial(_position, "ArgMin"),
    "cumulative_prod": partial(_running, "CumProd"),
    "cumulative_sum": partial(_running, "CumSum"),
    "logsumexp": partial(_reduce, "ReduceLogSumExp"),
    "max": partial(_reduce, "ReduceMax"),
    "mean": partial(_reduce, "ReduceMean"),
    "min": partial(_reduce, "ReduceMin"),
    "prod": partial(_reduce, "ReduceProd"),
    "sum": partial(_reduce, "ReduceSum"),
    "top_k": lambda g, x, k, axis: g.TopK(x, [k], axis=axis, outputs=2),
    "vector_norm": _norm,
    # Products
    "einsum": "Einsum",
    "linear": _linear,
    "matmul": "MatMul",
    # Shape and indexing
    "argsort": lambda g, x, axis, descending, stable: g.TopK(
        x, [x.shape[axis]], axis=axis, largest=int(descending), outputs=2
    )[1],
    "astype": lambda g, x, dtype: g.Cast(x, to=ELEMENT_TYPES[dtype]),
    "broadcast_to": lambda g, x, shape: g.Expand(x, shape),
    "concat": "Concat",
    "copy": "Identity",
    "depth_to_space": lambda g, x, block, mode: g.DepthToSpace(x, blocksize=block, mode=mode),
    "expand_dims": lambda g, x, axis: g.Unsqueeze(x, [axis]),
    "gather_nd": "GatherND",
    "one_hot": _one_hot,
    "pad": _pad,
    "permute_dims": lambda g, x, axes: g.Transpose(x, perm=axes_of(x.ndim, axes) or None),
    "reshape": _reshape,
    "scatter_add": _scatter_add,
    "slice": _slice,
    "sort": lambda g, x, axis, descending, stable: g.TopK(
        x, [x.shape[axis]], axis=axis, largest=int(descending), outputs=2
    )[0],
    "space_to_depth": lambda g, x, block: g.SpaceToDepth(x, blocksize=block),
    "split": _split,
    "squeeze": lambda g, x, axis: g.Squeeze(x, axes_of(x.ndim, axis)),
    "stop_gradient": "Identity",
    "take": "Gather",
    "take_along_axis": _take_along_axis,
    "tile": _tile,
    "tril": lambda g, x, k: g.Trilu(x, k, upper=0),
    "triu": lambda g, x, k: g.Trilu(x, k, upper=1),
    "true_positions": lambda g, x: g.Squeeze(g.NonZero(x), [0]),
    "where": "Where",
    # Layers
    "attention": _attention,
    "avg_pool": partial(_pool, "AveragePool"),
    "batch_norm": _batch_norm,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "dequantize": "DequantizeLinear",
    "group_norm": partial(_channel_norm, "GroupNormalization"),
    "instance_norm": partial(_channel_norm, "InstanceNormalization"),
    "layer_norm": partial(_trailing_norm, "LayerNormalization"),
    "local_response_norm": lambda g, x, size, **floats: g.LRN(
        x, size=size, **{k: float(v) for k, v in floats.items()}
    ),
    "max_pool": partial(_pool, "MaxPool"),
    "quantize": "QuantizeLinear",
    "resize": _resize,
    "rms_norm": partial(_trailing_norm, "RMSNormalization"),
    "rotary_embedding": _rotary_embedding,
    "sparse_softmax_cross_entropy": _sparse_cross_entropy,
    # Random
    "dropout": lambda g, x, rate: g.Dropout(x, np.array(rate, np.float32), np.array(True)),
    "uniform": lambda g, shape, dtype, low, high: g.Reshape(
        g.RandomUniform(
            shape=[math.prod(shape)], dtype=ELEMENT_TYPES[dtype], low=float(low), high=float(high)
        ),
        shape,
        allowzero=1,
    ),
}

FORMS: Mapping[str, Mapping[str, tuple[Any, ...] | None]] = {
    "sparse_softmax_cross_entropy": {"weights": None},  # ONNX's are for each class
    "vector_norm": {"ord": (1, 2)},
}

OLDEST_OPSET, USUAL_OPSET, NEWEST_OPSET = 18, 21, 26
_SINCE = {
    "gelu": 20,
    "group_norm": 21,
    "attention": 23,
    "rms_norm": 23,
    "rotary_embedding": 23,
    "silu": 24,
    "cumulative_prod": 26,
}
# Before this, ONNX did not say that a window which starts in the end padding is dropped.
_CEIL_MODE_SINCE = 22


def ops_in(opset: int) -> Table:
    return {name: entry for name, entry in _OPS.items() if _SINCE.get(name, OLDEST_OPSET) <= opset}


def opset_for(program: Program, newest: int) -> int:
    """No newer than the program needs, since runtimes register kernels for new versions late."""
    needed = (
        _CEIL_MODE_SINCE if node.attrs.get("ceil_mode") else _SINCE.get(node.op, OLDEST_OPSET)
        for node in program.walk()
    )
    return min(max(USUAL_OPSET, max(needed, default=0)), newest)
