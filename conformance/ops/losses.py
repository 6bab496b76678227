"""Weighted losses. Predictions, labels and weights all get gradients."""

import math
from typing import Any, Literal

import numpy as np

from conformance.bounds import allowances
from conformance.dtypes import Array
from conformance.ops.axes import axis_of, reshaped, spread_to, with_length
from conformance.ops.marks import gradient_leeway, leeway, undefined
from conformance.ops.operator import composite, require
from conformance.ops.samples import ANY, PROBABILITY, Domain, Sample, edge, indices, long, main
from conformance.ops.tracing import Tensor, xp
from conformance.program import Shape

Reduction = Literal["none", "weighted_sum", "weighted_mean", "weighted_sum_by_nonzero_weights"]
Weights = Tensor | None

_WEIGHT = Domain(low=0, usual=(0.2, 2))
_BY_NONZERO = "weighted_sum_by_nonzero_weights"


def _weighted(loss: Tensor, weights: Weights, reduction: Reduction) -> Any:
    if weights is None:
        if reduction == "none":
            return loss
        return xp.sum(loss) if reduction == "weighted_sum" or not loss.size else xp.mean(loss)
    weights = spread_to(reshaped(weights, ()) if weights.size == 1 else weights, loss.shape)
    if reduction == "none":
        return loss * weights
    total = xp.sum(loss * weights)
    if reduction == "weighted_sum":
        return total
    shares = weights if reduction == "weighted_mean" else xp.not_equal(weights, 0)
    count = xp.sum(shares if shares is weights else xp.astype(shares, dtype=loss.dtype))
    return xp.safe_divide(total, count)


def _paired(predictions: Tensor, labels: Tensor) -> None:
    require(predictions.shape == labels.shape, f"{predictions} and {labels} differ in shape")


def _samples(shape: Shape, labels: Shape | Array, weights: Shape, *extra: Sample) -> list[Sample]:
    some_zero = np.resize([0.5, 0, 2], weights)
    return [
        main("unweighted", shape, labels),
        edge("weighted", shape, labels, weights),
        edge("sum", shape, labels, (), reduction="weighted_sum"),
        edge(
            "mean",
            shape,
            labels,
            (1,) * (len(weights) - 1) + weights[-1:],
            reduction="weighted_mean",
        ),
        edge("nonzero", shape, labels, some_zero, reduction=_BY_NONZERO),
        edge("zero-weights", shape, labels, np.zeros(weights), reduction="weighted_mean"),
        *extra,
    ]


def _pointwise(*domains: Domain, extra: tuple[Sample, ...] = ()) -> dict[str, Any]:
    many = long("mean-n2049", (2049,), (2049,), reduction="weighted_mean")
    return {
        "domains": (*domains, _WEIGHT),
        "samples": _samples((3, 11), (3, 11), (3, 11), many, *extra),
    }


@composite(
    **_pointwise(PROBABILITY, PROBABILITY, extra=(edge("epsilon", (7,), (7,), epsilon=0.125),))
)
def log_loss(
    predictions: Tensor,
    labels: Tensor,
    weights: Weights = None,
    *,
    epsilon: float = 1e-7,
    reduction: Reduction = "none",
) -> Any:
    _paired(predictions, labels)
    hit, miss = xp.log(predictions + epsilon), xp.log(1 - predictions + epsilon)
    return _weighted(-labels * hit - (1 - labels) * miss, weights, reduction)


@composite(**_pointwise(ANY, ANY))
def mean_squared_error(
    predictions: Tensor, labels: Tensor, weights: Weights = None, *, reduction: Reduction = "none"
) -> Any:
    _paired(predictions, labels)
    return _weighted(xp.squared_difference(predictions, labels), weights, reduction)


@composite(**_pointwise(ANY, ANY))
def absolute_difference(
    predictions: Tensor, labels: Tensor, weights: Weights = None, *, reduction: Reduction = "none"
) -> Any:
    _paired(predictions, labels)
    return _weighted(xp.abs(predictions - labels), weights, reduction)


@composite(**_pointwise(Domain(points=(1, -1)), PROBABILITY))
def hinge_loss(
    predictions: Tensor, labels: Tensor, weights: Weights = None, *, reduction: Reduction = "none"
) -> Any:
    _paired(predictions, labels)
    return _weighted(xp.relu(1 - (2 * labels - 1) * predictions), weights, reduction)


@composite(elementwise=True, public=False)
def huber(error: Tensor, *, delta: float) -> Any:
    size = xp.abs(error)
    inner = xp.minimum(size, delta)
    return 0.5 * inner * inner + delta * (size - inner)


huber.differentiated(lambda g, y, error, delta: g * xp.clip(error, -delta, delta))


