"""ONNX's elementwise operators and casts."""

import math
from functools import reduce
from typing import Any

import numpy as np

from conformance.dtypes import FLOAT8S, FLOATS, FORMATS, NUMPY, UNSIGNED, Array
from conformance.ops import OPS
from conformance.ops.axes import reshaped, spread_to
from conformance.ops.operator import broadcast_shapes
from conformance.ops.tracing import Tensor, full, xp
from conformance.suites.onnx_nodes.rules import (
    RULES,
    Rule,
    as_dtype,
    dtype_named,
    expressible,
    known,
    number,
    rule,
    times,
)

_SAME_NAME = (
    "Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Erf Exp Expm1 Floor Greater "
    "HardSwish IsNaN Less Log Log1p Mish Reciprocal Round Sigmoid Sin Sinh Softplus Softsign Sqrt "
    "Tan Tanh Where"
)
_RENAMED = {
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_invert",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "MatMul": "matmul",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "logical_not",
    "Or": "logical_or",
    "PRelu": "prelu",
    "Sub": "subtract",
    "Xor": "logical_xor",
}


def _as_it_is(name: str) -> Rule:
    return lambda *operands: OPS[name](*operands)


RULES.update({op_type: _as_it_is(op_type.lower()) for op_type in _SAME_NAME.split()})
RULES.update({op_type: _as_it_is(name) for op_type, name in _RENAMED.items()})
RULES.update(
    Abs=lambda x: x if x.dtype in UNSIGNED else xp.abs(x),
    Sign=lambda x: xp.minimum(x, 1) if x.dtype in UNSIGNED else xp.sign(x),
    Div=lambda a, b: a / b if a.dtype in FLOATS else xp.trunc_divide(a, b),
    Mod=lambda a, b, *, fmod: xp.fmod(a, b) if fmod else xp.remainder(a, b),
    Max=lambda *xs: reduce(xp.maximum, xs),
    Min=lambda *xs: reduce(xp.minimum, xs),
    Sum=lambda *xs: reduce(xp.add, xs) if len(xs) < 3 else xp.sum(_stacked(xs), axis=0),
    Mean=lambda *xs: xp.mean(_stacked(xs), axis=0),
    Identity=lambda x: x,
    Relu=lambda x: xp.relu(x) if x.dtype in FLOATS else xp.maximum(x, 0),
    LeakyRelu=lambda x, *, alpha: xp.leaky_relu(x, alpha=alpha),
    Elu=lambda x, *, alpha: xp.elu(x, alpha=alpha),
    Celu=lambda x, *, alpha: xp.celu(x, alpha=alpha),
    Gelu=lambda x, *, approximate: xp.gelu(x, approximate=approximate == "tanh"),
    Swish=lambda x, *, alpha: xp.silu(x) if alpha == 1 else x * xp.sigmoid(x * alpha),
    SwiGLU=lambda a, b, *, alpha: RULES["Swish"](a, alpha=alpha) * b,
    GeGLU=lambda a, b, *, approximate: RULES["Gelu"](a, approximate=approximate) * b,
    ThresholdedRelu=lambda x, *, alpha: xp.where(x > alpha, x, 0),
    Shrink=lambda x, *, bias, lambd: xp.where(
        x < -lambd, x + bias, xp.where(x > lambd, x - bias, 0)
    ),
)


def _stacked(xs: tuple[Tensor, ...]) -> Any:
    """For a sum of several, whose order is the kernel's own choice."""
    shape = broadcast_shapes(*(x.shape for x in xs))
    return xp.stack(*(spread_to(x, shape) for x in xs))


def _counts(values: Array) -> bool:
    return bool(((values >= 0) & (values == np.trunc(values))).all())


@rule("Pow")
def _pow(base: Tensor, exponent: Tensor) -> Any:
    if base.dtype in FLOATS or exponent.dtype not in FLOATS or _counts(known(exponent)):
        return xp.pow(base, as_dtype(exponent, base.dtype))
    return as_dtype(xp.pow(as_dtype(base, "float64"), as_dtype(exponent, "float64")), base.dtype)


@rule("BitShift")
def _shift(x: Tensor, count: Tensor, *, direction: str, version: int) -> Any:
    shift = xp.bitwise_left_shift if direction == "LEFT" else xp.bitwise_right_shift
    if version < 28:
        return shift(x, count)
    # From this version on, a count that is out of range shifts every bit out.
    last = 8 * NUMPY[x.dtype].itemsize - 1
    fits = (count >= 0) & (count <= last)
    signed = direction == "RIGHT" and x.dtype not in UNSIGNED
    return xp.where(fits, shift(x, xp.clip(count, 0, last)), shift(x, last) if signed else 0)


_SELU = float(np.float32(1.6732632423543772)), float(np.float32(1.0507009873554805))


@rule("Selu")
def _selu(x: Tensor, *, alpha: float, gamma: float) -> Any:
    if (alpha, gamma) == _SELU and x.dtype != "float64":
        return xp.selu(x)
    return times(xp.elu(x, alpha=alpha), gamma)


@rule("HardSigmoid")
def _hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Any:
    if (alpha, beta) == (float(np.float32(1 / 6)), 0.5) and x.dtype != "float64":
        return xp.hardsigmoid(x)
    return xp.clip(x * alpha + beta, 0, 1)


@rule("Clip")
def _clip(x: Tensor, min: Any = None, max: Any = None) -> Any:
    low, high = (reshaped(end, ()) if isinstance(end, Tensor) else end for end in (min, max))
    if low is None or high is None:
        x = x if low is None else xp.maximum(x, low)
        return x if high is None else xp.minimum(x, high)
    # Limits the wrong way round give the upper one, where the array API leaves it open.
    return (
        xp.clip(x, low, high)
        if number(low) <= number(high)
        else xp.minimum(xp.maximum(x, low), high)
    )


@rule("IsInf")
def _is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Any:
    if detect_negative and detect_positive:
        return xp.isinf(x)
    if detect_negative or detect_positive:
        return xp.equal(x, math.inf if detect_positive else -math.inf)
    return full(0, "bool", x.shape)


def _converted(x: Tensor, dtype: str, saturate: int) -> Any:
    if dtype in FLOAT8S and saturate and x.dtype in FLOATS:
        x = xp.clip(x, -FORMATS[dtype].largest, FORMATS[dtype].largest)
    return as_dtype(x, dtype)


# `round_mode` concerns only a dtype that we do not have.
@rule("Cast")
def _cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "") -> Any:
    return _converted(x, dtype_named(to), saturate)


@rule("CastLike")
def _cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "") -> Any:
    return _converted(x, like.dtype, saturate)


@rule("Dropout")
def _dropout(
    x: Tensor, ratio: Any = 0.5, training: Any = False, *, version: int, seed: int = 0
) -> Any:
    drops = training is not None and number(training) and (ratio is None or number(ratio))
    expressible(version >= 7 and not drops, "Dropout in training, whose draws are the runtime's")
    return x, full(1, "bool" if version >= 10 else x.dtype, x.shape)
