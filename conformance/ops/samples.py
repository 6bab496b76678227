"""How an operator declares the inputs that are worth testing it on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from conformance.dtypes import Array
from conformance.program import Shape


@dataclass(frozen=True)
class Domain:
    """The values that one operand may take."""

    low: float = -math.inf
    high: float = math.inf
    usual: tuple[float, float] = (-3.0, 3.0)
    points: tuple[float, ...] = ()  # kinks, poles and other places where kernels go wrong
    integers: tuple[int, int] | None = None  # the range in integer dtypes, if not all of it
    nonzero: bool = False  # in integer dtypes
    ranked: bool = False  # kernels look for its best element, starting from a worst possible one


ANY = Domain()
RANKED = Domain(ranked=True)
POSITIVE = Domain(low=0, usual=(0.1, 4), points=(1,))
UNIT = Domain(low=-1, high=1, usual=(-0.9, 0.9), points=(-1, 1))
PROBABILITY = Domain(low=0, high=1, usual=(0.05, 0.95), points=(0.5,))
DIVISOR = Domain(usual=(0.3, 3), nonzero=True)


@dataclass(frozen=True)
class Sample:
    """One call of an operator. An operand is a shape to fill with data, or an array to use.

    A main sample meets every kind of data; an edge meets ordinary data, ties and NaN; and a long
    one meets the kinds that strain an accumulator.
    """

    role: Literal["main", "edge", "long"]
    label: str
    operands: tuple[Shape | Array, ...]
    attrs: Mapping[str, Any]
    dtypes: tuple[str, ...] = ()  # if not all of the operator's

    def only(self, dtypes: tuple[str, ...]) -> "Sample":
        return Sample(self.role, self.label, self.operands, self.attrs, dtypes)


def main(label: str, *operands: Shape | Array, **attrs: Any) -> Sample:
    return Sample("main", label, operands, attrs)


def edge(label: str, *operands: Shape | Array, **attrs: Any) -> Sample:
    return Sample("edge", label, operands, attrs)


def long(label: str, *operands: Shape | Array, **attrs: Any) -> Sample:
    return Sample("long", label, operands, attrs)


def indices(values: Any, dtype: str = "int64") -> Array:
    return np.array(values, dtype)


def mask(*shape: int) -> Array:
    """An irregular mask whose rows start with True, so that none is wholly off."""
    pattern = (np.arange(math.prod(shape)) ** 2 % 7 < 2).reshape(shape)
    if pattern.ndim and pattern.size:
        pattern[..., 0] = True
    return pattern
