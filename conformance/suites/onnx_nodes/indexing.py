"""ONNX's operators that read or write at positions given by a tensor."""

from typing import Any

import numpy as np

from conformance.dtypes import FLOATS, Array
from conformance.ops.axes import axis_of, permuted, reshaped, with_length
from conformance.ops.tracing import Tensor, table, xp
from conformance.suites.onnx_nodes.rules import (
    RULES,
    as_dtype,
    known,
    number,
    positions,
    rule,
)

RULES.update(
    Gather=lambda x, indices, *, axis: xp.take(x, as_dtype(indices, "int64"), axis=axis),
    NonZero=lambda x: positions(np.argwhere(known(x)).T),
)


@rule("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Any:
    axis = axis_of(x.ndim, axis)
    reach = with_length(indices.shape, axis, x.shape[axis])
    if reach != x.shape:
        x = xp.slice(x, starts=(0,) * x.ndim, stops=reach)
    return xp.take_along_axis(x, as_dtype(indices, "int64"), axis=axis)


@rule("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Any:
    indices = as_dtype(indices, "int64")
    if batch_dims:
        batches = np.moveaxis(np.indices(indices.shape[:-1])[:batch_dims], 0, -1)
        indices = xp.concat(positions(batches), indices, axis=-1)
    return xp.gather_nd(x, indices)


@rule("Compress")
def _compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Any:
    source = reshaped(x, (x.size,)) if axis is None else x
    return xp.take(source, positions(np.flatnonzero(known(condition))), axis=axis or 0)


@rule("OneHot")
def _one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int, version: int) -> Any:
    count, at = int(number(depth)), as_dtype(indices, "int64")
    at = xp.where(at < 0, at + count, at) if version >= 11 else at
    axis = axis_of(at.ndim + 1, axis)
    places = np.arange(count).reshape(with_length((1,) * (at.ndim + 1), axis, count))
    hot = xp.equal(xp.expand_dims(at, axis=axis), positions(places))
    return xp.take(values, as_dtype(hot, "int64"), axis=0)


@rule("ReverseSequence")
def _reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Any:
    steps, ends = (
        positions(np.arange(x.shape[time_axis])[:, None]),
        reshaped(lengths, (1, lengths.size)),
    )
    source = permuted(xp.where(steps < ends, ends - 1 - steps, steps), (time_axis, batch_axis))
    return xp.take_along_axis(
        x, reshaped(source, source.shape + (1,) * (x.ndim - 2)), axis=time_axis
    )


_COMBINED = {"mul": xp.multiply, "max": xp.maximum, "min": xp.minimum}


def _scattered(x: Tensor, places: Array, updates: Tensor, reduction: str) -> Any:
    """`places` holds, for each update, its position in the flattened x."""
    y, new, places = reshaped(x, (x.size,)), reshaped(updates, (updates.size,)), places.ravel()
    if reduction == "add":
        return reshaped(xp.scatter_add(y, positions(places), new), x.shape)
    if reduction == "mean":
        total = xp.scatter_add(y, positions(places), new)
        counts = table(np.bincount(places, minlength=x.size) + 1, x.dtype)
        return reshaped(
            total / counts if x.dtype in FLOATS else xp.floor_divide(total, counts), x.shape
        )
    waiting = np.arange(places.size)
    while waiting.size:  # each round writes one update to each place that still has some
        slots, first = np.unique(places[waiting], return_index=True)
        source = np.full(x.size, -1)
        source[slots] = waiting[first]
        written = xp.take(new, positions(source), axis=0)
        if reduction != "none":
            written = _COMBINED[reduction](y, written)
        y, waiting = xp.where(positions(source) < 0, y, written), np.delete(waiting, first)
    return reshaped(y, x.shape)


@rule("Scatter", "ScatterElements")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Any:
    index = list(np.indices(indices.shape))
    index[axis] = known(indices)
    return _scattered(x, np.arange(x.size).reshape(x.shape)[tuple(index)], updates, reduction)


@rule("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Any:
    index = tuple(np.moveaxis(known(indices), -1, 0))
    return _scattered(x, np.arange(x.size).reshape(x.shape)[index], updates, reduction)


@rule("TensorScatter")
def _tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Any:
    index = list(np.indices(update.shape))
    if starts is not None:
        index[axis] = index[axis] + known(starts)[index[0]]
    if mode == "circular":
        index[axis] %= cache.shape[axis]
    return _scattered(
        cache, np.arange(cache.size).reshape(cache.shape)[tuple(index)], update, "none"
    )
