"""Error rules for primitives that move or select data, and so add no error of their own."""

from functools import reduce
from typing import Any

import numpy as np

from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.elementwise import distance


def moved(step: Step, evaluate: Evaluate, *xs: Ball, **attrs: Any) -> Ball:
    """Radii go where their midpoints go."""
    y = evaluate(*(x.mid for x in xs), **attrs)
    exact = all(x.rad is None for x in xs)
    rad = None if exact else evaluate(*(x.radius for x in xs), **attrs)
    return Ball(y, rad, finite=all(x.finite for x in xs), stored=all(x.stored for x in xs))


def gathered(step: Step, evaluate: Evaluate, x: Ball, positions: Ball, **attrs: Any) -> Ball:
    """As `moved`, where a second operand says which elements to take."""
    y = evaluate(x.mid, positions.mid, **attrs)
    rad = None if x.rad is None else evaluate(x.rad, positions.mid, **attrs)
    return Ball(y, rad, finite=x.finite, stored=x.stored)


def ordered(step: Step, evaluate: Evaluate, x: Ball, **attrs: Any) -> Ball:
    """For a selection that rises with every element of x, such as the largest."""
    y = evaluate(x.mid, **attrs)
    if x.rad is None:
        return Ball(y, finite=x.finite and x.mid.size > 0, stored=x.stored)
    ends = [evaluate(corner * 1.0, **attrs) for corner in x.corners()]
    ball = Ball.checked(y, reduce(np.maximum, (distance(end, y) for end in ends)), stored=x.stored)
    if x.finite:
        return ball
    marks = [evaluate(x.unknown * sign, **attrs) for sign in (1.0, -1.0)]
    return ball.unknown_where((marks[0] != 0) | (marks[1] != 0))
