"""Kernels that differ from the reference only in algorithm, rounding or convention."""

import functools
from functools import partial

import numpy as np
from scipy import special

from zoo import textbook as book
from zoo.tape import BF16, F32, F64, Kernel, only, summed_to, wide
from zoo.textbook import nudged, one_by_one, reducing

HALVES, BRAIN, BOTH = ("float16", "bfloat16"), ("bfloat16",), ("float32", "float64")


def in_float32(function):
    return lambda *xs, **attrs: function(*(x.astype(F32) for x in xs), **attrs).astype(xs[0].dtype)


def flushing(x):
    return np.where(np.abs(x) < np.finfo(F32).tiny, np.copysign(F32(0), x), x)


def compensated(rows):
    only(len(rows) < 5000)
    total = lost = np.zeros_like(rows[0])
    for row in rows:
        term = row - lost
        ahead = total + term
        total, lost = ahead, np.nan_to_num((ahead - total) - term, posinf=0, neginf=0)
    return total


def in_lanes(rows):
    return one_by_one(np.stack([one_by_one(rows[lane::8]) for lane in range(min(len(rows), 8))]))


def welford(rows, correction):
    only(len(rows) < 5000)
    # In units of a power of two, so that squares stay in range.
    largest = np.nan_to_num(np.abs(rows), posinf=0).max(0)
    unit = np.ldexp(F32(1), np.frexp(largest)[1] - 1)
    mean = squares = np.zeros_like(rows[0])
    for count, row in enumerate(rows / unit, 1):
        step = row - mean
        mean = mean + step / F32(count)
        squares = squares + step * (row - mean)
    return squares / F32(len(rows) - correction) * unit * unit


def online_softmax(x, axis):
    top, total = np.full_like(x.sum(axis), np.finfo(F32).min), np.zeros_like(x.sum(axis))
    for row in np.moveaxis(x, axis, 0):
        higher = np.maximum(top, row)
        top, total = higher, total * np.exp(top - higher) + np.exp(row - higher)
    return np.exp(x - np.expand_dims(top, axis)) * np.expand_dims(1 / total, axis)


def stepwise_softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return e / e.astype(F32).sum(axis, keepdims=True).astype(x.dtype)


def matmul_by(order):
    def kernel(a, b):
        only(a.ndim == b.ndim == 2 and a.shape[1])
        return order(a.T[:, :, None] * b[:, None, :])

    return kernel


def fused(a, b):
    only(a.ndim == b.ndim == 2)
    step = lambda total, k: (total + np.outer(a[:, k].astype(F64), b[k])).astype(F32)  # noqa: E731
    return functools.reduce(step, range(len(b)), np.zeros((len(a), b.shape[1]), F32))


def matmul_backward(g, a, b):
    only(a.ndim == b.ndim == 2)
    return g @ b.T, a.T @ g


def folded_batch_norm(x, scale, bias, mean=None, variance=None, *, epsilon, training):
    only(not training)
    gain = scale / np.sqrt(variance + F32(epsilon))
    per_channel = (-1, *[1] * (x.ndim - 2))
    shift = (bias - mean * gain).reshape(per_channel)
    return (x.astype(F64) * gain.reshape(per_channel) + shift).astype(F32)


def max_to_last_tie(g, x, axis, keepdims):
    only(isinstance(axis, int))
    last = x.shape[axis] - 1 - np.flip(x, axis).argmax(axis, keepdims=True)
    dx = np.zeros_like(x)
    np.put_along_axis(dx, last, g.reshape(last.shape), axis)
    return [dx]


def sigmoid(x):
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) * (1 / (1 + small))