@composite(**_pointwise(ANY, ANY, extra=(edge("delta", (33,), (33,), delta=0.25),)))
def huber_loss(
    predictions: Tensor,
    labels: Tensor,
    weights: Weights = None,
    *,
    delta: float = 1.0,
    reduction: Reduction = "none",
) -> Any:
    _paired(predictions, labels)
    return _weighted(huber(predictions - labels, delta=delta), weights, reduction)


@composite(**_pointwise(PROBABILITY, PROBABILITY))
def kl_divergence(
    predictions: Tensor, labels: Tensor, weights: Weights = None, *, reduction: Reduction = "none"
) -> Any:
    _paired(predictions, labels)
    return _weighted(xp.xlogy(labels, labels) - xp.xlogy(labels, predictions), weights, reduction)


def _smoothed(labels: Tensor, smoothing: float, classes: int) -> Tensor:
    return labels * (1 - smoothing) + smoothing / classes if smoothing else labels


@composite(elementwise=True, public=False)
def labelled_logit(logits: Tensor, labels: Tensor) -> Any:
    return logits * labels


@labelled_logit.differentiated
def _(g: Tensor, y: Tensor, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    # The slope (1 - t) sigmoid(z) - t sigmoid(-z) has, by t, two sigmoids where ours has 1.
    return g * gradient_leeway(labels, allowances.ELEMENTARY), g * logits


@composite(
    **_pointwise(ANY, PROBABILITY, extra=(edge("smoothed", (33,), (33,), label_smoothing=0.25),))
)
def sigmoid_cross_entropy(
    logits: Tensor,
    labels: Tensor,
    weights: Weights = None,
    *,
    label_smoothing: float = 0.0,
    reduction: Reduction = "none",
) -> Any:
    _paired(logits, labels)
    loss = xp.softplus(logits) - labelled_logit(logits, _smoothed(labels, label_smoothing, 2))
    loss = leeway(loss, logits, 2)  # the mirrored form, (1 - t) z + softplus(-z), rounds z
    # The usual forms meet infinity less infinity at different infinite logits.
    return _weighted(undefined(loss, xp.isinf(logits)), weights, reduction)


# Rows that add up to 1 in every dtype.
_SOFT = np.array([np.roll([0.5, 0.25, 0.125, 0.125, 0, 0, 0], 2 * row) for row in range(5)])


@composite(
    domains=(ANY, PROBABILITY, _WEIGHT),
    samples=_samples(
        (5, 7),
        _SOFT,
        (5,),
        edge("smoothed", (5, 7), _SOFT, label_smoothing=0.25),
        edge("smoothed-rank3", (1, 5, 7), _SOFT[None], label_smoothing=0.25),
        edge("first-axis", (7, 5), _SOFT.T, axis=0),
        edge("unnormalised", (5, 7), (5, 7)),
    ),
)
def softmax_cross_entropy(
    logits: Tensor,
    labels: Tensor,
    weights: Weights = None,
    *,
    axis: int = -1,
    label_smoothing: float = 0.0,
    reduction: Reduction = "none",
) -> Any:
    _paired(logits, labels)
    targets = _smoothed(labels, label_smoothing, logits.shape[axis_of(logits.ndim, axis)])
    terms = targets * xp.log_softmax(logits, axis=axis)
    # Whether a class with no label and no chance adds 0 or NaN is not specified.
    terms = undefined(terms, xp.equal(logits, -math.inf) & xp.equal(targets, 0))
    return _weighted(-xp.sum(terms, axis=axis), weights, reduction)


_CLASSES = indices([0, 6, 2, 2, 5])


@composite(
    operand_dtypes={"labels": ("int64",)},
    domains=(ANY, ANY, _WEIGHT),
    samples=_samples(
        (5, 7),
        _CLASSES,
        (5,),
        edge("first-axis", (7, 5), _CLASSES, axis=0),
        edge("rank1", (33,), indices(32)),
        long("n2049", (2, 2049), indices([2048, 7])),
    ),
)
def sparse_softmax_cross_entropy(
    logits: Tensor,
    labels: Tensor,
    weights: Weights = None,
    *,
    axis: int = -1,
    reduction: Reduction = "none",
) -> Any:
    axis = axis_of(logits.ndim, axis)
    require(labels.shape == with_length(logits.shape, axis), f"{labels} does not fit {logits}")
    chosen = reshaped(undefined(labels, labels < 0), with_length(logits.shape, axis, 1))
    loss = -xp.take_along_axis(xp.log_softmax(logits, axis=axis), chosen, axis=axis)
    return _weighted(reshaped(loss, labels.shape), weights, reduction)
