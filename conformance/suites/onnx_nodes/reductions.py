"""ONNX's reductions, running totals, rankings and losses."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from conformance.dtypes import FLOATS
from conformance.ops import OPS
from conformance.ops.axes import Axes, along, axis_of, count_along, reduced, reshaped, with_length
from conformance.ops.tracing import Tensor, full, xp
from conformance.suites.onnx_nodes.rules import (
    RULES,
    Rule,
    Whole,
    as_dtype,
    expressible,
    ints,
    number,
    positions,
    rule,
)


def _reduction(formula: Callable[..., Any]) -> Rule:
    def reduce(
        x: Tensor, axes: Whole | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Any:
        axis = () if axes is None else ints(axes)
        return formula(
            x, axis=axis if axis or noop_with_empty_axes else None, keepdims=bool(keepdims)
        )

    return reduce


def _l1(x: Tensor, **over: Any) -> Any:
    return (
        xp.vector_norm(x, ord=1, **over) if x.dtype in FLOATS else xp.sum(RULES["Abs"](x), **over)
    )


def _extreme(x: Tensor, *, greatest: bool, axis: Axes, keepdims: bool) -> Any:
    if x.dtype == "bool":
        return (xp.any if greatest else xp.all)(x, axis=axis, keepdims=keepdims)
    if x.dtype in FLOATS and not count_along(x.shape, axis):
        return full(-math.inf if greatest else math.inf, x.dtype, reduced(x.shape, axis, keepdims))
    return (xp.max if greatest else xp.min)(x, axis=axis, keepdims=keepdims)


RULES.update(
    ReduceSum=_reduction(xp.sum),
    ReduceMean=_reduction(xp.mean),
    ReduceProd=_reduction(xp.prod),
    ReduceMax=_reduction(partial(_extreme, greatest=True)),
    ReduceMin=_reduction(partial(_extreme, greatest=False)),
    ReduceL1=_reduction(_l1),
    ReduceL2=_reduction(xp.vector_norm),
    ReduceLogSum=_reduction(lambda x, **over: xp.log(xp.sum(x, **over))),
    ReduceLogSumExp=_reduction(xp.logsumexp),
    ReduceSumSquare=_reduction(lambda x, **over: xp.sum(xp.square(x), **over)),
    LogCumSumExp=lambda x, *, axis: xp.cumulative_logsumexp(x, axis=axis),
)


def _position(name: str) -> Rule:
    def find(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
        seen = xp.flip(x, axis=axis) if select_last_index else x
        at = OPS[name](seen, axis=axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - at if select_last_index else at

    return find


def _running(name: str) -> Rule:
    def accumulate(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Any:
        at = axis_of(x.ndim, number(axis))
        y = OPS[name](
            xp.flip(x, axis=at) if reverse else x, axis=at, include_initial=bool(exclusive)
        )
        y = along(y, at, 0, x.shape[at]) if exclusive else y
        return xp.flip(y, axis=at) if reverse else y

    return accumulate


def _hardmax(x: Tensor, *, axis: int) -> Any:
    axis = axis_of(x.ndim, axis)
    places = np.arange(x.shape[axis]).reshape(with_length((1,) * x.ndim, axis, -1))
    return as_dtype(xp.equal(xp.argmax(x, axis=axis, keepdims=True), positions(places)), x.dtype)


def _rowwise(formula: Callable[..., Any]) -> Rule:
    def apply(x: Tensor, *, axis: int, version: int) -> Any:
        if version >= 13 or axis_of(x.ndim, axis) == x.ndim - 1:
            return formula(x, axis=axis)
        rows = reshaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))
        return reshaped(formula(rows, axis=1), x.shape)

    return apply


RULES.update(
    ArgMax=_position("argmax"),
    ArgMin=_position("argmin"),
    CumSum=_running("cumulative_sum"),
    CumProd=_running("cumulative_prod"),
    Softmax=_rowwise(xp.softmax),
    LogSoftmax=_rowwise(xp.log_softmax),
    Hardmax=_rowwise(_hardmax),
)


@rule("TopK")
def _top_k(x: Tensor, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> Any:
    expressible(sorted, "TopK in no particular order")
    if largest:
        return xp.top_k(x, k=number(k), axis=axis)
    ranked = xp.sort(x, axis=axis), xp.argsort(x, axis=axis)
    return [along(y, axis_of(x.ndim, axis), 0, number(k)) for y in ranked]


@rule("SoftmaxCrossEntropyLoss")
def _cross_entropy(
    scores: Tensor,
    labels: Tensor,
    by_class: Tensor | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> Any:
    labels, weights = as_dtype(labels, "int64"), []
    if ignore_index is not None:
        counted = xp.not_equal(labels, ignore_index)
        labels, weights = xp.where(counted, labels, 0), [as_dtype(counted, scores.dtype)]
    if by_class is not None:
        chosen = xp.take(by_class, labels, axis=0)
        weights = [chosen * weights[0] if weights else chosen]
    how = "none" if reduction == "none" else f"weighted_{reduction}"
    loss = xp.sparse_softmax_cross_entropy(scores, labels, *weights, axis=1, reduction=how)
    return loss, xp.log_softmax(scores, axis=1)
