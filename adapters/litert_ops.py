"""LiteRT's builtin operator for each of ours that it has."""

import math
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from conformance.adapters import litert_layers as layers
from conformance.adapters.litert_graph import Graph, Table, Value
from conformance.adapters.litert_layers import permuted, transposed
from conformance.adapters.support import needs
from conformance.dtypes import narrow
from conformance.ops.axes import axes_of, inverse, last_order, reduced
from conformance.ops.shapes import slice_ranges
from conformance.program import DYNAMIC, Var


def _fitted(g: Graph, y: Value) -> Any:
    """With the axes of length 1 that the program's result has."""
    return y if y.shape == g.results[0].shape else g.reshape(y, g.results[0].shape)


def _indices(g: Graph, x: Value, dtype: str) -> Any:
    """Some kernels take or give only int32 positions."""
    return g.CAST(x, like=Var(x.shape, dtype))


def _on_last_axis(builtin: str, g: Graph, x: Value, *, axis: int, **options: Any) -> Any:
    order = last_order(x.ndim, axis)
    y = getattr(g, builtin)(transposed(g, x, order), like=permuted(x, order), **options)
    return transposed(g, y, inverse(order))


def _atan2(g: Graph, a: Value, b: Value) -> Any:
    needs(a.shape == b.shape, "broadcasting in ATAN2")
    return g.ATAN2(a, b)


def _prelu(g: Graph, x: Value, slope: Value) -> Any:
    needs(x.shape == g.results[0].shape, "broadcasting of x to the slope")
    return g.PRELU(x, slope)


def _reduce(builtin: str, g: Graph, x: Value, *, axis: Any, keepdims: bool) -> Any:
    return getattr(g, builtin)(x, axes_of(x.ndim, axis), keepDims=keepdims)


def _position(builtin: str, g: Graph, x: Value, *, axis: int | None, keepdims: bool) -> Any:
    if axis is None:
        x, axis = g.reshape(x, (math.prod(x.shape),)), 0
    like = Var(reduced(x.shape, axis, keepdims=False), "int64")
    return _fitted(g, getattr(g, builtin)(x, axis, like=like, outputType=schema.TensorType.INT64))


def _cumulative_sum(g: Graph, x: Value, *, axis: int | None, include_initial: bool) -> Any:
    axis = (axis or 0) % x.ndim
    if include_initial:  # an exclusive scan never reads its last element
        x = g.PAD(x, [(0, a == axis) for a in range(x.ndim)])
    return g.CUMSUM(x, axis, exclusive=include_initial)


def _segments(builtin: str, g: Graph, x: Value, ids: Value, *, segments: int) -> Any:
    return getattr(g, builtin)(x, _indices(g, ids, "int32"), segments)


def _top_k(g: Graph, x: Value, *, k: int, axis: int) -> Any:
    order = last_order(x.ndim, axis)
    shape = permuted(g.results[0], order).shape
    values, places = g.TOPK_V2(
        transposed(g, x, order), k, like=[Var(shape, x.dtype), Var(shape, "int32")]
    )
    return [transposed(g, y, inverse(order)) for y in (values, _indices(g, places, "int64"))]


def _argsort(g: Graph, x: Value, *, axis: int, descending: bool, stable: bool) -> Any:
    needs(descending, "ascending sort")
    return _top_k(g, x, k=x.shape[axis], axis=axis)[1]


def _matmul(g: Graph, a: Value, b: Value) -> Any:
    a = g.reshape(a, (1, *a.shape)) if a.ndim == 1 else a
    b = g.reshape(b, (*b.shape, 1)) if b.ndim == 1 else b
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return _fitted(g, g.BATCH_MATMUL(a, b, like=Var(shape, a.dtype)))


def _reshape(g: Graph, x: Value, **attrs: Any) -> Any:
    return g.reshape(x, g.results[0].shape)


