"""Comparisons, logic, bit operations and `where`."""

from typing import Any

import numpy as np

from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.elementwise import predicate, rounded, selected
from conformance.dtypes import BOOL, INTEGERS, NUMBERS, ORDINARY, Array
from conformance.ops.operator import broadcast_shapes, elementwise, primitive
from conformance.ops.samples import ANY, Domain, edge, main, mask
from conformance.ops.tracing import Tensor, xp
from conformance.program import Spec


def _test(name: str, arity: int, **declared: Any) -> None:
    elementwise(name, getattr(np, name), predicate, arity=arity, result="bool", **declared)


_test("equal", 2, dtypes=ORDINARY)
_test("not_equal", 2, dtypes=ORDINARY, formula=lambda a, b: ~xp.equal(a, b))
for _name in ("less", "less_equal", "greater", "greater_equal"):
    _test(_name, 2, dtypes=NUMBERS)
_test("isnan", 1, formula=lambda x: xp.not_equal(x, x))
_test("isinf", 1, formula=lambda x: xp.equal(xp.abs(x), np.inf))
_test("isfinite", 1, formula=lambda x: xp.abs(x) < np.inf)
_test("logical_not", 1, dtypes=BOOL)
for _name in ("logical_and", "logical_or", "logical_xor"):
    _test(_name, 2, dtypes=BOOL)

_BITS = rounded(0)
elementwise("bitwise_invert", np.invert, _BITS, dtypes=INTEGERS)
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    elementwise(_name, getattr(np, _name), _BITS, arity=2, dtypes=INTEGERS)


def _shifted(step: Step, evaluate: Evaluate, x: Ball, by: Ball) -> Ball:
    y: Ball = _BITS(step, evaluate, x, by)
    return y.unknown_where((by.mid < 0) | (by.mid >= 8 * x.mid.itemsize))


for _name, _shift in (("left", np.left_shift), ("right", np.right_shift)):
    elementwise(
        f"bitwise_{_name}_shift",
        _shift,
        _shifted,
        arity=2,
        dtypes=INTEGERS,
        domains=(ANY, Domain(integers=(0, 7))),
        may_refuse=True,
    )


def _where_spec(condition: Tensor, x1: Tensor, x2: Tensor) -> Spec:
    return broadcast_shapes(condition.shape, x1.shape, x2.shape), x1.dtype


@primitive(
    _where_spec,
    selected,
    dtypes=ORDINARY,
    operand_dtypes={"condition": BOOL},
    elementwise=True,
    derivative=lambda g, y, c, a, b: (None, xp.where(c, g, 0), xp.where(c, 0, g)),
    samples=[
        main("n67", mask(67), (67,), (67,)),
        edge("broadcast", mask(3, 1, 7), (4, 1), (7,)),
        edge("rank0", mask(), (), ()),
        edge("empty", mask(0, 3), (0, 3), (3,)),
    ],
)
def where(condition: Array, x1: Array, x2: Array) -> Array:
    return np.where(condition, x1, x2)
