"""Random valid calls of an operator, made by varying the samples in its declaration."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from random import Random
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from conformance.dtypes import FLOATS, Array, name_of
from conformance.ops import Op
from conformance.ops.operator import REQUIRED
from conformance.ops.samples import Sample
from conformance.ops.tracing import Builder, Mode, Tensor
from conformance.program import Shape, Spec
from conformance.suites.operators import samples_of

# Few, since a compiler's time goes by distinct shapes; on both sides of the vector widths.
_LENGTHS = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33)
MOST_ELEMENTS = 2500


class Call(NamedTuple):
    op: Op
    operands: tuple[Shape | Array, ...]  # a shape to fill with data, or an array to use
    attrs: Mapping[str, Any]
    results: tuple[Spec, ...]


@cache
def samples_in(op: Op, dtype: str) -> list[Sample]:
    usable = (s for s in samples_of(op) if s.role != "long" and dtype in (s.dtypes or op.dtypes))
    return list(usable)


@cache
def _choices(op: Op, key: str) -> list[Any]:
    """The values of an attribute that its annotation, default and samples name."""

    def named(hint: Any) -> Iterator[Any]:
        if hint is bool:
            yield from (False, True)
        for option in get_args(hint):
            if get_origin(hint) is Literal:
                yield option
            elif get_origin(hint) is not tuple:
                yield from named(option)

    values = [op.defaults[key], *(s.attrs[key] for s in op.samples if key in s.attrs)]
    values += named(get_type_hints(op.declaration)[key])
    return [x for x in {repr(x): x for x in values}.values() if x is not REQUIRED]


def _nudged(random: Random, value: Any, lengths: Mapping[int, int]) -> Any:
    if isinstance(value, tuple):
        items = [_nudged(random, x, lengths) if random.random() < 0.6 else x for x in value]
        return tuple(random.sample(items, len(items)) if random.random() < 0.2 else items)
    if type(value) is int:
        return random.choice([lengths.get(value, value), value + 1, value - 1, value + 2, -value])
    return value / 2 if type(value) is float and abs(value) > 1e-3 else value


def _followed(value: Any, lengths: Mapping[int, int]) -> Any:
    """An attribute may repeat an operand's length, and then it must change with it."""
    if isinstance(value, tuple):
        return tuple(_followed(x, lengths) for x in value)
    return lengths.get(value, value) if type(value) is int and value > 2 else value


def _attribute(
    random: Random, op: Op, key: str, value: Any, lengths: Mapping[int, int], rank: int
) -> Any:
    if key == "axis" and rank and random.random() < 0.5:
        axes = [a - rank * random.randrange(2) for a in random.sample(range(rank), rank)]
        several = random.random() < 0.25 and any(isinstance(x, tuple) for x in _choices(op, key))
        return tuple(axes[: random.randint(1, rank)]) if several else axes[0]
    if random.random() < (0.8 if type(value) is bool else 0.3):
        value = random.choice(_choices(op, key) or [value])
    luck = random.random()
    if luck < 0.25:
        return _nudged(random, value, lengths)
    return _followed(value, lengths) if luck < 0.6 else value


def varied(random: Random, op: Op, dtype: str, first: Shape | None = None) -> Call | None:
    """One attempt, which the operator may refuse. `first` is a shape for its first free operand."""
    samples = samples_in(op, dtype)
    if first is not None:
        samples = list(filter(_free, samples))
        samples = [s for s in samples if len(_free(s)[0]) == len(first)] or samples
    if not samples:
        return None
    sample = random.choice(samples)
    free, arrays = _free(sample), [x for x in sample.operands if isinstance(x, np.ndarray)]
    # Indices stay in range as long as lengths only grow and axes stay where they are.
    indexed = any(x.dtype == np.int64 for x in arrays)
    pinned = {n for x in arrays for n in x.shape}
    lengths = {
        n: random.choice(_LENGTHS)
        for n in dict.fromkeys(n for shape in free for n in shape)
        if n > 1 and n not in pinned and random.random() < 0.6
    }
    if first is not None:
        lengths.update(zip(reversed(free[0]), reversed(first), strict=False))
    shapes = [tuple(lengths.get(n, n) if n > 1 else n for n in shape) for shape in free]
    if op.elementwise and free and not arrays:
        shapes = _broadcasting(random, shapes, first)
    elif first is not None:
        shapes[0] = first
    elif len(free) == 1 and not arrays and random.random() < 0.25:
        shapes = [(random.choice(_LENGTHS[:6]), *shapes[0])]
    if indexed and not all(map(_covers, shapes, free, strict=True)):
        return None
    attrs = dict(sample.attrs)
    for key in op.defaults:
        value = attrs.get(key, op.defaults[key])
        if not indexed or isinstance(value, str | float):
            rank = len(shapes[0]) if shapes else 0
            attrs[key] = _attribute(random, op, key, value, lengths, rank)
    if not sample.operands:
        attrs["dtype"] = dtype
    remaining = iter(shapes)
    operands = tuple(x if isinstance(x, np.ndarray) else next(remaining) for x in sample.operands)
    return _checked(op, dtype, operands, attrs)


def _free(sample: Sample) -> list[Shape]:
    return [x for x in sample.operands if isinstance(x, tuple)]


def _covers(new: Shape, old: Shape) -> bool:
    return len(new) == len(old) and all(a >= b for a, b in zip(new, old, strict=True))


def _broadcasting(random: Random, shapes: Sequence[Shape], first: Shape | None) -> list[Shape]:
    if first is None and random.random() < 0.5:
        return list(shapes)
    whole = first
    if whole is None:
        whole = tuple(random.choice(_LENGTHS[:10]) for _ in range(random.randint(1, 4)))

    def part() -> Shape:
        if random.random() < 0.5:
            return whole
        return tuple(
            n if random.random() < 0.7 else 1 for n in whole[random.randint(0, len(whole)) :]
        )

    return [whole if first is not None else part(), *(part() for _ in shapes[1:])]


def _checked(
    op: Op, dtype: str, operands: tuple[Shape | Array, ...], attrs: dict[str, Any]
) -> Call | None:
    specs = [
        (x, dtype) if isinstance(x, tuple) else (x.shape, dtype if _is_float(x) else name_of(x))
        for x in operands
    ]
    if any(math.prod(shape) > MOST_ELEMENTS for shape, _ in specs):
        return None
    try:
        with Builder(Mode()):
            results = op.apply([Tensor(*spec) for spec in specs], attrs)
    except ValueError, IndexError, ArithmeticError:  # the errors that the parser reports too
        return None
    if any(y.size > 2 * MOST_ELEMENTS for y in results):
        return None
    return Call(op, operands, attrs, tuple(y.spec for y in results))


def _is_float(array: Array) -> bool:
    return name_of(array) in FLOATS
