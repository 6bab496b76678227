"""Rounding to whole numbers, and division with a remainder."""

from typing import Any

import numpy as np

from conformance.bounds.ball import Ball, Evaluate, Rule, Step
from conformance.bounds.elementwise import rounded, unless_across
from conformance.dtypes import FLOATS, INTEGERS, NUMBERS, NUMPY, Array
from conformance.ops.marks import undefined
from conformance.ops.operator import composite, elementwise, flat
from conformance.ops.samples import ANY, Domain
from conformance.ops.tracing import Tensor, xp

_JUMPS = rounded(0)
_STEPPED: dict[str, Any] = {"derivative": flat, "signed_zero": True}
_SIGNED_DIVISOR = (ANY, Domain(nonzero=True, points=(1, -1, 0.25)))

elementwise("floor", np.floor, _JUMPS, **_STEPPED)
elementwise("ceil", np.ceil, _JUMPS, **_STEPPED)
elementwise("round", np.rint, _JUMPS, **_STEPPED)
elementwise(
    "trunc",
    np.trunc,
    _JUMPS,
    formula=lambda x: xp.where(x < 0, xp.ceil(x), xp.floor(x)),
    **_STEPPED,
)


def _dividing(rule: Rule, *, overflows: bool) -> Rule:
    """No integer is a quotient by zero, nor is the lowest one over -1."""

    def checked(step: Step, evaluate: Evaluate, a: Ball, b: Ball) -> Ball:
        y: Ball = rule(step, evaluate, a, b)
        if step.dtype in FLOATS and step.arithmetic.flush_to_zero:
            # Flushing what is left over takes the remainder across its jump.
            left = np.abs(np.fmod(a.mid, b.mid))
            return y.unknown_where((left > 0) & (left < step.storage.smallest_normal))
        if step.dtype in FLOATS:
            return y
        lowest = np.iinfo(NUMPY[step.dtype]).min
        too_large = overflows and lowest < 0 and (a.mid == lowest) & (b.mid == -1)
        return y.unknown_where((b.mid == 0) | too_large)

    return checked


def _truncated(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b


_WHOLE: dict[str, Any] = {"arity": 2, "dtypes": INTEGERS, "public": False, "may_refuse": True}
elementwise("whole_floor_divide", np.floor_divide, _dividing(_JUMPS, overflows=True), **_WHOLE)
elementwise("whole_trunc_divide", _truncated, _dividing(_JUMPS, overflows=True), **_WHOLE)


def _whole_quotient(a: Tensor, b: Tensor, towards: Any) -> Any:
    # A rounded quotient may reach the next whole number, but an exact one is itself.
    quotient = a / b
    return xp.where(xp.equal(xp.fmod(a, b), 0), xp.round(quotient), towards(quotient))


_QUOTIENT: dict[str, Any] = {
    "dtypes": NUMBERS,
    "elementwise": True,
    "derivative": flat,
    "domains": _SIGNED_DIVISOR,
    "reads_zero_sign": True,
}


@composite(**_QUOTIENT)
def floor_divide(x1: Tensor, x2: Tensor) -> Any:
    if x1.dtype in INTEGERS:
        return xp.whole_floor_divide(x1, x2)
    # The array API standard lets infinite operands follow Python instead.
    return undefined(_whole_quotient(x1, x2, xp.floor), xp.isinf(x1) | xp.isinf(x2))


@composite(**_QUOTIENT)
def trunc_divide(x1: Tensor, x2: Tensor) -> Any:
    if x1.dtype in INTEGERS:
        return xp.whole_trunc_divide(x1, x2)
    return _whole_quotient(x1, x2, xp.trunc)


def _remainder(name: str, evaluate: Evaluate, allowance: float | None, quotient: str) -> None:
    def derivative(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        # The remainder jumps where it is zero.
        return g, -undefined(g, xp.equal(y, 0) & xp.not_equal(a, 0)) * getattr(xp, quotient)(a, b)

    spread = unless_across(lambda a, b: np.floor(a / b))
    elementwise(
        name,
        evaluate,
        _dividing(rounded(allowance, spread, underflows=False), overflows=False),
        derivative=derivative,
        arity=2,
        dtypes=NUMBERS,
        domains=_SIGNED_DIVISOR,
        may_refuse=True,
    )


_remainder("fmod", np.fmod, 0, "trunc_divide")
_remainder("remainder", np.remainder, None, "floor_divide")
