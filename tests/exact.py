"""The values of the suite `findings`, from textbook definitions in 1,000-bit arithmetic.

It takes a program from the parser, and nothing from the reference. Gradients are central
differences, with a step so small that their error is far below any dtype's rounding.
"""

import itertools
import math
from functools import reduce

import mpmath as mp
import numpy as np
import oracle
from oracle import exp, log, sqrt

from conformance.dtypes import FORMATS, NUMPY, narrow, widen
from conformance.program import between, constant_array

BITS = 1000


def each(function, arity=1):
    return lambda *xs, **attrs: np.frompyfunc(lambda *v: function(*v, **attrs), arity, 1)(*xs)


def keeping_nan(function):
    return lambda *xs, **attrs: mp.nan if any(map(mp.isnan, xs)) else function(*xs, **attrs)


def along(function):
    """From a function of a list to a reduction."""

    def reduction(x, axis, keepdims, **attrs):
        axes = range(x.ndim) if axis is None else np.atleast_1d(axis) % x.ndim
        kept = [n for a, n in enumerate(x.shape) if a not in axes]
        moved = np.moveaxis(x, list(axes), range(-len(axes), 0))
        rows = moved.reshape(math.prod(kept), math.prod(x.shape[a] for a in axes))
        y = np.array([function(list(row), **attrs) for row in rows], object)
        return y.reshape(
            [1 if a in axes else n for a, n in enumerate(x.shape)] if keepdims else kept
        )

    return reduction


def largest(xs):
    return keeping_nan(lambda *xs: max(xs, default=-mp.inf))(*xs)


def average(xs):
    return mp.fsum(xs) / len(xs)


def variance(xs, correction=0):
    return mp.fsum((x - average(xs)) ** 2 for x in xs) / (len(xs) - correction)


def logsumexp(xs):
    return mp.log(mp.fsum(map(mp.exp, xs)))


def norm(xs, ord):
    return mp.fsum(abs(x) ** ord for x in xs) ** (1 / mp.mpf(ord))


def running(function):
    def scan(x, axis, include_initial=False):
        rows = np.moveaxis(x, axis or 0, 0)
        ends = range(1 - include_initial, len(rows) + 1)
        return np.stack([along(function)(rows[:n], 0, False) for n in ends], axis or 0)

    return scan


def log_softmax(x, axis):
    shifted = x - along(largest)(x, axis, True)
    return shifted - along(logsumexp)(shifted, axis, True)


def standardised(x, axes, epsilon):
    return (x - along(average)(x, axes, True)) / sqrt(along(variance)(x, axes, True) + epsilon)


def by_channel(x, scale, bias):
    shape = [-1] + [1] * (x.ndim - 2)
    return x * np.reshape(scale, shape) + np.reshape(bias, shape)


def batch_norm(x, scale, bias, mean=None, var=None, *, epsilon, training):
    if training:
        return by_channel(standardised(x, (0, *range(2, x.ndim)), epsilon), scale, bias)
    return by_channel(by_channel(x, 1, -mean), scale / sqrt(var + epsilon), bias)


def group_norm(x, scale=1, bias=0, *, groups, epsilon):
    unit = standardised(x.reshape(len(x), groups, -1), -1, epsilon)
    return by_channel(unit.reshape(x.shape), scale, bias)


def layer_norm(x, scale=1, bias=0, *, axis, epsilon):
    return standardised(x, tuple(range(axis % x.ndim, x.ndim)), epsilon) * scale + bias


def rms_norm(x, scale=1, *, axis, epsilon):
    axes = tuple(range(axis % x.ndim, x.ndim))
    return x / sqrt(along(average)(x * x, axes, True) + epsilon) * scale


