"""Activation functions."""

import math
from typing import Any

from conformance.ops.axes import axis_of
from conformance.ops.conventions import Choice, Kinks, or_limit, slope_from_output
from conformance.ops.marks import no_slope, undefined
from conformance.ops.operator import composite
from conformance.ops.reductions import LONG_ROWS, shifted_by_max
from conformance.ops.samples import ANY, Domain, edge, main
from conformance.ops.tracing import Tensor, xp


def _at(*points: float) -> dict[str, Any]:
    return {
        "elementwise": True,
        "domains": (Domain(usual=(-4, 7 if 6 in points else 4), points=points),),
    }


def _minus_infinity(x: Tensor) -> Any:
    return xp.equal(x, -math.inf)


_RELU, _RELU6 = Kinks("relu", 0), Kinks("relu6", 0, 6)


@composite(derivative=lambda g, y, x: g * _RELU.slope(x, 0, 1), **_at())
def relu(x: Tensor) -> Any:
    return xp.maximum(x, 0)


@composite(derivative=lambda g, y, x: g * _RELU6.slope(x, 0, 1, 0), **_at(6))
def relu6(x: Tensor) -> Any:
    return xp.clip(x, 0, 6)


_LEAKY, _PRELU = Kinks("leaky_relu", 0), Kinks("prelu", 0)


@composite(
    derivative=lambda g, y, x, alpha: g * _LEAKY.slope(x, alpha, 1),
    samples=[edge("steep", (33,), alpha=2.5), edge("negative-alpha", (33,), alpha=-0.5)],
    **_at(),
)
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Any:
    return xp.where(x < 0, x * alpha, x)


@composite(
    elementwise=True,
    domains=(ANY, Domain(usual=(-0.5, 1.5))),
    samples=[
        main("n67", (67,), (67,)),
        edge("per-channel", (2, 3, 7), (3, 1)),
        edge("shared", (4, 7), (1,)),
    ],
)
def prelu(x: Tensor, slope: Tensor) -> Any:
    # At 0 either branch may be taken, which shows only with a slope that is not finite.
    return undefined(xp.where(x < 0, x * slope, x), xp.equal(x, 0) & ~xp.isfinite(slope))


@prelu.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
    g = no_slope(g, xp.equal(x, 0))
    return g * _PRELU.slope(x, slope, 1), g * (x * _PRELU.slope(x, 1, 0))


class _Exponential:
    """`gain * x` for positive x, and `height * expm1(x / width)` below."""

    def __init__(self, name: str) -> None:
        self._kinks = Kinks(name, 0)

    def value(self, x: Tensor, gain: float, height: float, width: float) -> Any:
        return xp.where(
            x > 0, x if gain == 1 else x * gain, height * xp.expm1(self._below(x, width))
        )

    def slope(self, y: Tensor, x: Tensor, gain: float, height: float, width: float) -> Tensor:
        below = y + height if slope_from_output() else height * xp.exp(self._below(x, width))
        return self._kinks.slope(x, below if width == 1 else below / width, gain)

    def _below(self, x: Tensor, width: float) -> Any:
        return xp.where(x > 0, 0, x if width == 1 else x / width)


_ELU, _CELU, _SELU = map(_Exponential, ("elu", "celu", "selu"))
_SELU_GAIN = 1.0507009873554804934193349852946
_SELU_SHAPE = (_SELU_GAIN, _SELU_GAIN * 1.6732632423543772848170429916717, 1)
_ALPHAS = [edge("alpha", (33,), alpha=0.3)]


@composite(
    derivative=lambda g, y, x, alpha: g * _ELU.slope(y, x, 1, alpha, 1), samples=_ALPHAS, **_at()
)
def elu(x: Tensor, *, alpha: float = 1.0) -> Any:
    return _ELU.value(x, 1, alpha, 1)


@composite(
    derivative=lambda g, y, x, alpha: g * _CELU.slope(y, x, 1, alpha, alpha),
    samples=_ALPHAS,
    **_at(),
)
def celu(x: Tensor, *, alpha: float = 1.0) -> Any:
    return _CELU.value(x, 1, alpha, alpha)


@composite(derivative=lambda g, y, x: g * _SELU.slope(y, x, *_SELU_SHAPE), **_at())
def selu(x: Tensor) -> Any:
    return _SELU.value(x, *_SELU_SHAPE)


