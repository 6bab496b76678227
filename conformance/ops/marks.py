"""Marks that tell the reference what a formula cannot. Programs for targets carry none."""

from typing import Any

import numpy as np

from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.dtypes import ALL, BOOL, Array
from conformance.ops.axes import Axes, axes_of, reduced
from conformance.ops.operator import flat, primitive
from conformance.ops.tracing import Tensor, current, table, xp, zeros_like
from conformance.program import Spec


def first_spec(x: Tensor, *others: Tensor, **attrs: Any) -> Spec:
    return x.spec


_MASKED: dict[str, Any] = {"dtypes": ALL, "operand_dtypes": {"where": BOOL}, "public": False}


def _blank(step: Step, evaluate: Evaluate, x: Ball, where: Ball) -> Ball:
    return x.unknown_where(where.mid if where.rad is None else where.mid | (where.rad > 0))


def _blank_cotangent(g: Tensor, y: Tensor, x: Tensor, where: Tensor) -> tuple[Tensor, None]:
    return undefined(g, where), None


@primitive(first_spec, _blank, derivative=_blank_cotangent, **_MASKED)
def mark_undefined(x: Array, where: Array) -> Array:
    return x


@primitive(first_spec, lambda step, evaluate, x, *others: x, **_MASKED)
def mark_no_slope(x: Array, where: Array, *sources: Array) -> Array:
    return x


@mark_no_slope.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, where: Tensor, *sources: Tensor) -> list[Tensor | None]:
    return [undefined(g, where), None, *(undefined(zeros_like(g), where) for _ in sources)]


def undefined(x: Tensor, where: Tensor) -> Tensor:
    """x, except that no specification says what it is where the mask is true."""
    marked: Tensor = mark_undefined(x, where) if current().mode.bounded else x
    return marked


def no_slope(x: Tensor, where: Tensor, *sources: Tensor) -> Tensor:
    """x, with no derivative where the mask is true, even by sources that it is flat in there."""
    marked: Tensor = mark_no_slope(x, where, *sources) if current().mode.bounded else x
    return marked


def _widen(step: Step, evaluate: Evaluate, x: Ball, terms: Ball, *, roundings: float) -> Ball:
    size = np.where(np.isfinite(terms.mid) & np.isfinite(x.mid), np.abs(terms.mid), 0.0)
    return Ball.checked(x.mid, x.radius + roundings * step.unit * size)


@primitive(first_spec, _widen, derivative=lambda g, *_, roundings: (g, None), public=False)
def mark_leeway(x: Array, terms: Array, *, roundings: float) -> Array:
    return x


def leeway(x: Tensor, terms: Tensor, roundings: float) -> Tensor:
    """x, where another standard algorithm rounds `terms` this many times on the way to it."""
    marked: Tensor = mark_leeway(x, terms, roundings=roundings) if current().mode.bounded else x
    return marked


@primitive(first_spec, lambda step, evaluate, x, roundings: x, public=False)
def mark_gradient_leeway(x: Array, *, roundings: float) -> Array:
    return x


mark_gradient_leeway.differentiated(lambda g, y, x, roundings: leeway(g, g, roundings))


def gradient_leeway(x: Tensor, roundings: float) -> Tensor:
    """x, where another standard algorithm rounds its gradient this many times more."""
    marked: Tensor = mark_gradient_leeway(x, roundings=roundings) if current().mode.bounded else x
    return marked


def _doubt(step: Step, evaluate: Evaluate, where: Ball) -> Ball:
    return Ball(np.zeros_like(where.mid), where.mid * 1.0, finite=True, stored=True)


@primitive(first_spec, _doubt, dtypes=BOOL, public=False)
def mark_doubt(where: Array) -> Array:
    return np.zeros_like(where)


def either(x: Tensor, other: Tensor, where: Array) -> Tensor:
    """x, except that rounding may give `other` instead where the mask is true."""
    if not (current().mode.bounded and where.any()):
        return x
    marked: Tensor = xp.where(mark_doubt(table(where, "bool")), other, x)
    return marked


def _exactly(step: Step, evaluate: Evaluate, x: Ball, **attrs: Any) -> Ball:
    return Ball(evaluate(x.mid, **attrs), finite=True, stored=True)


def _scale_spec(x: Tensor, *, axis: Axes, least: float) -> Spec:
    return reduced(x.shape, axis, keepdims=True), x.dtype


@primitive(_scale_spec, _exactly, derivative=flat, public=False)
def binary_scale(x: Array, *, axis: Axes, least: float) -> Array:
    size = np.where(np.isfinite(x), np.abs(x), 0.0)
    largest = size.max(axes_of(x.ndim, axis), keepdims=True, initial=least)
    return np.asarray(np.ldexp(1.0, np.frexp(np.where(largest > 0, largest, 1.0))[1] - 1))


def rescaled(x: Tensor, axis: Axes, least: float = 0.0) -> tuple[Tensor, Tensor | None]:
    """x over a power of two that keeps its squares in range, and that power."""
    if not current().mode.bounded:
        return x, None
    scale = binary_scale(x, axis=axis, least=least)
    return x / scale, scale


def restored(x: Tensor, scale: Tensor | None) -> Tensor:
    return x if scale is None else x * scale