def windows(image, size, strides, padding, dilations):
    """The result's lengths, and for each of its places the window's offsets inside the image."""
    size, strides, dilations = (np.broadcast_to(x, len(image)) for x in (size, strides, dilations))
    spans = (size - 1) * dilations + 1
    total = np.maximum((-(-np.array(image) // strides) - 1) * strides + spans - image, 0)
    named = {"valid": [(0, 0)] * len(image), "same": np.stack([total // 2, total - total // 2], 1)}
    pads = np.array(named.get(padding, padding))
    lengths = tuple((image + pads.sum(1) - spans) // strides + 1)

    def inside(place):
        for offset in itertools.product(*map(range, size)):
            at = place * strides + offset * dilations - pads[:, 0]
            if ((at >= 0) & (at < image)).all():
                yield offset, tuple(at)

    return lengths, inside


def pool(function, x, *, window, strides, padding, dilations, ceil_mode, count_padding=False):
    assert not ceil_mode
    lengths, inside = windows(x.shape[2:], window, strides or window, padding, dilations)
    y = np.empty((*x.shape[:2], *lengths), object)
    for n, c, *place in np.ndindex(y.shape):
        seen = [x[n, c][at] for _, at in inside(place)]
        whole = math.prod(np.broadcast_to(window, len(lengths)))
        y[n, c][tuple(place)] = function(seen + [0] * (whole - len(seen)) * count_padding)
    return y


def conv(x, weight, bias=0, *, strides, padding, dilations, groups):
    lengths, inside = windows(x.shape[2:], weight.shape[2:], strides, padding, dilations)
    y = np.empty((len(x), len(weight), *lengths), object)
    for n, k, *place in np.ndindex(y.shape):
        first = k // (len(weight) // groups) * weight.shape[1]
        y[n, k][tuple(place)] = mp.fsum(
            x[n, first + c][at] * weight[k, c][offset]
            for c in range(weight.shape[1])
            for offset, at in inside(place)
        )
    return by_channel(y, 1, bias)


def loss(function):
    def weighted(x, labels, weights=1, *, reduction, **attrs):
        terms = function(x, labels, **attrs) * weights
        total = np.sum(terms)
        return {"none": terms, "weighted_sum": total}[reduction]

    return weighted


def softmax_cross_entropy(x, labels, axis, label_smoothing):
    labels = labels * (1 - label_smoothing) + mp.mpf(label_smoothing) / x.shape[axis]
    return -np.sum(labels * log_softmax(x, axis), axis)


def sigmoid_cross_entropy(x, labels, label_smoothing):
    return each(oracle.softplus)(x) - x * (labels * (1 - label_smoothing) + label_smoothing / 2)


def huber(error, delta):
    return error**2 / 2 if abs(error) < delta else delta * (abs(error) - mp.mpf(delta) / 2)


def attention(query, key, value, *, causal, scale):
    assert not causal
    scores = query @ np.swapaxes(key, -1, -2) * (scale or 1 / mp.sqrt(query.shape[-1]))
    return exp(log_softmax(scores, -1)) @ value


def gelu(x, approximate):
    return x if x == mp.inf else oracle.gelu(x, approximate)


def whole(indices):
    return np.asarray(indices).astype(np.int64)


SCALAR = {
    **oracle.UNARY,
    "celu": lambda x, alpha: x if x > 0 else alpha * mp.expm1(x / alpha),
    "gelu": gelu,
    "leaky_relu": lambda x, alpha: x if x > 0 else x * alpha,
}
OPS = {
    **{name: each(keeping_nan(function)) for name, function in SCALAR.items()},
    **{name: each(keeping_nan(function), 2) for name, function in oracle.BINARY.items()},
    "argmax": along(lambda xs: xs.index(max(xs))),
    "argmin": along(lambda xs: xs.index(min(xs))),
    "attention": attention,
    "avg_pool": lambda x, **attrs: pool(average, x, **attrs),
    "batch_norm": batch_norm,
    "broadcast_to": np.broadcast_to,
    "clip": each(keeping_nan(lambda x, low, high: min(max(x, low), high)), 3),
    "conv": conv,
    "cumulative_logsumexp": running(logsumexp),
    "cumulative_prod": running(mp.fprod),
    "cumulative_sum": running(mp.fsum),
    "equal": each(lambda a, b: a == b, 2),
    "greater": each(lambda a, b: a > b, 2),
    "group_norm": group_norm,
    "huber_loss": loss(lambda x, labels, delta: each(huber)(x - labels, delta=delta)),
    "layer_norm": layer_norm,
    "less": each(lambda a, b: a < b, 2),
    "log_loss": loss(
        lambda p, q, epsilon: -q * log(p + epsilon) - (1 - q) * log(1 - p + epsilon),
    ),
    "log_softmax": log_softmax,
    "logsumexp": along(logsumexp),
    "matmul": np.matmul,
    "max": along(largest),
    "max_pool": lambda x, **attrs: pool(largest, x, **attrs),
    "mean": along(average),
    "mean_squared_error": loss(lambda x, labels: (x - labels) ** 2),
    "min": along(lambda xs: -largest([-x for x in xs])),
    "normalize": lambda x, axis, ord, epsilon: (
        x / np.maximum(along(norm)(x, axis, True, ord=ord), epsilon)
    ),
    "permute_dims": np.transpose,
    "prod": along(lambda xs: reduce(mp.fmul, xs, 1)),
    "reshape": lambda x, shape: x.reshape(shape),
    "rms_norm": rms_norm,
    "sigmoid_cross_entropy": loss(sigmoid_cross_entropy),
    "softmax": lambda x, axis: exp(log_softmax(x, axis)),
    "softmax_cross_entropy": loss(softmax_cross_entropy),
    "sort": lambda x, axis, descending, stable: (
        (-1) ** descending * np.sort(x * (-1) ** descending, axis)
    ),
    "std": along(lambda xs, correction: mp.sqrt(variance(xs, correction))),
    "sum": along(mp.fsum),
    "take": lambda x, indices, axis: np.take(x, whole(indices), axis),
    "tile": lambda x, repetitions: np.tile(x, repetitions),
    "tril": np.tril,
    "var": along(variance),
    "vector_norm": along(norm),
}


def numbers(array):
    return np.array([mp.mpf(x) for x in widen(array).ravel().tolist()], object).reshape(array.shape)


def run(nodes, values, scope, depth):
    for node in nodes:
        if node.op == "constant":
            results = [numbers(constant_array(node))]
        elif node.op == "grad":
            results = [slopes(node, x, values, scope, depth) for x in node.inputs[2:]]
        else:
            results = [OPS[node.op](*(values[x] for x in node.inputs), **node.attrs)]
        for y, result in zip(node.outputs, results, strict=True):
            values[y] = np.array(result, object)
    return values


def slopes(node, x, values, scope, depth):
    y, cotangent = node.inputs[:2]
    path, found = between(scope, [x], y), np.empty(x.shape, object)
    for index in np.ndindex(x.shape):
        # An inner step must be small against the outer one, or the two could cancel.
        step = mp.ldexp(abs(values[x][index]) or 1, -130 - 40 * depth)
        sides = []
        for sign in (1, -1):
            moved = values[x].copy()
            moved[index] += sign * step
            sides.append(run(path, {**values, x: moved}, scope, depth + 1)[y])
        found[index] = np.sum((sides[0] - sides[1]) * values[cotangent]) / (2 * step)
    return found


def expected(contents):
    """Each output, rounded to its dtype."""
    program, found = contents.program, {}
    with mp.workprec(BITS):
        values = {x: numbers(contents.inputs[name]) for name, x in program.inputs.items()}
        run(program.nodes, values, program.nodes, 0)
        for name, y in program.outputs.items():
            flat = values[y].ravel().tolist()
            if y.dtype in FORMATS:
                found[name] = narrow(np.array(list(map(float, flat))), y.dtype).reshape(y.shape)
            else:
                found[name] = np.array(list(map(int, flat)), NUMPY[y.dtype]).reshape(y.shape)
    return found
