"""Just enough autodiff to run hand-written backward passes through the adapter interface."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np

from conformance import Adapter, Unsupported

F32, F64, F16, BF16 = np.float32, np.float64, np.float16, ml_dtypes.bfloat16


@dataclass(frozen=True, eq=False)
class Kernel:
    op: str
    what: str
    forward: Callable
    backward: Callable | None = None  # (cotangent, *operands, **attributes) -> gradients
    slope: Callable | None = None  # of an operator of one operand, in place of `backward`
    curvature: Callable | None = None
    dtypes: tuple = ("float32",)

    def __str__(self):
        return f"{self.op}: {self.what}"


def wide(function):
    """Computes in float64 and rounds once."""

    def kernel(*xs, **attrs):
        y = function(*(x.astype(F64) if x.dtype.kind in "fV" else x for x in xs), **attrs)
        return np.asarray(y).astype(xs[0].dtype)

    return kernel


def only(condition):
    if not condition:
        raise Unsupported("this kernel has no such form")


def summed_to(g, x):
    g = np.asarray(g, F64).sum(tuple(range(np.ndim(g) - x.ndim)))
    return g.sum(tuple(a for a, n in enumerate(x.shape) if n == 1), keepdims=True).astype(x.dtype)


class Shelf(Adapter):
    def __init__(self, kernels):
        self._tapes = []
        self.ops = {kernel.op: partial(self._call, kernel) for kernel in kernels}

    def _record(self, y, xs, backward):
        y = np.array(y)
        for tape in self._tapes:
            tape.append((y, xs, backward))
        return y

    def _call(self, kernel, *xs, **attrs):
        def by_slope(g):
            slope = kernel.slope(xs[0], **attrs)

            def second(h):
                only(kernel.curvature)
                return (h * slope).astype(g.dtype), (h * g * kernel.curvature(xs[0])).astype(
                    g.dtype
                )

            return [self._record((g * slope).astype(g.dtype), (g, xs[0]), second)]

        def backward(g):
            only(kernel.backward and not self._tapes)
            return kernel.backward(g, *xs, **attrs)

        y = kernel.forward(*xs, **attrs)
        if isinstance(y, tuple):
            return self._record(y[0], xs, backward), *y[1:]
        return self._record(y, xs, by_slope if kernel.slope else backward)

    def vjp(self, fn, *primals):
        tape = []
        self._tapes.append(tape)
        try:
            y = fn(*primals)
        finally:
            self._tapes.pop()

        def pullback(cotangent):
            found = {id(y): cotangent}
            for output, xs, backward in reversed(tape):
                if id(output) in found:
                    found.update(zip(map(id, xs), backward(found[id(output)]), strict=False))
            return tuple(found.get(id(x)) for x in primals)

        return y, pullback
