"""Axis arithmetic and small rearrangements that many operators share."""

import math

from conformance.errors import BadInput
from conformance.ops.tracing import Tensor, xp
from conformance.program import Shape

Axes = int | tuple[int, ...] | None


def axis_of(rank: int, axis: int | None) -> int:
    """The axis counted from 0. None is the only axis of a vector."""
    if axis is None:
        if rank != 1:
            raise BadInput(f"`axis` is needed for a tensor of rank {rank}")
        return 0
    if not -rank <= axis < rank:
        raise BadInput(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_of(rank: int, axis: Axes) -> tuple[int, ...]:
    """The axes counted from 0. None is all of them."""
    if axis is None:
        return tuple(range(rank))
    axes = tuple(axis_of(rank, a) for a in ((axis,) if isinstance(axis, int) else axis))
    if len(set(axes)) < len(axes):
        raise BadInput(f"axis {axis} names an axis twice")
    return axes


def reduced(shape: Shape, axis: Axes, keepdims: bool) -> Shape:
    axes = axes_of(len(shape), axis)
    return tuple(1 if a in axes else n for a, n in enumerate(shape) if keepdims or a not in axes)


def count_along(shape: Shape, axis: Axes) -> int:
    return math.prod(shape[a] for a in axes_of(len(shape), axis))


def with_length(shape: Shape, axis: int, *lengths: int) -> Shape:
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    result: Tensor = x if x.shape == shape else xp.reshape(x, shape=shape)
    return result


def permuted(x: Tensor, order: tuple[int, ...]) -> Tensor:
    result: Tensor = x if order == tuple(range(x.ndim)) else xp.permute_dims(x, axes=order)
    return result


def spread_to(x: Tensor, shape: Shape) -> Tensor:
    result: Tensor = x if x.shape == shape else xp.broadcast_to(x, shape=shape)
    return result


def transposed(x: Tensor) -> Tensor:
    return permuted(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def along(x: Tensor, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
    """A slice of one axis."""
    starts, stops = (0,) * axis + (start,), (*x.shape[:axis], stop)
    result: Tensor = xp.slice(x, starts=starts, stops=stops, steps=(1,) * axis + (step,))
    return result


def kept(y: Tensor, x: Tensor, axis: Axes) -> Tensor:
    """A reduction of x with its axes back as ones, so that it broadcasts against x."""
    return reshaped(y, reduced(x.shape, axis, keepdims=True))


def last_order(rank: int, axis: Axes) -> tuple[int, ...]:
    axes = sorted(axes_of(rank, axis))
    return (*(a for a in range(rank) if a not in axes), *axes)


def as_rows(x: Tensor, axis: Axes) -> Tensor:
    """x with the given axes flattened into a last one."""
    shape = (*reduced(x.shape, axis, keepdims=False), count_along(x.shape, axis))
    return reshaped(permuted(x, last_order(x.ndim, axis)), shape)


def from_rows(rows: Tensor, shape: Shape, axis: Axes) -> Tensor:
    order = last_order(len(shape), axis)
    return permuted(reshaped(rows, tuple(shape[a] for a in order)), inverse(order))


def unbroadcast(g: Tensor, shape: Shape) -> Tensor:
    """The gradient of a value that was broadcast from `shape`."""
    if g.shape == shape:
        return g
    padded = (1,) * (g.ndim - len(shape)) + shape
    axes = tuple(a for a, (n, m) in enumerate(zip(padded, g.shape, strict=True)) if n != m)
    return reshaped(xp.sum(g, axis=axes, keepdims=True) if axes else g, shape)