RIGHT = [
    Kernel("exp", "NumPy's own", np.exp, slope=np.exp, curvature=np.exp, dtypes=BOTH),
    Kernel("exp", "two units in the last place off", lambda x: nudged(wide(np.exp)(x), 2)),
    Kernel("exp", "float32, then one rounding", in_float32(np.exp), dtypes=HALVES),
    Kernel("log2", "log times a constant", lambda x: np.log(x) * F32(1 / np.log(2))),
    Kernel("sin", "NumPy's own", np.sin, slope=np.cos, curvature=lambda x: -np.sin(x)),
    Kernel("tan", "sin over cos", lambda x: np.sin(x) / np.cos(x)),
    Kernel(
        "rsqrt",
        "the root of the reciprocal",
        lambda x: np.where(x < 1e-30, 1 / np.sqrt(x), np.sqrt(1 / x.astype(F64)).astype(F32)),
    ),
    Kernel(
        "divide",
        "by a rounded reciprocal",
        wide(
            lambda a, b: a * np.ldexp((1 / np.frexp(b)[0]).astype(F32).astype(F64), -np.frexp(b)[1])
        ),
    ),
    Kernel("multiply", "flushes subnormals", lambda a, b: flushing(flushing(a) * flushing(b))),
    Kernel(
        "add",
        "in float64",
        wide(np.add),
        lambda g, a, b: [summed_to(g, a), summed_to(g, b)],
        dtypes=("float32", *HALVES),
    ),
    Kernel("logaddexp", "NumPy's own", np.logaddexp, dtypes=BOTH),
    Kernel("erf", "in float64", wide(special.erf)),
    Kernel("sigmoid", "times a reciprocal", sigmoid, slope=lambda x: sigmoid(x) * sigmoid(-x)),
    Kernel(
        "sigmoid", "slope from the output", sigmoid, slope=lambda x: sigmoid(x) * (1 - sigmoid(x))
    ),
    Kernel("tanh", "slope from the output", np.tanh, slope=lambda x: 1 - np.tanh(x) ** 2),
    Kernel(
        "softplus",
        "is x from 20",
        lambda x: np.where(x > 20, x, np.log1p(np.exp(x))),
        slope=sigmoid,
    ),
    Kernel("silu", "rounds each step", lambda x: x * wide(special.expit)(x), dtypes=HALVES),
    Kernel("gelu", "in float64", wide(book.gelu)),
    Kernel("relu", "slope 1 at 0", lambda x: np.maximum(x, 0), slope=lambda x: x >= 0),
    Kernel(
        "relu", "slope 1/2 at 0", lambda x: np.maximum(x, 0), slope=lambda x: (np.sign(x) + 1) / 2
    ),
    Kernel(
        "maximum",
        "ties go to the second",
        np.maximum,
        lambda g, a, b: [summed_to(g * (a > b), a), summed_to(g * (a <= b), b)],
    ),
    Kernel(
        "max",
        "ties go to the last",
        lambda x, axis, keepdims: x.max(axis, keepdims=keepdims),
        max_to_last_tie,
    ),
    Kernel("sum", "one by one", reducing(one_by_one), dtypes=BOTH),
    Kernel("sum", "backwards", reducing(lambda rows: one_by_one(rows[::-1]))),
    Kernel("sum", "in ascending order", reducing(lambda rows: one_by_one(np.sort(rows, 0)))),
    Kernel("sum", "in eight lanes", reducing(in_lanes)),
    Kernel("sum", "compensated", reducing(compensated)),
    Kernel("sum", "in float32", reducing(partial(one_by_one, dtype=F32)), dtypes=HALVES),
    Kernel(
        "mean", "scales each term", reducing(lambda rows: one_by_one(rows * F32(1 / len(rows))))
    ),
    Kernel("var", "Welford's", reducing(welford)),
    Kernel(
        "vector_norm",
        "by repeated hypot",
        reducing(
            lambda rows, ord: (
                only(ord == 2)
                or np.where(np.isnan(rows).any(0), np.nan, np.hypot.reduce(rows, 0, initial=0))
            )
        ),
    ),
    Kernel(
        "cumulative_logsumexp",
        "a running logaddexp",
        lambda x, axis: np.logaddexp.accumulate(x, axis),
    ),
    Kernel(
        "softmax", "online", online_softmax, lambda g, x, axis: [book.softmax_backward(g, x, axis)]
    ),
    Kernel("softmax", "rounds each step", stepwise_softmax, dtypes=BRAIN),
    Kernel("matmul", "BLAS", np.matmul, matmul_backward, dtypes=BOTH),
    Kernel("matmul", "one by one", matmul_by(one_by_one)),
    Kernel("matmul", "fused multiply-add", fused),
    Kernel("matmul", "in float32", in_float32(np.matmul), dtypes=HALVES),
    Kernel("conv", "tap by tap", book.conv),
    Kernel(
        "avg_pool",
        "in float64",
        wide(
            lambda x, count_padding, **at: (
                book.pooled(x, 0, **at).sum(0)
                / book.pooled(np.ones_like(x), count_padding, **at).sum(0)
            )
        ),
    ),
    Kernel("resize", "positions in float32", book.linear_resize),
    Kernel("attention", "in float64", wide(book.attention)),
    Kernel("layer_norm", "closed-form backward", wide(book.layer_norm), book.layer_norm_backward),
    Kernel("batch_norm", "folds the mean into the bias", folded_batch_norm),
    Kernel(
        "astype",
        "NumPy's own",
        lambda x, dtype: (
            only("8_" not in dtype) or x.astype(BF16 if dtype == "bfloat16" else dtype)
        ),
    ),
]
