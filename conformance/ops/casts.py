"""Changes of dtype, and quantisation."""

from typing import Any

import numpy as np

from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.elementwise import distance, predicate, rounded
from conformance.bounds.storage import may_round
from conformance.dtypes import ALL, FLOAT8S, FLOATS, FORMATS, HALVES, NUMPY, ORDINARY, Array
from conformance.errors import unknown
from conformance.ops.axes import axis_of, reshaped, with_length
from conformance.ops.conventions import Choice
from conformance.ops.operator import composite, primitive, require
from conformance.ops.samples import Domain, Sample, edge, indices, main
from conformance.ops.tracing import Tensor, xp
from conformance.program import Spec


def checked_dtype(dtype: str, valid: tuple[str, ...] = ALL) -> str:
    if dtype not in valid:
        raise unknown("dtype", dtype, valid)
    return dtype


def _to_float(step: Step, x: Ball) -> Ball:
    form = step.storage if step.lone else step.working
    # NumPy rounds 64-bit integers to float32 once; through float64 that would be twice.
    direct = x.mid.dtype.kind in "iu" and form.name == "float32"
    wide = (x.mid.astype(np.float32) if direct else x.mid).astype(np.float64)
    nearest = form.round(wide)
    # The radius reaches back to the operand, since a runtime may keep the wider value.
    rad = np.where(np.isfinite(nearest), distance(nearest, wide), 0.0)
    if x.rad is not None:
        nearest = np.where(x.rad == 0, nearest, wide)
        rad = np.where(x.rad == 0, rad, may_round(Ball.checked(wide, x.rad), form).radius)
    y = Ball.checked(nearest, rad if rad.any() else None, stored=step.lone or not rad.any())
    # ONNX lets a cast to float8 saturate or not.
    return y.unknown_where(np.abs(wide) > form.largest) if step.dtype in FLOAT8S else y


def _to_integer(step: Step, x: Ball) -> Ball:
    if x.mid.dtype.kind != "f":
        return Ball.checked(x.mid.astype(NUMPY[step.dtype]), x.rad, stored=True)
    info = np.iinfo(NUMPY[step.dtype])
    whole: Ball = rounded(0)(step, np.trunc, x)
    fits = (whole.mid - whole.radius >= info.min) & (whole.mid + whole.radius < info.max + 1)
    mid = np.where(fits, whole.mid, 0).astype(NUMPY[step.dtype])
    return Ball.checked(mid, whole.rad, stored=True).unknown_where(~fits)


def _cast(step: Step, evaluate: Evaluate, x: Ball, *, dtype: str) -> Ball:
    if dtype == "bool":
        return predicate(step, np.not_equal, x, Ball.exact(np.zeros((), x.mid.dtype)))
    return _to_float(step, x) if dtype in FORMATS else _to_integer(step, x)


def _cast_spec(x: Tensor, *, dtype: str) -> Spec:
    return x.shape, checked_dtype(dtype)


def _midpoints(dtype: str) -> Sample:
    """Halfway between neighbours of the dtype, and so near it that a second rounding would tie."""
    form = FORMATS[dtype]
    normal = 1 + form.unit * np.array([1, 3, 5, 7])
    ties = np.concatenate([normal, -8 * normal, form.smallest * np.array([0.5, 1.5, 2.5])])
    nudges = np.array([0, 2.0**-22, -(2.0**-22), 2.0**-40, -(2.0**-40)])
    sample = edge(f"midpoints-of-{dtype}", np.outer(ties, 1 + nudges), dtype=dtype)
    return sample.only(("float64",) if dtype == "float32" else ("float32", "float64"))


_COMMON = ("float32", "float64", "float16", "bfloat16", "int32", "int64", "uint8", "bool")


