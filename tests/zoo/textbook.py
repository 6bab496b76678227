"""Plain float64 definitions, with the knobs that the zoo's kernels turn."""

import itertools
import math

import numpy as np
from scipy import special

from zoo.tape import only


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return e / e.sum(axis, keepdims=True)


def softmax_backward(g, x, axis):
    y = softmax(x, axis)
    return y * (g - (g * y).sum(axis, keepdims=True))


def gelu(x, approximate, cubic=0.044715):
    if approximate:
        return x * special.expit(math.sqrt(8 / math.pi) * (x + cubic * x**3))
    return x * special.ndtr(x)


def layer_norm(x, scale=1, bias=0, *, axis, epsilon, deviation=lambda v, e, n: np.sqrt(v + e)):
    axes = tuple(range(axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    variance = (centred**2).mean(axes, keepdims=True)
    return centred / deviation(variance, epsilon, math.prod(x.shape[axis:])) * scale + bias


def layer_norm_backward(g, x, scale=None, bias=None, *, axis, epsilon, mean_term=1):
    axes, others = tuple(range(axis % x.ndim, x.ndim)), tuple(range(axis % x.ndim))
    dtype, g, x = x.dtype, g.astype(float), x.astype(float)
    unit = layer_norm(x, axis=axis, epsilon=epsilon)
    h = g if scale is None else g * scale
    dx = h - mean_term * h.mean(axes, keepdims=True) - unit * (h * unit).mean(axes, keepdims=True)
    dx = dx / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    return [d.astype(dtype) for d in (dx, (g * unit).sum(others), g.sum(others))]


def windows(x, size, strides, padding, dilations, fill, *, extra_first=False):
    """The padded image's view under each element of a window."""
    rank = x.ndim - 2
    size, strides, dilations = (np.broadcast_to(v, rank) for v in (size, strides, dilations))
    spans, image = (size - 1) * dilations + 1, np.array(x.shape[2:])
    if isinstance(padding, str):
        total = np.maximum((-(-image // strides) - 1) * strides + spans - image, 0)
        total = total * (padding == "same")
        padding = np.stack([total // 2, total - total // 2], 1)[:, :: -1 if extra_first else 1]
    padded = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    last = np.array(padded.shape[2:]) - spans
    for tap in itertools.product(*map(range, size)):
        start = tap * dilations
        yield tap, padded[(..., *map(slice, start, start + last + 1, strides, strict=True))]


def conv(x, weight, bias=None, *, strides, padding, dilations, groups, **knobs):
    only(groups == 1)
    views = windows(x, weight.shape[2:], strides, padding, dilations, 0, **knobs)
    y = sum(np.einsum("nc...,mc->nm...", view, weight[(..., *tap)]) for tap, view in views)
    return y if bias is None else y + bias.reshape(-1, *[1] * (x.ndim - 2))


def pooled(x, fill, *, window, strides, padding, dilations, ceil_mode):
    only(not ceil_mode)
    views = windows(x, window, window if strides is None else strides, padding, dilations, fill)
    return np.stack([view for _, view in views])


def linear_resize(x, *, size, mode, coordinates, shift=0.5, **others):
    only(mode == "linear" and coordinates == "half_pixel")
    for axis, n in enumerate(size, x.ndim - len(size)):
        length, real = x.shape[axis], x.dtype.type
        at = (np.arange(n, dtype=real) + real(shift)) * real(length / n) - real(shift)
        at = np.clip(at, 0, length - 1)
        low = at.astype(int)
        t = (at - low).astype(real).reshape(-1, *[1] * (x.ndim - axis - 1))
        x = x.take(low, axis) * (1 - t) + x.take(np.minimum(low + 1, length - 1), axis) * t
    return x


def attention(q, k, v, mask=None, *, causal, scale, from_end=False):
    only(mask is None)
    scores = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5)
    rows, columns = scores.shape[-2:]
    if causal:
        scores = np.where(np.tri(rows, columns, (columns - rows) * from_end), scores, -np.inf)
    return softmax(scores, -1) @ v


def weighted(loss, weights, reduction, count=np.count_nonzero):
    weights = np.broadcast_to(1 if weights is None else weights, loss.shape)
    if reduction == "none":
        return loss * weights
    divisor = {"weighted_sum": 1, "weighted_mean": weights.sum()}.get(reduction, count(weights))
    return (loss * weights).sum() / divisor if divisor else 0


def rows_of(x, axis):
    """The reduced axes flattened into the first."""
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis)
    moved = np.moveaxis(x, axes, range(len(axes)))
    return moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])


def reducing(function):
    """A reduction from a function of rows, which it reduces along the first axis."""

    def kernel(x, *, axis, keepdims, **attrs):
        shape = np.sum(x, axis, keepdims=keepdims).shape
        rows = rows_of(x, axis)
        only(len(rows))
        return np.asarray(function(rows, **attrs)).astype(x.dtype).reshape(shape)

    return kernel


def one_by_one(rows, dtype=None):
    return np.cumsum(rows, 0, dtype or rows.dtype)[-1]


def cut(x, bits):
    """float32 with its last bits cleared."""
    return (np.asarray(x, np.float32).view(np.uint32) >> bits << bits).view(np.float32)


def nudged(y, units):
    return np.where(np.isfinite(y) & (y != 0), y + units * np.spacing(y), y).astype(y.dtype)
