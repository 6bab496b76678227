"""Thinning a discrepancy's numbers to what a picture needs. The worst are always kept."""

from collections.abc import Mapping

import numpy as np

from conformance.bounds.ball import Ball
from conformance.dtypes import FORMATS, Array, name_of, widen
from conformance.judge.elements import relative_errors
from conformance.results import Picture

_POINTS = 96
_MAP_ROWS, _MAP_COLUMNS = 24, 48
_FEWEST = 7  # below this the table of the worst elements shows them all

# A heat map's digits: 0 exact, 1 inside, outside by up to these multiples of the bound, by more,
# and last where only one of the two is a number.
_MULTIPLES = (10, 1000)
_NOT_A_NUMBER = 3 + len(_MULTIPLES)


def picture(
    ball: Ball, got: Array, outside: Array, operands: Mapping[str, Array]
) -> Picture | None:
    """`operands` are the inputs of an elementwise operator, and empty for any other."""
    if got.size < _FEWEST:
        return None
    with np.errstate(all="ignore"):
        for name, x in operands.items():
            if x.shape == got.shape and name_of(x) in FORMATS:
                if np.isfinite(widen(x)[outside]).all():
                    return _against_input(name, widen(x), ball, got, outside)
                break
        return _heat_map(ball, got, outside)


def _against_input(name: str, x: Array, ball: Ball, got: Array, outside: Array) -> Picture:
    x, outside = x.ravel(), outside.ravel()
    errors = np.where(got == ball.mid, 0, relative_errors(ball, got)).ravel()
    bounds = np.where(ball.radius > 0, ball.radius / np.maximum(abs(ball.mid), ball.radius), 0)
    places = np.flatnonzero(np.isfinite(x) & (outside | np.isfinite(errors)))
    places = places[np.argsort(x[places], kind="stable")]
    if places.size > _POINTS:
        stretches = np.array_split(places, _POINTS)
        places = np.array([_worst(stretch, errors, outside) for stretch in stretches])
    series = {
        "x": _text(x[places], 7),
        "error": _text(errors[places], 2),
        "bound": _text(bounds.ravel()[places], 2),
        "outside": _text(outside[places] * 1, 1),
    }
    return Picture(kind="errors", title=name, series=series)


def _worst(places: Array, errors: Array, outside: Array) -> int:
    if outside[places].any():
        places = places[outside[places]]
    return int(places[errors[places].argmax()])


def _heat_map(ball: Ball, got: Array, outside: Array) -> Picture:
    """The last axis runs across and the others down. A cell shows the worst element in it."""
    gap = np.abs(got * 1.0 - ball.mid * 1.0)
    steps = sum(~(gap <= ball.radius * multiple) for multiple in _MULTIPLES)
    beyond = np.where(np.isfinite(gap), 2 + steps, _NOT_A_NUMBER)
    levels = np.where(outside, beyond, gap > 0).astype(np.uint8).reshape(-1, got.shape[-1])
    rows, columns = (
        np.arange(0, length, -(-length // most))
        for length, most in zip(levels.shape, (_MAP_ROWS, _MAP_COLUMNS), strict=True)
    )
    if len(levels) == 1:  # a single row has room for more
        columns = np.arange(0, levels.size, -(-levels.size // _POINTS))
    cells = np.maximum.reduceat(np.maximum.reduceat(levels, columns, axis=1), rows, axis=0)
    starts = np.transpose(np.unravel_index(rows, got.shape[:-1] or (1,))).tolist()
    series = {
        str(start): (row + ord("0")).tobytes().decode()
        for start, row in zip(starts, cells, strict=True)
    }
    return Picture(kind="heat", title=str(list(got.shape)), series=series)


def curves(title: str, named: Mapping[str, Array]) -> Picture:
    """Values that have one number for each step of a loop."""
    length = len(next(iter(named.values())))
    steps = np.unique(np.linspace(0, length - 1, _POINTS).astype(int))
    drawn = {name: _text(widen(curve)[steps] * 1.0, 7) for name, curve in named.items()}
    return Picture(kind="steps", title=title, series={"": _text(steps, 9), **drawn})


def _text(values: Array, digits: int) -> str:
    return " ".join([f"%.{digits}g"] * values.size) % tuple(values.tolist())
