"""NumPy adapters, each with one planted fault that only a search would meet."""

import os

import numpy as np

from conformance import Adapter, Unsupported


def wide(function):
    def kernel(x, *more, **attrs):
        if x.dtype != np.float32:
            raise Unsupported("only float32")
        y = function(*(z.astype(np.float64) for z in (x, *more)), **attrs)
        return np.asarray(y).astype(np.float32)

    return kernel


def total(x, axis, keepdims):
    y = np.sum(x, axis, keepdims=keepdims)
    return y * 1.01 if keepdims and axis == -2 else y


def fatal_tanh(x):
    if x.ndim == 3 and (x > 2).any():
        os.abort()
    return np.tanh(x)


class Sound(Adapter):
    name = "sound"
    ops = {
        "add": wide(np.add),
        "multiply": wide(np.multiply),
        "tanh": wide(np.tanh),
        "sum": wide(lambda x, axis, keepdims: np.sum(x, axis, keepdims=keepdims)),
    }


class OneCombination(Sound):
    name = "one-combination"
    ops = {**Sound.ops, "sum": wide(total)}


class Crashing(Sound):
    name = "crashing"
    ops = {**Sound.ops, "tanh": wide(fatal_tanh)}


class Declining(Adapter):
    name = "declining"
    ops = {"bitwise_and": wide(np.bitwise_and)}