@primitive(
    _cast_spec,
    _cast,
    dtypes=ALL,
    elementwise=True,
    may_refuse=True,
    derivative=lambda g, y, x, dtype: xp.astype(g, dtype=x.dtype),
    samples=[main(f"to-{dtype}", (67,), dtype=dtype).only(_COMMON) for dtype in _COMMON]
    + [
        edge(f"to-{dtype}", (33,), dtype=dtype).only(ORDINARY)
        for dtype in ORDINARY[6:8] + ORDINARY[9:12]
    ]
    + [main(f"to-{dtype}", (67,), dtype=dtype).only(FLOATS) for dtype in FLOAT8S]
    + [main("to-float32", (67,), dtype="float32").only(FLOAT8S + ORDINARY[6:8] + ORDINARY[9:12])]
    + [_midpoints(dtype) for dtype in ("float32", *HALVES, *FLOAT8S)],
)
def astype(x: Array, *, dtype: str) -> Array:
    return x.astype(NUMPY[dtype])


_QUANTISED = ("int8", "uint8", "int16", "uint16", "int32")


def _per_axis(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    if parameter.ndim == 0:
        return parameter
    axis = axis_of(x.ndim, axis)
    require(parameter.shape == (x.shape[axis],), f"{parameter} does not fit axis {axis} of {x}")
    return reshaped(parameter, with_length((1,) * x.ndim, axis, x.shape[axis]))


def _whole(steps: Tensor) -> Any:
    """As integers, so that adding the zero point is exact."""
    return xp.astype(xp.clip(xp.astype(steps, dtype="float32"), -1e6, 1e6), dtype="int32")


# ONNX publishes the first and PyTorch the second.
_ROUNDS = Choice(
    "quantize-rounds",
    {
        "before-offset": "Halves are rounded to even before the zero point is added.",
        "after-offset": "Halves are rounded to even after the zero point is added.",
    },
)
_SCALES = np.array([0.5, 0.02, 0.3])


@composite(
    operand_dtypes={"zero_point": _QUANTISED[:4]},
    domains=(Domain(usual=(-8, 8)),),
    samples=[
        main("int8", (67,), np.array(1.0), indices(3, "int8")),
        main("uint8", (67,), np.array(0.05), indices(128, "uint8")),
        edge("per-axis", (2, 3, 7), _SCALES, indices([0, -5, 100], "int8"), axis=1),
        edge("int16", (33,), np.array(2.0**-6), indices(0, "int16")),
    ],
)
def quantize(x: Tensor, scale: Tensor, zero_point: Tensor, *, axis: int = 1) -> Any:
    info = np.iinfo(NUMPY[zero_point.dtype])
    exact = x / _per_axis(scale, x, axis)
    zero = _per_axis(xp.astype(zero_point, dtype="int32"), x, axis)
    steps = _whole(xp.round(exact))
    shifted = steps + zero
    if _ROUNDS.pick() == "after-offset":
        # The sum is rounded, but not at an exact half, which must still go to even.
        other = _whole(xp.floor(exact)) + _whole(xp.ceil(exact)) - steps + zero
        at_half = xp.where(xp.equal(xp.bitwise_and(zero, 1), 1), other, shifted)
        summed = _whole(xp.round(exact + xp.astype(zero, dtype=x.dtype)))
        shifted = xp.where(xp.equal(xp.abs(xp.fmod(exact, 1)), 0.5), at_half, summed)
    return xp.astype(xp.clip(shifted, int(info.min), int(info.max)), dtype=zero_point.dtype)


@composite(
    operand_dtypes={"x": _QUANTISED, "zero_point": _QUANTISED},
    checked_order=0,
    samples=[
        edge("int8", np.arange(-128, 128, 5).astype("int8"), np.array(0.05), indices(100, "int8")),
        edge("uint8", np.arange(0, 256, 5).astype("uint8"), np.array(0.3), indices(128, "uint8")),
        edge(
            "per-axis",
            np.arange(-126, 126, 6).astype("int8").reshape(2, 3, 7),
            _SCALES,
            indices([0, -5, 100], "int8"),
            axis=-2,
        ),
    ],
)
def dequantize(x: Tensor, scale: Tensor, zero_point: Tensor, *, axis: int = 1) -> Any:
    require(x.dtype == zero_point.dtype, f"the zero point must be {x.dtype}, as x is")
    wide, zero = (xp.astype(v, dtype="int64") for v in (x, zero_point))
    steps = xp.astype(wide - _per_axis(zero, x, axis), dtype=scale.dtype)
    return steps * _per_axis(scale, x, axis)
