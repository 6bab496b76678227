"""Checks the gradient of 10,000 elements in one way: `python gradient.py WAY OPERATOR`.

Prints the seconds, the peak MiB that the check adds, and whether a gradient 1% off is caught.
"""

import json
import resource
import sys
import time

import torch

from conformance import assert_conforms

OPERATORS = {
    "softmax": ("softmax(x)", lambda x, w: torch.softmax(x, -1)),
    "matmul": ("x @ w", torch.matmul),
    "layer_norm": ("layer_norm(x)", lambda x, w: torch.nn.functional.layer_norm(x, x.shape[-1:])),
}


def checker(way, name, size):
    call, function = OPERATORS[name]
    # gradcheck needs float64; the bound does not, but gets the same.
    x, w, dy = torch.randn(3, size, size, dtype=torch.float64, generator=torch.manual_seed(0))
    x.requires_grad_()

    def check(error):
        def kernel(x):
            return function(x + error * (x - x.detach()), w)

        if way != "ours":
            return torch.autograd.gradcheck(
                kernel, x, fast_mode=way == "fast", raise_exception=False
            )
        (dx,) = torch.autograd.grad((kernel(x) * dy).sum(), x)
        try:
            assert_conforms(f"dx = grad({call}, x, dy)", {"x": x, "w": w, "dy": dy}, {"dx": dx})
        except AssertionError:
            return False
        return True

    return check


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    way, name = sys.argv[1:]
    checker(way, name, 3)(0)  # so that neither pays for its imports
    check, before, started = checker(way, name, 100), peak(), time.perf_counter()
    assert check(0)
    seconds, added = time.perf_counter() - started, peak() - before
    # On a mismatch the fast mode builds the whole Jacobian, so only ask it and ours.
    print(json.dumps([seconds, added, None if way == "whole" else not check(0.01)]))
