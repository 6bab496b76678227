"""Causes of a wrong integer or boolean."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.dtypes import FORMATS, NUMPY, Array
from conformance.judge import causes, elements
from conformance.judge.causes import Cause
from conformance.judge.patterns import is_nan
from conformance.judge.trial import Miss, Truth


def _through(dtype: str) -> Callable[[Array], Array]:
    def changed(x: Array) -> Array:
        rounded, largest = x.astype(dtype), np.iinfo(x.dtype).max
        return np.where(rounded >= largest, largest, rounded.astype(x.dtype)).astype(x.dtype)

    return changed


def _wrapped(x: Array) -> Array:
    return x.astype(f"{x.dtype.kind}4").astype(x.dtype)


def _clamped(x: Array) -> Array:
    limits, own = np.iinfo(np.int32), np.iinfo(x.dtype)
    return np.clip(x, max(limits.min, own.min), min(limits.max, own.max))


_CHANGES = (
    (causes.THROUGH_FLOAT, _through("float64")),
    (causes.THROUGH_FLOAT, _through("float32")),
    (causes.NARROWED, _wrapped),
    (causes.NARROWED, _clamped),
)


def cause_in_integers(miss: Miss) -> Cause:
    truth, got, outside = miss.trial.truth, miss.got, miss.outside
    if (truth.touched_by(is_nan, miss.name) | ~outside).all():
        return causes.NAN_DROPPED
    errors = elements.relative_errors(miss.ball, got)[outside]
    if errors.max() <= allowances.SPECIAL * FORMATS["float32"].unit:
        return causes.THROUGH_FLOAT
    for cause, change in _CHANGES:
        inputs = {name: _changed(x, change) for name, x in truth.inputs.items()}
        other = Truth(truth.program, inputs).under().outputs[miss.name].mid
        if other.shape == got.shape:
            same = _changed(other, change) == _changed(got, change)
            if same[outside].all():
                return cause
    if miss.dtype != "bool":
        limits = np.iinfo(NUMPY[miss.dtype])
        if np.isin(got[outside], np.array([limits.min, limits.max], got.dtype)).all():
            return causes.INTEGER_SATURATES
    return causes.UNEXPLAINED


def _changed(x: Array, change: Callable[[Array], Array]) -> Any:
    return np.asarray(change(x)) if x.dtype.kind in "iu" else x
