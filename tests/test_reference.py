"""The true value, from mpmath, always lies inside the reference's bound."""

import itertools
import random
import re
import zlib
from collections import Counter

import mpmath as mp
import numpy as np
import oracle
import pytest

from conformance.dtypes import FLOATS, FORMATS, narrow
from conformance.judge.trial import Truth
from conformance.ops import PUBLIC
from conformance.suites.case import Contents
from conformance.suites.operators import domain_of

# Beyond these mpmath needs minutes, for results that are 0 or infinite in every dtype.
EXPONENTIAL = "celu cosh elu erf erfc exp exp2 expm1 gelu log_sigmoid logaddexp mish pow selu"
EXPONENTIAL = {*EXPONENTIAL.split(), "sigmoid", "silu", "sinh", "softplus", "tanh"}
SQUARES_OUT_OF_RANGE = [("float32", 2e19, 0), ("float64", 1e154, 0), ("float64", 1e-157, 0)]
JUMPING = {"ceil", "floor", "round", "trunc", "floor_divide", "trunc_divide", "fmod", "remainder"}


def reference(text, inputs, dtype):
    contents = Contents(text, {name: narrow(np.asarray(x), dtype) for name, x in inputs.items()})
    truth = Truth(contents.program, contents.inputs)
    exact = {name: oracle.exact(ball.mid) for name, ball in truth.balls.items()}
    return exact, truth.under().outputs


def is_inside(true, ball, index, noise=0):
    """None where the reference does not decide."""
    mid, rad = float(ball.mid[index]), float(ball.radius[index])
    if rad == np.inf:
        return None
    if not np.isfinite(mid):
        return bool(abs(true) > np.finfo(float).max and true * mid > 0)
    with mp.workprec(300):
        return bool(abs(true - mid) <= rad + noise)


def across_the_range(rng, domain, dtype, top):
    form = FORMATS[dtype]
    low, high = np.log2(form.smallest), min(np.log2(form.largest), top)
    found = list(rng.uniform(*domain.usual, 5))
    while len(found) < 14:
        size = 2.0 ** (rng.uniform(low, high) if len(found) % 2 else rng.uniform(-8, 7))
        value = form.round(np.array(rng.choice([-size, size]) + (domain.low == 1)))
        if domain.low < value < domain.high and value != 0 and np.isfinite(value):
            found.append(float(value))
    return rng.permutation(found)


def derivative(function, point, by, step):
    """By central differences, which a tiny step and many digits make exact enough."""
    if not by:
        return function(*point)
    moved = [[x + sign * step * (n == by[0]) for n, x in enumerate(point)] for sign in (1, -1)]
    above, below = (derivative(function, near, by[1:], step) for near in moved)
    return (above - below) / (2 * step)


def true_values(name, point, derivatives):
    """The value and those derivatives that exist, each with the error of finding it."""
    if name in ("lgamma", "digamma"):
        if point[0] > 0 or point[0] % 1:
            with mp.workprec(200):
                for by in derivatives:
                    order = len(by) - (name == "lgamma")
                    yield by, mp.psi(order, *point) if order >= 0 else oracle.UNARY[name](*point), 0
        return
    function = {**oracle.UNARY, **oracle.BINARY}[name]
    bits = 100 + 2 * sum(abs(mp.mag(x)) for x in point)
    with mp.workprec(5 * bits + int(min(abs(point[0]), 800)) * 3 * (name in EXPONENTIAL)):
        value = function(*point)
        on_jump = name in JUMPING and 2 * point[0] / (point[1:] or [1])[0] % 1 == 0
        for by in derivatives:
            if mp.im(value) == 0 and not (by and on_jump):
                true = derivative(function, point, by, mp.mpf(2) ** -bits)
                if mp.im(true) == 0:
                    yield by, true, bool(by) * (abs(true) * 2**-90 + mp.mpf(2) ** (-2 * bits))


@pytest.mark.parametrize("name", [*oracle.UNARY, *oracle.BINARY])
def test_elementwise_values_and_derivatives_across_each_range(name):
    operands = "ab"[: 1 + (name in oracle.BINARY)]
    outputs = {
        by: "y" + "".join(operands[n] for n in by)
        for order in range(3)
        for by in itertools.combinations_with_replacement(range(len(operands)), order)
    }
    lines = [f"y = {name}({', '.join(operands)})"]
    lines += [f"{y} = grad({y[:-1]}, {y[-1]})" for by, y in outputs.items() if by]
    rng, tally = np.random.default_rng(zlib.crc32(name.encode())), Counter()
    for dtype in FLOATS:
        top = 13 if name in EXPONENTIAL else 1024
        domains = (domain_of(PUBLIC[name], n) for n in itertools.count())
        inputs = {x: across_the_range(rng, next(domains), dtype, top) for x in operands}
        exact, balls = reference("\n".join(lines), inputs, dtype)
        for index, point in enumerate(zip(*exact.values(), strict=True)):
            for by, true, noise in list(true_values(name, point, outputs)):
                ball = balls[outputs[by]]
                inside = is_inside(true, ball, index, noise)
                assert inside is not False, (dtype, by, point, float(true), ball.mid[index])
                tally[len(by), inside] += 1
    for order in range(3):
        assert tally[order, True] > tally[order, None]


