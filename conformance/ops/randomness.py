"""Random operators. The reference draws nothing: it replays what the target drew."""

import math
from typing import Any

import numpy as np

from conformance import limits
from conformance.dtypes import FLOATS, FORMATS, Array
from conformance.ops.casts import checked_dtype
from conformance.ops.marks import no_slope, undefined
from conformance.ops.operator import Op, composite, flat, require
from conformance.ops.samples import edge
from conformance.ops.tracing import Tensor, xp
from conformance.program import Shape, Spec

# How often a sound generator may fail one of these checks.
_CHANCE = 1e-9


def _sampling_error(count: int) -> float:
    """The Dvoretzky-Kiefer-Wolfowitz limit on how far a sample's distribution strays."""
    return math.sqrt(math.log(2 / _CHANCE) / (2 * max(count, 1)))


def _repeats(steps: Array, chance_of_same: float) -> str:
    rows = steps.reshape(len(steps), -1)
    unlikely = len(rows) ** 2 * chance_of_same ** rows.shape[1] < _CHANCE
    if unlikely and len(np.unique(rows, axis=0)) < len(rows):
        return "two steps of the loop drew the same numbers"
    all_same = len(rows) > 1 and (rows == rows[0]).all()
    if all_same and chance_of_same ** (rows.size - rows.shape[1]) < _CHANCE:
        return "every step of the loop drew the same numbers"
    return ""


def _check_uniform(steps: Array, *, shape: Shape, dtype: str, low: float, high: float) -> str:
    form = FORMATS[dtype]
    ends = form.round(np.array([low, high], float))
    if not ((steps >= ends[0]) & (steps <= ends[1])).all():
        return f"a draw lies outside [{low:g}, {high:g}]"
    # Generators fill the mantissa or round a wider draw, so they are at least this fine.
    grain = max(2 * form.unit, float(form.spacing(np.abs(ends).max())) / (high - low))
    shares = (np.sort(steps, axis=None) - low) / (high - low)
    stray = np.abs(shares - (np.arange(shares.size) + 0.5) / max(shares.size, 1)).max(initial=0)
    if stray > _sampling_error(shares.size) + grain:
        return "the draws are not spread evenly"
    if shares.size > 1 and shares[0] == shares[-1] and grain ** (shares.size - 1) < _CHANCE:
        return "every draw is the same number"
    return _repeats(steps, min(grain, 1))


def _uniform(
    *, shape: Shape, dtype: str = "float32", low: float = 0.0, high: float = 1.0
) -> None: ...


def _uniform_spec(*, shape: Shape, dtype: str, low: float, high: float) -> Spec:
    require(-math.inf < low < high < math.inf, "`low` must be below `high`, and both finite")
    limits.check_shape(shape)
    return shape, checked_dtype(dtype, FLOATS)


Op(
    "uniform",
    _uniform,
    infer=_uniform_spec,
    derivative=flat,
    replay=lambda drawn, **attrs: drawn,
    check_draws=_check_uniform,
    samples=[edge("n4096", shape=(4096,)), edge("range", shape=(33, 67), low=-2.0, high=5.0)],
)


def _replay_dropout(y: Tensor, x: Tensor, *, rate: float) -> Any:
    kept = xp.astype(xp.not_equal(y, 0), dtype=x.dtype)
    # A zero hides whether it was kept, and a dropped NaN may be chosen away or multiplied.
    value = no_slope(x, xp.equal(x, 0)) * kept / (1 - rate)
    return undefined(value, ~xp.isfinite(x))


def _check_dropout(steps: Array, x: Array | None, *, rate: float) -> str:
    if x is None:  # computed by the program, so its own zeros cannot be told from dropped ones
        share = float((steps == 0).mean()) if steps.size else rate
        few = share < rate - _sampling_error(steps.size)
        return f"only {share:.1%} of the elements were dropped, not {rate:.1%}" if few else ""
    visible = (x != 0) & np.isfinite(x)
    dropped = steps[:, visible] == 0
    if dropped.size and abs(dropped.mean() - rate) > _sampling_error(dropped.size):
        return f"{dropped.mean():.1%} of the elements were dropped, not {rate:.1%}"
    return _repeats(dropped, rate**2 + (1 - rate) ** 2)


@composite(
    replay=_replay_dropout,
    check_draws=_check_dropout,
    derivative=lambda g, y, x, rate: g * xp.astype(xp.not_equal(y, 0), dtype=x.dtype) / (1 - rate),
    samples=[edge("quarter", (64, 67), rate=0.25), edge("none", (33,), rate=0.0)],
)
def dropout(x: Tensor, *, rate: float) -> Any:
    require(0 <= rate < 1, "`rate` must be from 0 to below 1")
    return xp.where(xp.uniform(shape=x.shape) >= rate, x / (1 - rate), 0)
