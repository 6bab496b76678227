"""The causes that the judge can recognise. Known files name them, so the names are stable."""

from typing import NamedTuple


class Cause(NamedTuple):
    verdict: str
    name: str  # empty if it is not recognised
    sentence: str


def _wrong(name: str, sentence: str) -> Cause:
    return Cause("wrong", name, sentence)


def _imprecise(name: str, sentence: str) -> Cause:
    return Cause("imprecise", name, sentence)


def computed_in(dtype: str) -> Cause:
    return _imprecise(f"computed-in-{dtype}", f"It has only the precision of {dtype}.")


UNEXPLAINED = _wrong("", "")
FOUR_DIGITS = _imprecise("", "It agrees to four digits or more.")
MISROUNDED = _imprecise("misrounded", "It is not rounded once, to the nearest or even value.")
TAIL_LOST = _imprecise("tail-lost", "The errors are small beside 1, but not beside the results.")
CANCELLATION = _imprecise("cancellation", "A large common offset takes digits with it.")
HALF_ACCUMULATOR = _imprecise("half-accumulator", "A half-precision accumulator could explain it.")
SUM_DRIFTS = _imprecise("sum-drifts", "A long sum errs far more than rounding to nearest does.")
THROUGH_FLOAT = _imprecise("integer-through-float", "Integers pass through a floating-point type.")
NARROWED = _imprecise("integer-narrowed", "64-bit integers are cut to 32 bits.")
INTEGER_SATURATES = _wrong("integer-saturates", "It sticks at a limit instead of wrapping.")
NAN_DROPPED = _wrong("nan-dropped", "A NaN in the input does not reach the result.")
NAN_SPREAD = _wrong("nan-spread", "A NaN in the input reaches results that do not depend on it.")
NAN_MISSING = _wrong("nan-missing", "A number is returned where the function has no value.")
INFINITY = _wrong("infinity-mishandled", "An infinite input gives the wrong result.")
SATURATES = _wrong("saturates", "A finite number is returned where the result is infinite.")
OVERFLOW = _wrong("intermediate-overflow", "A step overflows on the way to the result.")
UNDERFLOW = _wrong("intermediate-underflow", "A step underflows although the result is in range.")
NOT_FINITE = _wrong("gradient-not-finite", "The gradient is NaN or infinite where a slope exists.")
AT_ZERO_OR_TIE = _wrong("gradient-at-zero-or-tie", "It is wrong only at exact zeros and ties.")
GRADIENT_MISSING = _wrong("gradient-missing", "The gradient is None, which counts as zeros.")
SIGN_OF_ZERO = _wrong("sign-of-zero", "A zero has the wrong sign.")