@pytest.mark.parametrize("call", oracle.LAYERS)
def test_layers_values_and_derivatives(call):
    rng, decided = np.random.default_rng(zlib.crc32(call.encode())), Counter()
    flatten = f"_y = {call}\ny = reshape(_y, shape=[-1])\n"
    for dtype, scale, offset in [
        ("float64", 1, 0),
        ("float32", 1, 0),
        ("bfloat16", 1, 0),
        ("float16", 8, 0),
        ("float32", 1e-20, 0),
        ("float64", 30, 0),
        ("float32", 1, 1000),
        *SQUARES_OUT_OF_RANGE * (not re.search("exp|soft|entropy|gelu|attention", call)),
    ]:
        inputs = {
            "x": rng.permutation(np.linspace(-2.9, 2.8, 8) + rng.uniform(0, 0.3, 8)).reshape(2, 4)
            * scale
            + offset,
            "w": rng.uniform(-2, 2, (2, 4)),
            **dict(zip("pq", rng.uniform(0.1, 0.9, (2, 2, 4)), strict=True)),
        }
        inputs["g"] = rng.uniform(-1, 1, reference(flatten, inputs, dtype)[1]["y"].mid.shape)
        inputs["v"] = rng.uniform(-1, 1, (2, 4))
        text = flatten + "dx, dw, dp = grad(y, [x, w, p], g)\nddx = grad(dx, x, v)"
        exact, balls = reference(text, inputs, dtype)
        g, v = exact.pop("g"), exact.pop("v")

        def value(along_v=0, name="x", index=(0, 0), step=0, exact=exact, v=v):
            moved = {**exact, "x": exact["x"] + along_v * v}
            moved[name] = moved[name].copy()
            moved[name][index] += step
            return np.ravel(oracle.LAYERS[call](**moved))

        with mp.workprec(1200 + 5 * abs(mp.mag(scale))):
            h = mp.mpf(2) ** -250 * min(scale, 1)
            checks = [("y", (n,), y) for n, y in enumerate(value())]
            for index in [(0, 1), (1, 3)]:
                for name in "xwp":
                    change = value(0, name, index, h) - value(0, name, index, -h)
                    checks.append((f"d{name}", index, (change * g).sum() / (2 * h)))
                corners = sum(
                    a * b * value(a * h, "x", index, b * h) for a in (1, -1) for b in (1, -1)
                )
                checks.append(("ddx", index, (corners * g).sum() / (4 * h * h)))
            for output, index, true in checks:
                inside = is_inside(
                    true, balls[output], index, noise=abs(true) * 2**-100 + h * h * 2**100
                )
                assert inside is not False, (
                    dtype,
                    scale,
                    output,
                    index,
                    mp.nstr(true, 20),
                    balls[output].mid[index],
                )
                decided[inside] += 1
    assert decided[True] > 2 * decided[None]


def test_random_chains_hold_the_true_value_and_the_stepwise_one():
    rng, numbers, decided = random.Random(5), np.random.default_rng(5), Counter()
    unary = sorted(oracle.UNARY.keys() - {"digamma", "lgamma"})
    for _ in range(250):
        dtype = rng.choice(FLOATS)
        steps, names = [], ["a", "b"]
        for number in range(4):
            op = rng.choice(unary if rng.random() < 0.5 else sorted(oracle.BINARY))
            steps.append(
                (f"t{number}", op, [names[-1], *rng.sample(names, int(op in oracle.BINARY))])
            )
            names.append(f"t{number}")
        text = "\n".join(f"{name} = {op}({', '.join(xs)})" for name, op, xs in steps)
        exact, balls = reference(
            text, dict(zip("ab", numbers.uniform(-2, 3, (2, 4)), strict=True)), dtype
        )
        for index, rounds in itertools.product(range(4), (False, True)):
            values = {name: x[index] for name, x in exact.items()}
            for name, op, xs in steps:
                if (
                    not np.isfinite(balls[name].mid[index])
                    or abs(balls[name].mid[index]) > 1e4
                    or balls[name].unknown[index]
                ):
                    break
                try:
                    with mp.workprec(300):
                        true = {**oracle.UNARY, **oracle.BINARY}[op](*(values[x] for x in xs))
                except ZeroDivisionError:
                    break
                values[name] = (
                    mp.mpf(float(FORMATS[dtype].round(np.array(float(true))))) if rounds else true
                )
                inside = is_inside(values[name], balls[name], index, noise=mp.mpf(2) ** -250)
                assert inside, (
                    text,
                    dtype,
                    name,
                    values,
                    balls[name].mid[index],
                    balls[name].radius[index],
                )
                decided[name] += 1
    assert decided["t3"] > 500