@composite(**_at())
def sigmoid(x: Tensor) -> Any:
    small = xp.exp(-xp.abs(x))
    return xp.where(x >= 0, 1, small) / (1 + small)


sigmoid.differentiated(lambda g, y, x: g * (y * (1 - y if slope_from_output() else sigmoid(-x))))


@composite(**_at())
def softplus(x: Tensor) -> Any:
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x)))


softplus.differentiated(lambda g, y, x: g * (-xp.expm1(-y) if slope_from_output() else sigmoid(x)))


@composite(**_at())
def log_sigmoid(x: Tensor) -> Any:
    return -softplus(-x)


@composite(derivative=lambda g, y, x: g * xp.square(1 / (1 + xp.abs(x))), **_at())
def softsign(x: Tensor) -> Tensor:
    return or_limit(x / (1 + xp.abs(x)), xp.isinf(x), xp.sign(x))


@composite(**_at())
def silu(x: Tensor) -> Tensor:
    return or_limit(x * sigmoid(x), _minus_infinity(x), 0)


@composite(**_at())
def mish(x: Tensor) -> Tensor:
    return or_limit(x * xp.tanh(softplus(x)), _minus_infinity(x), 0)


@composite(samples=[main("tanh", (67,), approximate=True)], **_at())
def gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    if approximate:
        # The gate is 0 or 1 long before the cube can overflow.
        near = xp.where(xp.abs(x) > 100, xp.sign(x) * 100, x)
        gate = sigmoid(math.sqrt(8 / math.pi) * (near + 0.044715 * (near * near * near)))
    else:
        gate = 0.5 * xp.erfc(x * -math.sqrt(0.5))
    return or_limit(x * gate, _minus_infinity(x), 0)


_HARDSIGMOID, _HARDSWISH = Kinks("hardsigmoid", -3, 3), Kinks("hardswish", -3, 3)


@composite(derivative=lambda g, y, x: g * _HARDSIGMOID.slope(x, 0, 1 / 6, 0), **_at(-3, 3))
def hardsigmoid(x: Tensor) -> Any:
    return xp.clip(x / 6 + 0.5, 0, 1)


@composite(derivative=lambda g, y, x: g * _HARDSWISH.slope(x, 0, x / 3 + 0.5, 1), **_at(-3, 3))
def hardswish(x: Tensor) -> Tensor:
    return or_limit(x * hardsigmoid(x), _minus_infinity(x), 0)


_ROWS = [
    main("last-axis", (5, 33)),
    edge("first-axis", (7, 16), axis=0),
    edge("middle-axis", (2, 4, 3), axis=-2),
    edge("n67", (67,)),
    edge("length1", (4, 1)),
    edge("length2", (4, 2)),
    edge("no-rows", (0, 4)),
    edge("empty-axis", (2, 0)),
    *LONG_ROWS[:2],
]


def _shifted_rows(x: Tensor, axis: int) -> Tensor:
    # With an infinite element the definition and its stable form give different NaNs.
    infinite = xp.any(xp.equal(x, math.inf), axis=axis_of(x.ndim, axis), keepdims=True)
    return undefined(shifted_by_max(x, axis)[0], infinite)


_MASKED_ROW = Choice(
    "softmax-masked-row",
    {"nan": "A row of only -inf gives 0 / 0, or NaN.", "zero": "A row of only -inf gives zeros."},
)


@composite(samples=_ROWS)
def softmax(x: Tensor, *, axis: int = -1) -> Any:
    powers = xp.exp(_shifted_rows(x, axis))
    total = xp.sum(powers, axis=axis, keepdims=True)
    masked = xp.equal(total, 0)
    return powers / (xp.where(masked, 1, total) if _MASKED_ROW.pick(masked) == "zero" else total)


softmax.differentiated(lambda g, y, x, axis: y * (g - xp.sum(g * y, axis=axis, keepdims=True)))


@composite(samples=_ROWS)
def log_softmax(x: Tensor, *, axis: int = -1) -> Any:
    shifted = _shifted_rows(x, axis)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True))


@log_softmax.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, *, axis: int) -> Any:
    shares = xp.exp(y) if slope_from_output() else softmax(x, axis=axis)
    return g - shares * xp.sum(g, axis=axis, keepdims=True)
