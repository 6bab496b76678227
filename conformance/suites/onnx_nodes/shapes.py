"""ONNX's operators that make, measure and rearrange tensors."""

import math
from typing import Any

import numpy as np

from conformance import limits
from conformance.dtypes import Array, name_of
from conformance.ops.axes import axes_of, axis_of, reshaped, spread_to
from conformance.ops.operator import broadcast_shapes
from conformance.ops.tracing import Tensor, table, xp
from conformance.suites.onnx_nodes.rules import (
    RULES,
    Whole,
    dtype_named,
    expressible,
    ints,
    known,
    number,
    positions,
    rule,
)

_NUMBERS = {
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}

RULES.update(
    Shape=lambda x, *, start=0, end=None: positions(x.shape[start:end]),
    Size=lambda x: positions(x.size),
    Concat=lambda *xs, axis: xp.concat(*xs, axis=axis),
    Transpose=lambda x, *, perm=None: xp.permute_dims(x, axes=perm or tuple(range(x.ndim))[::-1]),
    Expand=lambda x, shape: xp.broadcast_to(x, shape=broadcast_shapes(x.shape, ints(shape))),
    Tile=lambda x, repeats: xp.tile(x, repetitions=ints(repeats)),
    DepthToSpace=lambda x, *, blocksize, mode="DCR": xp.depth_to_space(
        x, block=blocksize, mode=mode
    ),
    Flatten=lambda x, *, axis: xp.reshape(
        x, shape=(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    ),
    Trilu=lambda x, k=None, *, upper: (xp.triu if upper else xp.tril)(
        x, k=0 if k is None else number(k)
    ),
)


def literal(array: Array) -> Tensor:
    return table(array, name_of(array))


def constant_value(attribute: str, value: Any) -> Array:
    expressible(attribute == "value" or attribute in _NUMBERS, f"a Constant with {attribute}")
    return np.asarray(value, _NUMBERS.get(attribute))


@rule("Constant")
def _constant(**given: Any) -> Any:
    return literal(constant_value(*given.popitem()))


@rule("ConstantOfShape")
def _filled(shape: Tensor, *, value: Array | None = None) -> Any:
    return spread_to(
        literal(np.zeros((), "float32") if value is None else value.reshape(())), ints(shape)
    )


@rule("EyeLike")
def _eye(x: Tensor, *, k: int, dtype: int | None = None) -> Any:
    return table(np.eye(x.shape[0], x.shape[1], k), dtype_named(dtype) if dtype else x.dtype)


@rule("Range")
def _range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Any:
    count = max(math.ceil((number(limit) - number(start)) / number(delta)), 0)
    limits.check_shape((count,))
    # ONNX's text has a product and its function a running sum; the bound of the sum holds both.
    steps = xp.concat(reshaped(start, (1,)), spread_to(reshaped(delta, (1,)), (max(count - 1, 0),)))
    return xp.cumulative_sum(steps) if count else table(np.zeros(0), start.dtype)


@rule("Reshape")
def _reshape(x: Tensor, shape: Whole, *, allowzero: int = 0) -> Any:
    lengths = [x.shape[a] if n == 0 and not allowzero else n for a, n in enumerate(ints(shape))]
    if -1 in lengths:
        lengths[lengths.index(-1)] = x.size // -math.prod(lengths)
    return xp.reshape(x, shape=tuple(lengths))


@rule("Squeeze")
def _squeeze(x: Tensor, axes: Whole | None = None) -> Any:
    ones = tuple(a for a, n in enumerate(x.shape) if n == 1)
    return xp.squeeze(x, axis=ones if axes is None else ints(axes))


@rule("Unsqueeze")
def _unsqueeze(x: Tensor, axes: Whole) -> Any:
    for axis in sorted(axes_of(x.ndim + len(ints(axes)), ints(axes))):
        x = xp.expand_dims(x, axis=axis)
    return x


@rule("Slice")
def _slice(
    x: Tensor, starts: Whole, ends: Whole, axes: Whole | None = None, steps: Whole | None = None
) -> Any:
    count = len(ints(starts))
    chosen = range(count) if axes is None else axes_of(x.ndim, ints(axes))
    strides = (1,) * count if steps is None else ints(steps)
    cuts: list[tuple[int, int | None, int]] = [(0, n, 1) for n in x.shape]
    for axis, *ends_of_cut, step in zip(chosen, ints(starts), ints(ends), strides, strict=True):
        n = x.shape[axis]
        start, stop = (end + n if end < 0 else end for end in ends_of_cut)
        # Unlike Python, ONNX clamps a backward slice's start to the first element.
        start, stop = max(min(start, n - (step < 0)), 0), max(min(stop, n), -(step < 0))
        cuts[axis] = start, None if stop < 0 else stop, step
    return xp.slice(
        x, **dict(zip(("starts", "stops", "steps"), zip(*cuts, strict=True), strict=True))
    )


@rule("Split")
def _split(
    x: Tensor, split: Whole | None = None, *, axis: int, outputs: int, num_outputs: int = 0
) -> Any:
    length = x.shape[axis_of(x.ndim, axis)]
    each = -(-length // outputs)
    even = tuple(max(min(each, length - n * each), 0) for n in range(outputs))
    return xp.split(x, sections=even if split is None else ints(split), axis=axis)


@rule("Pad")
def _pad(x: Tensor, pads: Whole, value: Any = None, axes: Whole | None = None, *, mode: str) -> Any:
    chosen, amounts = axes_of(x.ndim, None if axes is None else ints(axes)), ints(pads)
    pairs = dict(
        zip(chosen, zip(amounts[: len(chosen)], amounts[len(chosen) :], strict=True), strict=True)
    )
    widths = [pairs.get(axis, (0, 0)) for axis in range(x.ndim)]

    def cropped(v: Tensor) -> Any:
        if min(amounts, default=0) >= 0:
            return v
        starts = tuple(max(-before, 0) for before, _ in widths)
        stops = tuple(n + min(after, 0) for n, (_, after) in zip(v.shape, widths, strict=True))
        return xp.slice(v, starts=starts, stops=stops)

    added = tuple((max(before, 0), max(after, 0)) for before, after in widths)
    if mode != "constant":
        return xp.pad(cropped(x), widths=added, mode=mode)
    # In this order, since one end may remove what the other adds.
    return cropped(xp.pad(x, widths=added, value=0 if value is None else number(value) + 0))


@rule("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Any:
    expressible(mode == "DCR", f"SpaceToDepth in {mode} order")
    return xp.space_to_depth(x, block=blocksize)


@rule("Resize")
def _resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    version: int,
    mode: str,
    coordinate_transformation_mode: str = "",
    nearest_mode: str = "",
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: Whole | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    expressible(version > 10, "the first version of Resize, whose rounding is not specified")
    chosen = axes_of(x.ndim, None if axes is None else ints(axes))
    lengths = np.array([x.shape[axis] for axis in chosen])
    if sizes is not None and sizes.size:
        wanted = np.array(ints(sizes), float)
        if keep_aspect_ratio_policy != "stretch":
            pick = np.min if keep_aspect_ratio_policy == "not_larger" else np.max
            wanted = lengths * pick(wanted / lengths)
    else:
        assert scales is not None
        wanted = lengths * known(scales).astype(float)
    expressible((wanted % 1 == 0).all(), "Resize by a scale that gives no whole length")
    expressible(not antialias or (wanted >= lengths).all(), "Resize with antialiasing")
    coordinates = coordinate_transformation_mode.removesuffix("_symmetric")
    expressible(not coordinates.startswith("tf_"), f"Resize with {coordinates} coordinates")
    size = dict(enumerate(x.shape)) | dict(zip(chosen, map(int, wanted), strict=True))
    first = next((axis for axis in (0, 1) if axis < x.ndim and size[axis] != x.shape[axis]), 2)
    return xp.resize(
        x,
        size=tuple(size.values())[min(first, x.ndim - 1) :],
        mode=mode,
        coordinates=coordinates,
        cubic_coefficient=cubic_coeff_a,
        exclude_outside=bool(exclude_outside) and mode == "cubic",
        rounding=nearest_mode,
    )
