"""The places where mathematics or a specification leaves a kernel a choice."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from conformance.ops.marks import no_slope
from conformance.ops.tracing import STAKE, Tensor, current, full, xp

CHOICES: dict[str, "Choice"] = {}


@dataclass(frozen=True, eq=False)
class Choice:
    """A choice, with what each option means. The first is the reference's own.

    An economy is a cheaper way to compute the same thing: only taking it has a name.
    """

    name: str
    options: Mapping[str, str]
    economy: bool = False

    def __post_init__(self) -> None:
        CHOICES[self.name] = self

    def convention(self, option: str) -> str:
        return self.name if self.economy else f"{self.name}-{option}"

    @property
    def conventions(self) -> list[str]:
        return [self.convention(option) for option in self.options]

    def pick(self, *where: Tensor) -> str:
        """The option being traced. It matters wherever the mask, if one is given, is true."""
        builder = current()
        if builder.mode.bounded:
            builder.emit(STAKE, where, {"choice": self.name}, ())
        default, *others = self.options
        return next((o for o in others if self.convention(o) in builder.mode.conventions), default)


def economy(name: str, meaning: str) -> Choice:
    return Choice(name, {"no": "", "yes": meaning}, economy=True)


_SLOPE_FROM_OUTPUT = economy(
    "slope-from-output", "The slope is computed from the rounded output, as 1 - y*y for tanh."
)


def slope_from_output() -> bool:
    return _SLOPE_FROM_OUTPUT.pick() == "yes"


class Kinks:
    """Points where a function has two one-sided slopes. Either is a subgradient, as is the mean."""

    def __init__(self, name: str, *points: float, default: str = "left") -> None:
        self.points = points
        sides = {
            "left": "the slope on its left",
            "right": "the slope on its right",
            "mean": "the mean of its two slopes",
        }
        self._choices = [
            Choice(
                f"{name}-slope-at-{point:g}".replace("--", "-minus-"),
                {side: f"At {point:g}, {name} takes {sides[side]}." for side in (default, *sides)},
            )
            for point in points
        ]

    def slope(self, x: Tensor, *slopes: Tensor | float) -> Tensor:
        """The slope at x, given the slope of each piece from left to right."""
        result: Tensor | float = slopes[0]
        for point, choice, right in zip(self.points, self._choices, slopes[1:], strict=True):
            side = choice.pick(xp.equal(x, point))
            if side == "mean":
                result = select(xp.equal(x, point), (result + right) * 0.5, result, x)
            result = select(x >= point if side == "right" else x > point, right, result, x)
            result = no_slope(result, xp.equal(x, point), x)
        assert isinstance(result, Tensor)
        return result


def select(condition: Tensor, a: Tensor | float, b: Tensor | float, like: Tensor) -> Tensor:
    """`where`, for operands that may both be numbers."""
    result: Tensor = xp.where(condition, a if isinstance(a, Tensor) else full(a, like.dtype), b)
    return result


class Ties:
    """How two equal operands share a gradient. The shares always add up to 1."""

    _SHARES = (("split", 0.5), ("first", 1.0), ("second", 0.0))

    def __init__(self, name: str, first: str = "the first", second: str = "the second") -> None:
        self._choice = Choice(
            name,
            {
                "split": "Equal operands get half of the gradient each.",
                "first": f"Of equal operands, {first} gets the whole gradient.",
                "second": f"Of equal operands, {second} gets the whole gradient.",
            },
        )

    def shares(self, wins: Tensor, a: Tensor, b: Tensor) -> Sequence[Tensor]:
        """The shares of a and b, where `wins` says that a is strictly the one taken."""
        tie = xp.equal(a, b)
        share = dict(self._SHARES)[self._choice.pick(tie)]
        return [
            xp.where(tie, at_tie, select(wins, won, 1 - won, a))
            for at_tie, won in ((share, 1.0), (1 - share, 0.0))
        ]


class NoSlope:
    """Places with no derivative, where a kernel may say so with NaN or give a subgradient."""

    def __init__(self, name: str, where: str, default: str = "nan", **subgradients: float) -> None:
        self._slopes = {"nan": math.nan, "zero": 0.0, **subgradients}
        said = {key: f"{where} the slope is {value:g}." for key, value in self._slopes.items()}
        self._choice = Choice(name, {option: said[option] for option in (default, *said)})

    def apply(self, where: Tensor, slope: Tensor, *operands: Tensor) -> Tensor:
        """The slope with the choice made. It has no derivative there by the operands."""
        fill = self._slopes[self._choice.pick(where)]
        return no_slope(xp.where(where, fill, slope), where, *operands)


_AT_INFINITY = Choice(
    "at-infinity",
    {
        "nan": "The defining formula meets infinity times zero, and gives NaN.",
        "limit": "At an infinite input the result is the function's limit.",
    },
)


def or_limit(value: Tensor, where: Tensor, limit: Tensor | float) -> Tensor:
    """For a definition that gives NaN at an infinity where the function has a limit."""
    result: Tensor = value if _AT_INFINITY.pick(where) == "nan" else xp.where(where, limit, value)
    return result
