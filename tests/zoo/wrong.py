"""Kernels with one fault each, of the kinds that real kernels have had."""

from functools import partial

import numpy as np
from scipy import special

from zoo import textbook as book
from zoo.tape import BF16, F16, F32, F64, Kernel, only, summed_to, wide
from zoo.textbook import cut, nudged, one_by_one, reducing

HALF, BRAIN, DOUBLE = ("float16",), ("bfloat16",), ("float64",)
sigmoid, tanh = wide(special.expit), wide(np.tanh)


def tail_of(function):
    """Right in the vector loop, and slightly off in the elements that are left over."""

    def kernel(x):
        y = np.array(wide(function)(x))
        y.reshape(-1)[y.size // 16 * 16 :] *= F32(1.00001)
        return y

    return kernel


def scatter_overwriting(g, x, indices, axis):
    dx = np.zeros_like(x)
    dx[(slice(None),) * ((axis or 0) % x.ndim) + (indices,)] = g
    return [dx]


def max_to_every_tie(g, x, axis, keepdims):
    best = x.max(axis, keepdims=True)
    return [(g.reshape(best.shape) * (x == best)).astype(x.dtype)]


def prod_by_division(g, x, axis, keepdims):
    y = x.astype(F64).prod(axis, keepdims=True)
    return [(g.reshape(y.shape) * y / x).astype(x.dtype)]


def top_k_by_size(x, k, axis):
    order = np.argsort(-np.abs(x), axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, order, axis), order


def quantize(x, scale, zero_point, axis, rounding=np.rint, saturate=True):
    only(scale.ndim == 0)
    steps, limits = rounding(x / scale) + zero_point.astype(F32), np.iinfo(zero_point.dtype)
    steps = np.clip(steps, limits.min, limits.max) if saturate else steps
    return steps.astype(np.int64).astype(zero_point.dtype)


def cast_truncating(x, dtype):
    only(dtype == "bfloat16")
    return cut(x, 16).astype(BF16)


def cast_ties_away(x, dtype):
    only(dtype == "bfloat16" and np.isfinite(x).all())
    return cut(nudged(x, 1 << 15), 16).astype(BF16)


def logsumexp_guarding_overflow_only(rows):
    shift = np.where(np.isposinf(rows.max(0)), 0, rows.max(0))
    return np.log(np.exp(rows - shift).sum(0)) + shift


def depthwise_interleaving(x, weight, bias=None, *, groups, **at):
    only(groups == x.shape[1] > 1)
    channels = [
        book.conv(x[:, [n % groups]], weight[[n]], groups=1, **at) for n in range(len(weight))
    ]
    y = np.concatenate(channels, 1)
    return y if bias is None else y + bias.reshape(-1, 1, 1)


def nearest_by_rint(x, *, size, mode, coordinates, rounding, **others):
    only(mode == "nearest" and rounding == "round_prefer_floor")
    shift = {"half_pixel": 0.5, "asymmetric": 0}[coordinates]
    for axis, n in enumerate(size, x.ndim - len(size)):
        at = (np.arange(n) + shift) * x.shape[axis] / n - shift
        x = x.take(np.rint(at).astype(int), axis, mode="clip")
    return x


def cross_entropy(logits, labels, weights=None, *, axis, label_smoothing, reduction):
    targets = labels * (1 - label_smoothing) + label_smoothing / (logits.shape[axis] - 1)
    return book.weighted(
        -(targets * special.log_softmax(logits, axis)).sum(axis), weights, reduction
    )


def half_away(x):
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


ELEMENTWISE = [
    Kernel("exp", "16 units in the last place off", lambda x: nudged(wide(np.exp)(x), 16)),
    Kernel("exp", "clamps its input at 88", wide(lambda x: np.exp(np.minimum(x, 88)))),
    Kernel("exp", "float32 inside", lambda x: np.exp(x.astype(F32)).astype(F64), dtypes=DOUBLE),
    Kernel("expm1", "exp(x) - 1", lambda x: np.exp(x) - 1),
    Kernel("log1p", "log(1 + x)", lambda x: np.log(1 + x)),
    Kernel("log", "takes the log of abs(x)", wide(lambda x: np.log(np.abs(x)))),
    Kernel("log", "off in the scalar tail", tail_of(np.log)),
    Kernel("sin", "reduces by a float32 pi", lambda x: np.sin(np.fmod(x, F32(2 * np.pi)))),
    Kernel("tanh", "a quotient of exponentials", lambda x: np.expm1(2 * x) / (np.exp(2 * x) + 1)),
    Kernel("tanh", "is 1 from x = 5", lambda x: np.where(np.abs(x) > 5, np.sign(x), tanh(x))),
    Kernel("asinh", "log(x + sqrt(x*x + 1))", lambda x: np.log(x + np.sqrt(x * x + 1))),
    Kernel("cosh", "overflows early", lambda x: (np.exp(x) + np.exp(-x)) / 2),
    Kernel("rsqrt", "a 12-bit estimate", lambda x: cut(1 / np.sqrt(x), 11)),
    Kernel("hypot", "squares its operands", lambda a, b: np.sqrt(a * a + b * b)),
    Kernel("atan2", "ignores the sign of zero", wide(lambda a, b: np.arctan2(a + 0.0, b + 0.0))),
    Kernel("pow", "exp(p * log(x))", wide(lambda x, p: np.exp(p * np.log(x)))),
    Kernel("round", "halves away from zero", wide(half_away)),
    Kernel("floor", "goes through int32", lambda x: np.floor(x).astype(np.int32).astype(F32)),
    Kernel("negative", "0 - x", lambda x: 0 - x),
    Kernel("sign", "drops NaN", lambda x: (x > 0).astype(F32) - (x < 0)),
    Kernel("maximum", "drops NaN", np.fmax),
    Kernel(
        "add",
        "truncates",
        lambda a, b: cut(a.astype(F32) + b.astype(F32), 16).astype(BF16),
        dtypes=BRAIN,
    ),
    Kernel("multiply", "one unit in the last place off", lambda a, b: nudged(np.asarray(a * b), 1)),
    Kernel("remainder", "has the dividend's sign", np.fmod),
    Kernel("fmod", "a - b * trunc(a / b)", lambda a, b: a - b * np.trunc(a / b)),
    Kernel("floor_divide", "truncates", lambda a, b: (a - np.fmod(a, b)) // b, dtypes=("int32",)),
    Kernel(
        "add", "goes through float64", lambda a, b: (a * 1.0 + b).astype(a.dtype), dtypes=("int64",)
    ),
    Kernel("less", "subtracts", lambda a, b: a - b < 0, dtypes=("int32",)),
    Kernel("astype", "truncates to bfloat16", cast_truncating),
    Kernel("quantize", "rounds halves away", partial(quantize, rounding=half_away)),
    Kernel("quantize", "wraps", partial(quantize, saturate=False)),
]

ACTIVATIONS = [
    Kernel("relu", "turns NaN into 0", lambda x: np.where(x > 0, x, F32(0))),
    Kernel("sigmoid", "by tanh, so it has no tail", lambda x: (np.tanh(x / 2) + 1) / 2),
    Kernel("softplus", "overflows", lambda x: np.log1p(np.exp(x))),
    Kernel("softplus", "is x from 10", wide(lambda x: np.where(x > 10, x, np.logaddexp(0, x)))),
    Kernel("gelu", "always approximates", wide(lambda x, approximate: book.gelu(x, True))),
    Kernel("gelu", "has 0.0447 for 0.044715", wide(partial(book.gelu, cubic=0.0447))),
    Kernel("elu", "exp(x) - 1", lambda x, alpha: np.where(x > 0, x, F32(alpha) * (np.exp(x) - 1))),
    Kernel("leaky_relu", "max(x, alpha * x)", lambda x, alpha: np.maximum(x, F32(alpha) * x)),
    Kernel(
        "softmax",
        "takes no maximum off",
        lambda x, axis: np.exp(x) / np.exp(x).sum(axis, keepdims=True),
    ),
    Kernel(
        "softmax", "is 6% off", wide(lambda x, axis: 1.06 * book.softmax(x, axis)), dtypes=BRAIN
    ),
    Kernel("log_softmax", "log(softmax(x))", lambda x, axis: np.log(book.softmax(x, axis))),
]

REDUCTIONS = [
    Kernel("sum", "accumulates in float16", reducing(one_by_one), dtypes=HALF),
    Kernel(
        "sum",
        "drops the last of 33",
        reducing(lambda rows: rows[: 32 if len(rows) == 33 else None].sum(0, F64)),
    ),
    Kernel(
        "mean",
        "counts in float16",
        reducing(lambda rows: rows.sum(0, F32) / F16(len(rows))),
        dtypes=HALF,
    ),
    Kernel(
        "var",
        "one pass",
        reducing(
            lambda rows, correction: only(not correction) or (rows**2).mean(0) - rows.mean(0) ** 2
        ),
    ),
    Kernel(
        "std",
        "ignores the correction",
        wide(lambda x, axis, correction, keepdims: x.std(axis, keepdims=keepdims)),
    ),
    Kernel(
        "max",
        "starts from the smallest positive",
        lambda x, axis, keepdims: x.max(axis, keepdims=keepdims, initial=1e-38),
    ),
    Kernel(
        "argmax",
        "takes the last tie",
        lambda x, axis, keepdims: (
            x.shape[axis or 0] - 1 - np.flip(x, axis).argmax(axis, keepdims=keepdims)
        ),
    ),
    Kernel(
        "logsumexp",
        "gives NaN for a row of -inf",
        wide(reducing(lambda r: np.log(np.exp(r - r.max(0)).sum(0)) + r.max(0))),
    ),
    Kernel(
        "logsumexp",
        "guards its shift against +inf only",
        wide(reducing(logsumexp_guarding_overflow_only)),
    ),
    Kernel(
        "vector_norm",
        "squares overflow",
        reducing(lambda rows, ord: only(ord == 2) or np.sqrt((rows**2).sum(0))),
    ),
    Kernel(
        "argsort",
        "reverses ties",
        lambda x, axis, descending, stable: np.flip(
            x.argsort(axis, "stable"), axis if descending else ()
        ),
    ),
    Kernel("top_k", "by magnitude", top_k_by_size),
]

LAYERS = [
    Kernel("matmul", "TF32", lambda a, b: cut(nudged(a, 4096), 13) @ cut(nudged(b, 4096), 13)),
    Kernel(
        "matmul",
        "TF32 only when long",
        lambda a, b: cut(nudged(a, 4096), 13) @ b if a.shape[-1] > 1000 else wide(np.matmul)(a, b),
    ),
    Kernel(
        "matmul",
        "skips zeros, and so NaN",
        wide(lambda a, b: np.nan_to_num(a, nan=0, posinf=np.inf, neginf=-np.inf) @ b),
    ),
    Kernel(
        "matmul",
        "TF32 only when tiles are full",
        lambda a, b: cut(a, 13) @ b if b.ndim > 1 and min(*a.shape, *b.shape) > 16 else a @ b,
    ),
    Kernel("conv", "interleaves a depthwise multiplier", wide(depthwise_interleaving)),
    Kernel(
        "max_pool",
        "starts from -127",
        lambda x, **at: book.pooled(x, -127, **at).max(0, initial=-127),
        dtypes=("int8",),
    ),
    Kernel("resize", "rounds halves to even", nearest_by_rint),
    Kernel("astype", "rounds ties away", cast_ties_away),
    Kernel(
        "astype",
        "rounds twice",
        lambda x, dtype: only(dtype == "float16") or x.astype(F32).astype(F16),
        dtypes=DOUBLE,
    ),
    Kernel("conv", "pads the other end", wide(partial(book.conv, extra_first=True))),
    Kernel("max_pool", "pads with zero", lambda x, **at: book.pooled(x, 0, **at).max(0)),
    Kernel(
        "avg_pool",
        "always counts padding",
        wide(lambda x, count_padding, **at: book.pooled(x, 0, **at).mean(0)),
    ),
    Kernel("resize", "has no half-pixel shift", partial(book.linear_resize, shift=0)),
    Kernel(
        "pad",
        "reflects the edge too",
        lambda x, widths, mode, value: only(mode == "reflect") or np.pad(x, widths, "symmetric"),
    ),
    Kernel(
        "attention",
        "aligns its causal mask at the end",
        wide(partial(book.attention, from_end=True)),
    ),
    Kernel(
        "layer_norm",
        "adds epsilon to the root",
        wide(partial(book.layer_norm, deviation=lambda v, e, n: np.sqrt(v) + e)),
    ),
    Kernel(
        "layer_norm",
        "has epsilon 1e-6",
        wide(
            partial(
                book.layer_norm, deviation=lambda v, e, n: np.sqrt(v + (1e-6 if e < 1e-4 else e))
            )
        ),
    ),
    Kernel("softmax_cross_entropy", "smooths over C - 1", wide(cross_entropy)),
    Kernel(
        "mean_squared_error",
        "counts zero weights",
        wide(lambda p, y, w=None, *, reduction: book.weighted((p - y) ** 2, w, reduction, np.size)),
    ),
    Kernel(
        "dropout",
        "does not rescale",
        lambda x, rate: x * (np.random.default_rng(0).random(x.shape) >= rate),
    ),
]

GRADIENTS = [
    Kernel(
        "exp", "gradient 0.01% off", wide(np.exp), slope=lambda x: 1.0001 * np.exp(x.astype(F64))
    ),
    Kernel(
        "relu", "slope 2 at 0", lambda x: np.maximum(x, 0), slope=lambda x: (x > 0) + 2.0 * (x == 0)
    ),
    Kernel("abs", "slope x / abs(x)", np.abs, slope=lambda x: x / np.abs(x)),
    Kernel(
        "sqrt",
        "adds epsilon to its slope",
        np.sqrt,
        slope=lambda x: 0.5 / (np.sqrt(x.astype(F64)) + 1e-8),
    ),
    Kernel(
        "softplus",
        "slope 1 at 0",
        wide(lambda x: np.logaddexp(0, x)),
        slope=lambda x: np.where(x == 0, 1, sigmoid(x)),
    ),
    Kernel(
        "sigmoid", "slope overflows", sigmoid, slope=lambda x: np.exp(-x) / (1 + np.exp(-x)) ** 2
    ),
    Kernel(
        "gelu",
        "the other form's slope",
        wide(book.gelu),
        slope=lambda x, approximate: special.ndtr(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi),
    ),
    Kernel(
        "tanh",
        "no second derivative",
        tanh,
        slope=lambda x: np.cosh(x.astype(F64)) ** -2,
        curvature=np.zeros_like,
    ),
    Kernel(
        "sin", "second derivative's sign", wide(np.sin), slope=wide(np.cos), curvature=wide(np.sin)
    ),
    Kernel(
        "maximum",
        "ties go to both",
        np.maximum,
        lambda g, a, b: [summed_to(g * (a >= b), a), summed_to(g * (b >= a), b)],
    ),
    Kernel(
        "multiply",
        "averages over a broadcast",
        np.multiply,
        lambda g, a, b: [
            summed_to(g * b, a) / F32(max(g.size // max(a.size, 1), 1)),
            summed_to(g * a, b),
        ],
    ),
    Kernel(
        "divide",
        "squares the divisor",
        np.divide,
        lambda g, a, b: [summed_to(g / b, a), summed_to(-g * a / (b * b), b)],
    ),
    Kernel(
        "pow",
        "slope p * y / x",
        wide(np.power),
        lambda g, x, p: [
            summed_to(g * p * x.astype(F64) ** p / x, x),
            summed_to(g * special.xlogy(x.astype(F64) ** p, x), p),
        ],
    ),
    Kernel(
        "max",
        "every tie gets all",
        lambda x, axis, keepdims: x.max(axis, keepdims=keepdims),
        max_to_every_tie,
    ),
    Kernel(
        "prod",
        "divides by the element",
        wide(lambda x, axis, keepdims: x.prod(axis, keepdims=keepdims)),
        prod_by_division,
    ),
    Kernel(
        "take",
        "repeated indices overwrite",
        lambda x, indices, axis: x.take(indices, axis),
        scatter_overwriting,
    ),
    Kernel(
        "permute_dims",
        "does not invert",
        lambda x, axes: x.transpose(axes),
        lambda g, x, axes: [g.transpose(axes).reshape(x.shape)],
    ),
    Kernel(
        "cumulative_sum",
        "sums forwards again",
        wide(lambda x, axis, include_initial: only(not include_initial) or x.cumsum(axis)),
        lambda g, x, axis, include_initial: [g.cumsum(axis)],
    ),
    Kernel(
        "softmax",
        "gradient 1% off",
        wide(book.softmax),
        lambda g, x, axis: [1.01 * wide(book.softmax_backward)(g, x, axis=axis)],
    ),
    Kernel(
        "layer_norm",
        "forgets the mean's gradient",
        wide(book.layer_norm),
        partial(book.layer_norm_backward, mean_term=0),
    ),
]

WRONG = [*ELEMENTWISE, *ACTIVATIONS, *REDUCTIONS, *LAYERS, *GRADIENTS]
