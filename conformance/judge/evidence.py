"""The numbers that show a discrepancy to a reader."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conformance.bounds.ball import Ball
from conformance.dtypes import FORMATS, Array
from conformance.judge.elements import relative_errors
from conformance.results import Element

_WORST = 6


def number(value: Any, dtype: str) -> str:
    """Enough digits to tell neighbouring values of the dtype apart."""
    if dtype not in FORMATS:
        return str(value)
    return repr(float(value)) if dtype == "float64" else f"{float(value):.9g}"


def worst_elements(
    ball: Ball, got: Array, outside: Array, dtype: str, inputs: Mapping[str, tuple[Array, str]]
) -> list[Element]:
    """The elements that are furthest outside, with the inputs that line up with them."""
    places = np.flatnonzero(outside)
    excess = relative_errors(ball, got).ravel()[places]
    found = []
    for place in places[np.argsort(-excess, kind="stable")[:_WORST]]:
        index = tuple(int(n) for n in np.unravel_index(place, got.shape))
        found.append(
            Element(
                index=list(index),
                inputs={
                    name: number(x[index], own)
                    for name, (x, own) in inputs.items()
                    if x.shape == got.shape
                },
                expected=number(ball.mid[index], dtype),
                got=number(got[index], dtype),
                bound=f"{float(ball.radius[index]):.3g}",
            )
        )
    return found


def summary(outside: Array, worst: Element) -> str:
    at = f" at {worst['index']}" if worst["index"] else ""
    return (
        f"{np.count_nonzero(outside)} of {outside.size} outside; worst{at}: "
        f"got {worst['got']}, expected {worst['expected']} ± {worst['bound']}."
    )
