"""The operators by their textbook definitions in mpmath. It shares no code with the reference."""

import mpmath as mp
import numpy as np

ONE = mp.mpf(1)


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def elu(x, alpha=1):
    return x if x > 0 else alpha * mp.expm1(x)


def trunc(x):
    return mp.floor(x) if x > 0 else mp.ceil(x)


def erfc(x):
    return mp.erfc(x) if abs(x) < 1e6 else 1 - mp.sign(x)


def gelu(x, approximate=False):
    if not approximate:
        return x * erfc(-x / mp.sqrt(2)) / 2
    return x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


SELU_GAIN, SELU_ALPHA = "1.0507009873554804934193349852946", "1.6732632423543772848170429916717"
AS_NAMED = "acos acosh asin asinh atan atanh ceil cos cosh digamma erf exp expm1 floor log log10"
AS_NAMED += " log1p sign sin sinh sqrt tan tanh"

UNARY = {
    **{name: getattr(mp, name) for name in AS_NAMED.split()},
    "abs": abs,
    "celu": elu,
    "elu": elu,
    "erfc": erfc,
    "exp2": lambda x: 2**x,
    "gelu": gelu,
    "hardsigmoid": lambda x: min(max(x + 3, 0), 6) / (6 * ONE),
    "hardswish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "leaky_relu": lambda x: x if x > 0 else x * 0.01,
    "lgamma": lambda x: mp.re(mp.loggamma(x)),
    "log2": lambda x: mp.log(x, 2),
    "log_sigmoid": lambda x: -softplus(-x),
    "logit": lambda x: mp.log(x / (1 - x)),
    "mish": lambda x: x * mp.tanh(softplus(x)),
    "negative": lambda x: -x,
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: max(x, 0 * ONE),
    "relu6": lambda x: ONE * min(max(x, 0), 6),
    "round": mp.nint,
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "selu": lambda x: mp.mpf(SELU_GAIN) * elu(x, mp.mpf(SELU_ALPHA)),
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "sinc": mp.sincpi,
    "softplus": softplus,
    "softsign": lambda x: x / (1 + abs(x)),
    "square": lambda x: x * x,
    "trunc": trunc,
}

BINARY = {
    "add": lambda a, b: a + b,
    "atan2": mp.atan2,
    "copysign": lambda a, b: abs(a) * mp.sign(b),
    "divide": lambda a, b: a / b,
    "floor_divide": lambda a, b: mp.floor(a / b),
    "fmod": lambda a, b: a - b * trunc(a / b),
    "hypot": mp.hypot,
    "logaddexp": lambda a, b: max(a, b) + mp.log1p(mp.exp(-abs(a - b))),
    "maximum": max,
    "minimum": min,
    "multiply": lambda a, b: a * b,
    "pow": lambda a, b: a**b,
    "prelu": lambda x, slope: x if x > 0 else x * slope,
    "remainder": lambda a, b: a - b * mp.floor(a / b),
    "safe_divide": lambda a, b: a / b,
    "squared_difference": lambda a, b: (a - b) ** 2,
    "subtract": lambda a, b: a - b,
    "trunc_divide": lambda a, b: trunc(a / b),
    "xlogy": lambda a, b: a and a * mp.log(b),
}

exp, log, sqrt, exact = (np.frompyfunc(f, 1, 1) for f in (mp.exp, mp.log, mp.sqrt, mp.mpf))


def rows(x):
    return x.sum(-1, keepdims=True)


def mean(x):
    return rows(x) / x.shape[-1]


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - log(rows(exp(shifted)))


def var(x):
    return mean((x - mean(x)) ** 2)


def standardised(x):
    return (x - mean(x)) / sqrt(var(x) + 1e-5)


def pairs(x):
    return x[..., :-1], x[..., 1:]


def huber(error):
    return error**2 / 2 if abs(error) < 1 else abs(error) - 0.5


def linear_resize(x, size):
    places = [min(max((n + ONE / 2) * 4 / size - 0.5, 0), 3) for n in range(size)]
    weights = np.array([[max(1 - abs(at - n), 0) for at in places] for n in range(4)])
    return x @ weights