def _flip(g: Graph, x: Value, *, axis: Any) -> Any:
    for one in axes_of(x.ndim, axis):  # the kernel takes several axes only if they are adjacent
        x = g.REVERSE_V2(x, [one])
    return x


def _slice(g: Graph, x: Value, **limits: Any) -> Any:
    if not x.ndim:
        return x
    ranges = [r or range(0) for r in slice_ranges(x.shape, **limits)]
    stops = [r.stop if r.stop >= 0 else -n - 1 for r, n in zip(ranges, x.shape, strict=True)]
    return g.STRIDED_SLICE(x, [r.start for r in ranges], stops, [r.step for r in ranges])


def _pad(g: Graph, x: Value, *, widths: Any, mode: str, value: float) -> Any:
    if mode == "reflect":
        return g.MIRROR_PAD(x, widths, mode=schema.MirrorPadMode.REFLECT)
    return g.PADV2(x, widths, narrow(np.array(value), x.dtype))


def _split(g: Graph, x: Value, *, sections: Any, axis: int) -> Any:
    sizes = [y.shape[axis] for y in g.results]
    return g.SPLIT_V(x, sizes, axis, like=g.results, numSplits=len(sizes))


def _scatter_add(g: Graph, x: Value, indices: Value, updates: Value, *, axis: int) -> Any:
    """SCATTER_ND adds into zeros, along the first axis."""
    axis, count = axis % x.ndim, math.prod(indices.shape)
    order = (axis, *range(axis), *range(axis + 1, x.ndim))
    rows = g.reshape(updates, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    places, like = g.reshape(_indices(g, indices, "int32"), (count, 1)), permuted(x, order)
    total = g.SCATTER_ND(places, transposed(g, rows, order), like.shape, like=like)
    return g.ADD(x, transposed(g, total, inverse(order)))


def _tile(g: Graph, x: Value, *, repetitions: Any) -> Any:
    extra = len(repetitions) - x.ndim
    x = g.reshape(x, (1,) * extra + x.shape) if extra > 0 else x
    return g.TILE(x, (1,) * -extra + repetitions)


def _one_hot(g: Graph, indices: Value, *, depth: int, dtype: str) -> Any:
    on, off = (narrow(np.array(value), dtype) for value in (1, 0))
    return g.ONE_HOT(indices, depth, on, off, axis=-1)


def _uniform(g: Graph, *, shape: Any, dtype: str, low: float, high: float) -> Any:
    needs((low, high) == (0, 1), "range other than [0, 1)")
    return g.RANDOM_UNIFORM(shape)


OPS: Table = {
    "abs": "ABS",
    "add": "ADD",
    "atan2": _atan2,
    "bitwise_right_shift": "RIGHT_SHIFT",
    "bitwise_xor": "BITWISE_XOR",
    "ceil": "CEIL",
    "cos": "COS",
    "divide": "DIV",
    "equal": "EQUAL",
    "exp": "EXP",
    "floor": "FLOOR",
    "floor_divide": "FLOOR_DIV",
    "greater": "GREATER",
    "greater_equal": "GREATER_EQUAL",
    "less": "LESS",
    "less_equal": "LESS_EQUAL",
    "log": "LOG",
    "logical_and": "LOGICAL_AND",
    "logical_not": "LOGICAL_NOT",
    "logical_or": "LOGICAL_OR",
    "logical_xor": "NOT_EQUAL",
    "maximum": "MAXIMUM",
    "minimum": "MINIMUM",
    "multiply": "MUL",
    "negative": "NEG",
    "not_equal": "NOT_EQUAL",
    "pow": "POW",
    "remainder": "FLOOR_MOD",
    "round": "ROUND",
    "rsqrt": "RSQRT",
    "sign": "SIGN",
    "sin": "SIN",
    "sqrt": "SQRT",
    "square": "SQUARE",
    "squared_difference": "SQUARED_DIFFERENCE",
    "subtract": "SUB",
    "tanh": "TANH",
    "whole_trunc_divide": "DIV",
    # Activations
    "elu": lambda g, x, alpha: g.ELU(x),
    "gelu": "GELU",
    "hardswish": "HARD_SWISH",
    "leaky_relu": "LEAKY_RELU",
    "log_softmax": partial(_on_last_axis, "LOG_SOFTMAX"),
    "prelu": _prelu,
    "relu": "RELU",
    "relu6": "RELU6",
    "sigmoid": "LOGISTIC",
    "softmax": partial(_on_last_axis, "SOFTMAX", beta=1.0),
    # Reductions
    "all": partial(_reduce, "REDUCE_ALL"),
    "any": partial(_reduce, "REDUCE_ANY"),
    "argmax": partial(_position, "ARG_MAX"),
    "argmin": partial(_position, "ARG_MIN"),
    "cumulative_sum": _cumulative_sum,
    "max": partial(_reduce, "REDUCE_MAX"),
    "mean": partial(_reduce, "MEAN"),
    "min": partial(_reduce, "REDUCE_MIN"),
    "prod": partial(_reduce, "REDUCE_PROD"),
    "segment_max": partial(_segments, "UNSORTED_SEGMENT_MAX"),
    "segment_sum": partial(_segments, "UNSORTED_SEGMENT_SUM"),
    "sum": partial(_reduce, "SUM"),
    "top_k": _top_k,
    # Products
    "linear": lambda g, x, w, bias=None: g.FULLY_CONNECTED(x, w, bias, keepNumDims=True),
    "matmul": _matmul,
    # Shape and indexing
    "argsort": _argsort,
    "astype": lambda g, x, dtype: g.CAST(x),
    "broadcast_to": lambda g, x, shape: g.BROADCAST_TO(x, shape),
    "concat": "CONCATENATION",
    "copy": _reshape,
    "depth_to_space": partial(layers.blocks, "DEPTH_TO_SPACE"),
    "expand_dims": lambda g, x, axis: g.EXPAND_DIMS(x, axis),
    "flip": _flip,
    "gather_nd": "GATHER_ND",
    "one_hot": _one_hot,
    "pad": _pad,
    "permute_dims": lambda g, x, axes: g.TRANSPOSE(x, axes_of(x.ndim, axes)),
    "reshape": _reshape,
    "scatter_add": _scatter_add,
    "slice": _slice,
    "space_to_depth": partial(layers.blocks, "SPACE_TO_DEPTH"),
    "split": _split,
    "squeeze": lambda g, x, axis: g.SQUEEZE(x, squeezeDims=axes_of(x.ndim, axis)),
    "stack": lambda g, *xs, axis: g.PACK(*xs, valuesCount=len(xs), axis=axis),
    "stop_gradient": _reshape,
    "take": lambda g, x, indices, axis: g.GATHER(x, indices, axis=axis or 0),
    "tile": _tile,
    "true_positions": lambda g, x: g.reshape(
        g.WHERE(x, like=Var((DYNAMIC, 1), "int64")), (DYNAMIC,)
    ),
    "where": "SELECT_V2",
    # Layers
    "avg_pool": partial(layers.pool, "AVERAGE_POOL_2D"),
    "conv": layers.conv,
    "conv_transpose": layers.conv_transpose,
    "local_response_norm": layers.local_response_norm,
    "max_pool": partial(layers.pool, "MAX_POOL_2D"),
    "resize": layers.resize,
    # Random
    "uniform": _uniform,
}

FORMS: dict[str, dict[str, tuple[Any, ...]]] = {
    "depth_to_space": {"mode": ("DCR",)},
    "elu": {"alpha": (1,)},
    "pad": {"mode": ("constant", "reflect")},
    "resize": {
        "mode": ("nearest", "linear"),
        "coordinates": ("asymmetric", "align_corners", "half_pixel"),
    },
}
