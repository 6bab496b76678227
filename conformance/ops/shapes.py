"""Operators that rearrange a tensor by its shape alone."""

import math
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from conformance import limits
from conformance.bounds.movement import moved
from conformance.dtypes import ORDINARY, Array
from conformance.ops.axes import (
    Axes,
    along,
    axes_of,
    axis_of,
    inverse,
    permuted,
    reshaped,
    unbroadcast,
    with_length,
)
from conformance.ops.operator import broadcast_shapes, composite, primitive, require
from conformance.ops.samples import edge, main
from conformance.ops.tracing import Tensor, full, table, xp
from conformance.program import Shape, Spec

MOVES: dict[str, Any] = {"dtypes": ORDINARY}
Limits = tuple[int | None, ...]


def _reshape_spec(x: Tensor, *, shape: Shape) -> Spec:
    rest = math.prod(n for n in shape if n != -1)
    if shape.count(-1) == 1 and rest > 0:
        shape = tuple(x.size // rest if n == -1 else n for n in shape)
    require(math.prod(shape) == x.size and -1 not in shape, f"cannot reshape {x} to {list(shape)}")
    return shape, x.dtype


@primitive(
    _reshape_spec,
    moved,
    derivative=lambda g, y, x, shape: reshaped(g, x.shape),
    samples=[
        main("merge", (2, 3, 7), shape=(6, 7)),
        edge("inferred", (4, 6), shape=(2, -1, 3)),
        edge("to-rank0", (1, 1), shape=()),
        edge("empty", (2, 0, 3), shape=(0, 6)),
    ],
    **MOVES,
)
def reshape(x: Array, *, shape: Shape) -> Array:
    return x.reshape(shape)


def _permute_spec(x: Tensor, *, axes: Shape) -> Spec:
    require(len(axes) == x.ndim, f"axes {list(axes)} are not a permutation for {x}")
    return tuple(x.shape[a] for a in axes_of(x.ndim, axes)), x.dtype


@primitive(
    _permute_spec,
    moved,
    derivative=lambda g, y, x, axes: permuted(g, inverse(axes_of(x.ndim, axes))),
    samples=[
        main("rotate", (2, 3, 7), axes=(1, 2, 0)),
        edge("matrix", (33, 16), axes=(1, 0)),
        edge("rank5", (2, 1, 3, 2, 4), axes=(4, 0, 3, 1, 2)),
        edge("empty", (2, 0, 3), axes=(2, 0, 1)),
    ],
    **MOVES,
)
def permute_dims(x: Array, *, axes: Shape) -> Array:
    return x.transpose(axes)


def _broadcast_spec(x: Tensor, *, shape: Shape) -> Spec:
    limits.check_shape(shape)
    require(broadcast_shapes(x.shape, shape) == shape, f"cannot broadcast {x} to {list(shape)}")
    return shape, x.dtype


@primitive(
    _broadcast_spec,
    moved,
    derivative=lambda g, y, x, shape: unbroadcast(g, x.shape),
    samples=[
        main("both-ends", (3, 1), shape=(2, 3, 7)),
        edge("rank0", (), shape=(4, 4)),
        edge("empty", (1, 3), shape=(0, 3)),
    ],
    **MOVES,
)
def broadcast_to(x: Array, *, shape: Shape) -> Array:
    return np.broadcast_to(x, shape)


def slices(starts: Limits, stops: Limits, steps: Shape | None) -> tuple[slice, ...]:
    """Python's slices of the leading axes."""
    steps = steps or (1,) * len(starts)
    require(len(starts) == len(stops) == len(steps), "starts, stops and steps differ in length")
    require(0 not in steps, "a step cannot be 0")
    return tuple(map(slice, starts, stops, steps))


def slice_ranges(shape: Shape, starts: Limits, stops: Limits, steps: Shape | None) -> list[range]:
    """The positions that `slice` takes on every axis."""
    parts = slices(starts, stops, steps)
    require(len(parts) <= len(shape), f"{len(parts)} slices are too many for rank {len(shape)}")
    return [range(n)[parts[a]] if a < len(parts) else range(n) for a, n in enumerate(shape)]


@primitive(
    lambda x, **attrs: (tuple(map(len, slice_ranges(x.shape, **attrs))), x.dtype),
    moved,
    samples=[
        main("strided", (5, 16), starts=(1, 2), stops=(4, 15), steps=(1, 3)),
        edge("backwards", (4, 7), starts=(-1, 5), stops=(None, 1), steps=(-1, -2)),
        edge("past-the-ends", (4, 7), starts=(-9, 2), stops=(3, 99)),
        edge("empty", (4, 7), starts=(3,), stops=(1,)),
    ],
    **MOVES,
)
def slice_(x: Array, *, starts: Limits, stops: Limits, steps: Shape | None = None) -> Array:
    return x[slices(starts, stops, steps)]


@slice_.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    for axis, taken in enumerate(slice_ranges(x.shape, **attrs)):
        length = x.shape[axis]
        if taken != range(length):
            # Positions that were not taken read a zero from beyond the end of g.
            source = np.full(length, len(taken))
            source[list(taken)] = range(len(taken))
            g = taken_from(filled(g, axis, 0, 1, 0), source, axis)
    return g


def taken_from(x: Tensor, positions: Array, axis: int) -> Tensor:
    result: Tensor = xp.take(x, table(positions, "int64"), axis=axis)
    return result


def filled(x: Tensor, axis: int, before: int, after: int, value: float) -> Tensor:
    """x with a number added at the ends of one axis."""
    ends = [
        [full(value, x.dtype, with_length(x.shape, axis, n))] if n else [] for n in (before, after)
    ]
    result: Tensor = xp.concat(*ends[0], x, *ends[1], axis=axis) if before or after else x
    return result


def _concat_spec(*xs: Tensor, axis: int) -> Spec:
    axis = axis_of(xs[0].ndim, axis)
    others = {with_length(x.shape, axis, 0) for x in xs}
    ranks = {x.ndim for x in xs}
    require(len(others) == len(ranks) == 1, f"{list(xs)} differ off axis {axis}")
    return with_length(xs[0].shape, axis, sum(x.shape[axis] for x in xs)), xs[0].dtype


@primitive(
    _concat_spec,
    moved,
    samples=[
        main("last-axis", (3, 4), (3, 7), axis=-1),
        edge("three", (1, 7), (2, 7), (4, 7)),
        edge("one-empty", (2, 0), (2, 3), axis=1),
    ],
    **MOVES,
)
def concat(*xs: Array, axis: int = 0) -> Array:
    return np.concatenate(xs, axis)


@concat.differentiated
def _(g: Tensor, y: Tensor, *xs: Tensor, axis: int) -> list[Tensor]:
    return _pieces(g, axis_of(g.ndim, axis), [x.shape[axis] for x in xs])


def _pieces(x: Tensor, axis: int, sizes: list[int]) -> list[Tensor]:
    return [along(x, axis, end - n, end) for n, end in zip(sizes, accumulate(sizes), strict=True)]


def split_sizes(length: int, sections: int | Shape) -> list[int]:
    if isinstance(sections, int):
        require(
            0 < sections <= 10_000 and length % sections == 0,
            f"{sections} does not divide {length}",
        )
        return [length // sections] * sections
    require(sum(sections) == length and min(sections) >= 0, f"sizes do not add up to {length}")
    return list(sections)


@composite(
    several_results=True,
    samples=[
        main("equal", (3, 16), sections=2, axis=-1),
        edge("sizes", (7, 2), sections=(1, 4, 2)),
        edge("one-empty", (2, 3), sections=(0, 3), axis=1),
    ],
    **MOVES,
)
def split(x: Tensor, *, sections: int | Shape, axis: int = 0) -> list[Tensor]:
    axis = axis_of(x.ndim, axis)
    return _pieces(x, axis, split_sizes(x.shape[axis], sections))


@composite(
    samples=[main("middle", (3, 7), axis=1), edge("last", (2, 3), axis=-1), edge("rank0", ())],
    **MOVES,
)
def expand_dims(x: Tensor, *, axis: int = 0) -> Any:
    axis = axis_of(x.ndim + 1, axis)
    return xp.reshape(x, shape=(*x.shape[:axis], 1, *x.shape[axis:]))


@composite(
    samples=[main("one-of-two", (1, 7, 1), axis=-1), edge("all", (1, 1), axis=(0, 1))], **MOVES
)
def squeeze(x: Tensor, *, axis: int | Shape) -> Any:
    axes = axes_of(x.ndim, axis)
    require(all(x.shape[a] == 1 for a in axes), f"axis {axis} of {x} is not of length 1")
    return xp.reshape(x, shape=tuple(n for a, n in enumerate(x.shape) if a not in axes))


@composite(
    samples=[
        main("last-axis", (3, 7), (3, 7), axis=-1),
        edge("three", (4,), (4,), (4,)),
        edge("rank0", (), ()),
    ],
    **MOVES,
)
def stack(*xs: Tensor, axis: int = 0) -> Any:
    require(len({x.shape for x in xs}) == 1, f"{list(xs)} differ in shape")
    return xp.concat(*(xp.expand_dims(x, axis=axis) for x in xs), axis=axis)


@composite(
    samples=[main("last-axis", (3, 7), axis=-1), edge("all", (2, 3, 4)), edge("empty", (0, 3))],
    **MOVES,
)
def flip(x: Tensor, *, axis: Axes = None) -> Any:
    axes = axes_of(x.ndim, axis)
    steps = tuple(-1 if a in axes else 1 for a in range(x.ndim))
    return xp.slice(x, starts=(None,) * x.ndim, stops=(None,) * x.ndim, steps=steps)


@composite(
    samples=[
        main("last-axis", (3, 7), shift=2, axis=-1),
        edge("two-axes", (4, 5), shift=(-1, 12), axis=(0, 1)),
        edge("flattened", (3, 4), shift=5),
    ],
    **MOVES,
)
def roll(x: Tensor, *, shift: int | Shape, axis: Axes = None) -> Any:
    if axis is None:
        return reshaped(xp.roll(reshaped(x, (x.size,)), shift=shift, axis=0), x.shape)
    axes = axes_of(x.ndim, axis)
    shifts = (shift,) * len(axes) if isinstance(shift, int) else shift
    require(len(shifts) == len(axes), "shift and axis differ in length")
    for a, by in zip(axes, shifts, strict=True):
        x = taken_from(x, np.roll(np.arange(x.shape[a]), by), a)
    return x


@composite(
    samples=[
        main("last-axis", (3, 7), repeats=3, axis=-1),
        edge("uneven", (3, 2), repeats=(2, 0, 3), axis=0),
        edge("flattened", (2, 3), repeats=2),
    ],
    **MOVES,
)
def repeat(x: Tensor, *, repeats: int | Shape, axis: int | None = None) -> Tensor:
    if axis is None:
        x, axis = reshaped(x, (x.size,)), 0
    axis = axis_of(x.ndim, axis)
    length = x.shape[axis]
    limits.check_shape([repeats * length] if isinstance(repeats, int) else [sum(repeats)])
    return taken_from(x, np.repeat(np.arange(length), repeats), axis)


@composite(
    samples=[
        main("matrix", (3, 4), repetitions=(2, 3)),
        edge("higher-rank", (3,), repetitions=(2, 2)),
        edge("none", (2, 3), repetitions=(0, 1)),
    ],
    **MOVES,
)
def tile(x: Tensor, *, repetitions: Shape) -> Any:
    rank = max(x.ndim, len(repetitions))
    shape, times = ((1,) * (rank - len(s)) + s for s in (x.shape, repetitions))
    pairs = list(zip(times, shape, strict=True))
    apart = reshaped(x, tuple(m for n in shape for m in (1, n)))
    copies = xp.broadcast_to(apart, shape=tuple(m for pair in pairs for m in pair))
    return reshaped(copies, tuple(t * n for t, n in pairs))


def _triangle(x: Tensor, k: int) -> Array:
    require(x.ndim >= 2, f"{x} is not a matrix")
    return np.tri(x.shape[-2], x.shape[-1], k, dtype=np.bool_)


_TRIANGLES = [main("wide", (2, 4, 7)), edge("above", (5, 4), k=1), edge("far-below", (3, 4), k=-5)]


@composite(samples=_TRIANGLES, **MOVES)
def tril(x: Tensor, *, k: int = 0) -> Any:
    return xp.where(table(_triangle(x, k), "bool"), x, 0)


@composite(samples=_TRIANGLES, **MOVES)
def triu(x: Tensor, *, k: int = 0) -> Any:
    return xp.where(table(_triangle(x, k - 1), "bool"), 0, x)


_WIDTHS = ((1, 0), (2, 3))


@composite(
    samples=[
        main("constant", (3, 7), widths=_WIDTHS, value=1),
        edge("reflect", (3, 7), widths=_WIDTHS, mode="reflect"),
        edge("edge", (3, 7), widths=_WIDTHS, mode="edge"),
        edge("wrap", (3, 7), widths=_WIDTHS, mode="wrap"),
        edge("wrap-twice", (3,), widths=((4, 7),), mode="wrap"),
        edge("empty", (0, 2), widths=((1, 1), (0, 1))),
    ],
    **MOVES,
)
def pad(
    x: Tensor,
    *,
    widths: tuple[tuple[int, int], ...],
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
    value: float = 0,
) -> Any:
    require(len(widths) == x.ndim, f"widths needs a pair for each axis of {x}")
    require(all(min(pair) >= 0 for pair in widths), "a width cannot be negative")
    limits.check_shape([n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)])
    y = x
    for axis, pair in enumerate(widths):
        if mode == "constant":
            y = filled(y, axis, *pair, value)
        elif any(pair):
            fits = mode != "reflect" or max(pair) < x.shape[axis]
            require(fits, f"a reflection must be shorter than axis {axis} of {x}")
            y = taken_from(y, np.pad(np.arange(x.shape[axis]), pair, mode), axis)
    return xp.copy(x) if y is x else y


def _image(x: Tensor, block: int) -> Shape:
    require(x.ndim == 4 and block > 0, f"needs an image of rank 4 and a positive block, not {x}")
    return x.shape


@composite(
    samples=[
        main("dcr", (2, 8, 2, 3), block=2),
        edge("crd", (1, 18, 2, 2), block=3, mode="CRD"),
    ],
    **MOVES,
)
def depth_to_space(x: Tensor, *, block: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    n, c, h, w = _image(x, block)
    depth = c // block**2
    if mode == "DCR":
        apart = permuted(reshaped(x, (n, block, block, depth, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        apart = permuted(reshaped(x, (n, depth, block, block, h, w)), (0, 1, 4, 2, 5, 3))
    return reshaped(apart, (n, depth, h * block, w * block))


@composite(
    samples=[main("block2", (2, 3, 4, 6), block=2), edge("block3", (1, 2, 3, 6), block=3)], **MOVES
)
def space_to_depth(x: Tensor, *, block: int) -> Tensor:
    n, c, h, w = _image(x, block)
    apart = reshaped(x, (n, c, h // block, block, w // block, block))
    return reshaped(permuted(apart, (0, 3, 5, 1, 2, 4)), (n, c * block**2, h // block, w // block))