# Calls on x and w of shape [2, 4], where p and q are probabilities of that shape.
IMAGE = "reshape(x, shape=[1, 2, 4])"
LAYERS = {
    "sum(x, axis=1)": lambda x, w, p, q: rows(x),
    "mean(x, axis=1)": lambda x, w, p, q: mean(x),
    "prod(x, axis=1)": lambda x, w, p, q: x.prod(1),
    "max(x, axis=1)": lambda x, w, p, q: x.max(1),
    "min(x, axis=1)": lambda x, w, p, q: x.min(1),
    "sort(x)": lambda x, w, p, q: np.sort(x),
    "var(x, axis=1, correction=1)": lambda x, w, p, q: var(x) * 4 / 3,
    "std(x, axis=1)": lambda x, w, p, q: sqrt(var(x)),
    "vector_norm(x, axis=1)": lambda x, w, p, q: sqrt(rows(x * x)),
    "vector_norm(x, axis=1, ord=3)": lambda x, w, p, q: rows(abs(x) ** 3) ** (ONE / 3),
    "normalize(x, epsilon=0)": lambda x, w, p, q: x / sqrt(rows(x * x)),
    "cumulative_sum(x, axis=1)": lambda x, w, p, q: x.cumsum(1),
    "cumulative_prod(x, axis=1)": lambda x, w, p, q: x.cumprod(1),
    "cumulative_logsumexp(x, axis=1)": lambda x, w, p, q: log(exp(x).cumsum(1)),
    "logsumexp(x, axis=1)": lambda x, w, p, q: log(rows(exp(x))),
    "softmax(x)": lambda x, w, p, q: exp(log_softmax(x)),
    "log_softmax(x)": lambda x, w, p, q: log_softmax(x),
    "clip(x, -1, 2)": lambda x, w, p, q: np.minimum(np.maximum(x, -ONE), 2 * ONE),
    "gelu(x, approximate=True)": lambda x, w, p, q: np.frompyfunc(gelu, 2, 1)(x, True),
    "linear(x, w)": lambda x, w, p, q: x @ w.T,
    "vecdot(x, w)": lambda x, w, p, q: rows(x * w),
    "tensordot(x, w, axes=[[0], [0]])": lambda x, w, p, q: x.T @ w,
    'einsum(x, w, equation="ij,kj->ki")': lambda x, w, p, q: w @ x.T,
    "attention(x, w, p)": lambda x, w, p, q: exp(log_softmax(x @ w.T / 2)) @ p,
    "layer_norm(x, w, p)": lambda x, w, p, q: standardised(x) * w + p,
    "rms_norm(x, w)": lambda x, w, p, q: x / sqrt(mean(x * x) + 1e-5) * w,
    f"instance_norm({IMAGE})": lambda x, w, p, q: standardised(x),
    f"group_norm({IMAGE}, groups=1)": lambda x, w, p, q: standardised(x.reshape(1, 8)),
    f"conv({IMAGE}, reshape(w, shape=[2, 2, 2]))": lambda x, w, p, q: (
        w[:, ::2] @ pairs(x)[0] + w[:, 1::2] @ pairs(x)[1]
    ),
    f"avg_pool({IMAGE}, window=2, strides=1)": lambda x, w, p, q: sum(pairs(x)) / 2,
    f"max_pool({IMAGE}, window=2, strides=1)": lambda x, w, p, q: np.maximum(*pairs(x)),
    'resize(x, size=[7], mode="linear")': lambda x, w, p, q: linear_resize(x, 7),
    "local_response_norm(w * x, size=9, alpha=9)": lambda x, w, p, q: (
        w * x / (1 + rows((w * x) ** 2)) ** 0.75
    ),
    "log_loss(p, q, x)": lambda x, w, p, q: -x * (q * log(p + 1e-7) + (1 - q) * log(1 - p + 1e-7)),
    'mean_squared_error(x, w, p, reduction="weighted_mean")': lambda x, w, p, q: (
        ((x - w) ** 2 * p).sum() / p.sum()
    ),
    "absolute_difference(x, w)": lambda x, w, p, q: abs(x - w),
    "hinge_loss(x, q)": lambda x, w, p, q: np.maximum(1 - (2 * q - 1) * x, 0 * ONE),
    "huber_loss(x, w)": lambda x, w, p, q: np.frompyfunc(huber, 1, 1)(x - w),
    "kl_divergence(p, q, x)": lambda x, w, p, q: x * q * log(q / p),
    "sigmoid_cross_entropy(x, q)": lambda x, w, p, q: np.frompyfunc(softplus, 1, 1)(x) - x * q,
    "softmax_cross_entropy(x, q, label_smoothing=0.25)": lambda x, w, p, q: (
        -rows((q * 0.75 + 0.0625) * log_softmax(x))
    ),
}
