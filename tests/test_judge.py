"""The judge's rules, each on the smallest result that shows it."""

import ml_dtypes
import numpy as np
import pytest
from harness import conformance, write

from conformance.judge.verdicts import Judge
from conformance.suites.case import Contents
from conformance.transforms.lower import observed

nan, inf = np.nan, np.inf
TIE = "y = maximum(a, b)\nda, db = grad(y, [a, b])"
MASKED = "_y = where(greater(x, 0), sqrt(x), 0)\ndx = grad(_y, x)"


def judged(text, inputs, results, dtype=np.float32):
    def typed(arrays):
        return {
            name: x if isinstance(x, np.ndarray) else np.array(x, dtype)
            for name, x in arrays.items()
        }

    contents = Contents(text, typed(inputs))
    findings = Judge(contents.inputs).verdicts(observed(contents.program), typed(results))
    return [f"{found.verdict} {found.cause}".strip() for found in findings.values()]


@pytest.mark.parametrize(
    ("text", "inputs", "results", "verdicts"),
    [
        (TIE, {"a": [1, 2], "b": [0, 3]}, {"da": [1, 0], "db": [0, 1]}, ["pass", "pass"]),
        (
            TIE,
            {"a": [1, 2], "b": [1, 3]},
            {"da": [0, 0], "db": [1, 1]},
            ["convention maximum-ties-second"] * 2,
        ),
        (
            TIE,
            {"a": [1, 2], "b": [1, 3]},
            {"da": [1, 0], "db": [1, 1]},
            ["convention maximum-ties-first", "wrong gradient-at-zero-or-tie"],
        ),
        (TIE, {"a": [1, 2], "b": [1, 2]}, {"da": [1, 0]}, ["wrong"]),
        (MASKED, {"x": [-1, 0, 4]}, {"dx": [nan, nan, 0.25]}, ["convention masked-sqrt-nan"]),
        (MASKED, {"x": [-1, 0, 4]}, {"dx": [0, 0, 0.25]}, ["convention masked-sqrt-zero"]),
        (MASKED, {"x": [-1, 0, 4]}, {"dx": [7, 0, 0.25]}, ["wrong"]),
        (
            "d = grad(sqrt(x), x)",
            {"x": [0, 4]},
            {"d": [inf, 0.25]},
            ["convention ieee-at-singularity"],
        ),
        (
            "d = grad(sqrt(x), x)",
            {"x": [0, 4]},
            {"d": [-inf, 0.25]},
            ["wrong gradient-at-zero-or-tie"],
        ),
        ("d = grad(exp(x), x)", {"x": [100]}, {"d": [nan]}, ["undecided"]),
        ("y = log(exp(x))", {"x": [95, 95]}, {"y": [95, inf]}, ["pass"]),
        ("y = softplus(x)", {"x": [95]}, {"y": [inf]}, ["wrong intermediate-overflow"]),
        ("y = relu(x)", {"x": [nan, 1]}, {"y": [0, 1]}, ["wrong nan-dropped"]),
        ("y = floor(x * 0.1 * 10)", {"x": [3, 2.5, 7.5]}, {"y": [2, 2, 7]}, ["pass"]),
        ("y = floor(x * 0.1 * 10)", {"x": [3, 2.5, 7.5]}, {"y": [1, 2, 7]}, ["wrong"]),
        ("y = sin(x * 1e9)", {"x": [1.1, 2.3]}, {"y": [0.5, 0.5]}, ["undecided"]),
        ("y = x * 3 - (x + x + x)", {"x": [1.1, 2.3]}, {"y": [0, 2e-7]}, ["pass"]),
        ("y = x * 0.5", {"x": [1e-38, 1]}, {"y": [0, 0.5]}, ["convention flush-to-zero"]),
        ("y = copy(x)", {"x": [1]}, {"y": [1.0000001]}, ["imprecise"]),
        ("y = exp(x)", {"x": [1, 2]}, {"y": np.exp([1.01, 2.01], dtype="f4")}, ["wrong"]),
        ("y = exp(x)", {"x": [1]}, {"y": np.exp([1.0])}, ["wrong wrong-dtype"]),
        (
            "y = exp(x)",
            {"x": np.ones(1)},
            {"y": np.exp([1], dtype="f4")},
            ["imprecise computed-in-float32"],
        ),
        ("y = mean(x)", {"x": []}, {"y": 0}, ["convention mean-of-nothing-zero"]),
    ],
)
def test_verdict(text, inputs, results, verdicts):
    assert judged(text, inputs, results) == verdicts


@pytest.mark.parametrize("length", [4, 16, 64])
def test_a_bfloat16_softmax_that_is_6_percent_off_is_a_discrepancy(length):
    x = np.linspace(-1, 1, length).astype(ml_dtypes.bfloat16)
    y = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum()
    assert judged("y = softmax(x)", {"x": x}, {"y": y.astype(x.dtype)}) == ["pass"]
    (verdict,) = judged("y = softmax(x)", {"x": x}, {"y": (y * 1.06).astype(x.dtype)})
    assert verdict.startswith(("wrong", "imprecise"))


@pytest.mark.parametrize("length", [1024, 4096])
def test_a_long_matmul_in_tf32_is_told_from_float32(length):
    a, b = np.random.default_rng(0).standard_normal((2, 8, length), np.float32)
    cut = [((x.view(np.uint32) + 4096) >> 13 << 13).view(np.float32) for x in (a, b)]
    assert judged("y = linear(a, b)", {"a": a, "b": b}, {"y": a @ b.T}) == ["pass"]
    assert judged("y = linear(a, b)", {"a": a, "b": b}, {"y": cut[0] @ cut[1].T}) == [
        "imprecise computed-in-tf32"
    ]


def test_logsumexp_of_a_masked_row_is_minus_infinity():
    call = "y = logsumexp(x, axis=-1)", {"x": [[-inf, -inf], [1, -inf]]}
    assert judged(*call, {"y": [-inf, 1]}) == ["pass"]
    assert judged(*call, {"y": [nan, 1]}) == ["wrong infinity-mishandled"]


def test_softmax_of_a_masked_row_is_nan_or_zeros():
    call = "y = softmax(x)", {"x": [-inf, -inf]}
    assert [judged(*call, {"y": [y, y]})[0] for y in (nan, 0, 0.5)] == [
        "convention softmax-masked-row-nan",
        "convention softmax-masked-row-zero",
        "wrong infinity-mishandled",
    ]


def test_a_cast_that_rounds_a_tie_away_is_misrounded():
    call = 'y = astype(x, dtype="float16")', {"x": [1 + 2**-11]}
    found = [judged(*call, {"y": np.float16([y])}) for y in (1, 1 + 2**-10, 1.5)]
    assert found[:2] == [["pass"], ["imprecise misrounded"]]
    assert "misrounded" not in found[2][0]


@pytest.mark.parametrize(
    ("text", "kernel"),
    [
        ("y = a * b", np.multiply),
        ("y = matmul(a, b)", np.matmul),
        ("y = exp(a)", lambda a, b: np.exp(a)),
    ],
)
def test_a_result_truncated_to_bfloat16_is_misrounded(text, kernel):
    a, b = np.random.default_rng(0).standard_normal((2, 16, 16)).astype(ml_dtypes.bfloat16)
    y = kernel(np.float32(a), np.float32(b))
    truncated = (y.view(np.uint32) >> 16).astype(np.uint16).view(a.dtype)
    found = [judged(text, {"a": a, "b": b}, {"y": x}) for x in (y.astype(a.dtype), truncated)]
    assert found == [["pass"], ["imprecise misrounded"]]


def test_a_lone_neighbour_is_imprecise_and_the_next_value_is_wrong():
    call = "y = a * b", {"a": [1 + 2**-7], "b": [1 + 2**-7]}
    found = [judged(*call, {"y": [1 + n * 2**-7]}, ml_dtypes.bfloat16)[0] for n in (2, 3, 4)]
    assert found == ["pass", "imprecise misrounded", "wrong"]


def test_a_pass_says_how_many_elements_were_left_open():
    contents = Contents('y = astype(x, dtype="int32")', {"x": np.float32([1, 2, nan])})
    results = {"y": np.int32([1, 2, 0])}
    found = Judge(contents.inputs).verdicts(observed(contents.program), results)["y"]
    assert (found.verdict, found.detail) == ("pass", "1 of 3 elements could not be judged.")


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize("seed", range(4))
def test_an_economy_does_not_pass_a_softmax_gradient_that_lacks_a_term(dtype, seed):
    x, dy = np.random.default_rng(seed).standard_normal((2, 4, 4096)).astype(dtype)
    e = np.exp(x - x.max(-1, keepdims=True))
    y = e / e.astype(np.float32).sum(-1, keepdims=True).astype(dtype)
    term = (y * dy).astype(np.float32).sum(-1, keepdims=True).astype(dtype)
    whole, lacking = (
        judged("dx = grad(softmax(x), x, dy)", {"x": x, "dy": dy}, {"dx": dx})[0].split()[0]
        for dx in (y * (dy - term), y * dy)
    )
    assert whole == "convention"
    assert lacking not in ("pass", "convention")


def test_a_half_overflow_between_fused_operators_is_undecided():
    text, x = "y = x * x / 1000 + 1", {"x": [300, 2]}
    assert judged(text, x, {"y": [91, 1.004]}, np.float16) == ["pass"]
    assert judged(text, x, {"y": [66.5, 1.004]}, np.float16) == ["undecided"]
    assert judged(text, x, {"y": [66.5, 2]}, np.float16) == ["wrong"]


def test_gradients_of_any_order_and_through_loops():
    text = "y = x\nfor _ in range(2):\n    y = y * y\n" + "".join(
        f"d{n + 1} = grad({f'd{n}' if n else 'y'}, x)\n" for n in range(5)
    )
    true = {"y": 81, "d1": 108, "d2": 108, "d3": 72, "d4": 24, "d5": 0}
    assert judged(text, {"x": 3}, true) == ["pass"] * 6
    assert judged(text, {"x": 3}, {"d3": 72.1}) == ["wrong"]


def test_a_gradient_runs_through_a_variable_that_is_also_asked_for():
    text = "_b = a * 2\n_y = a * _b\nda, db = grad(_y, [a, _b])"
    assert judged(text, {"a": 3}, {"da": 12, "db": 3}) == ["pass", "pass"]


LOOPS = """
    format = 1
    [[case]]
    id = "chaos"
    program = "for _ in range(300):\\n  x = 3.9 * x * (1 - x)"
    inputs.x = { values = [0.3, 0.6] }
    [[case]]
    id = "random"
    program = "y = x\\nfor _ in range(3):\\n  y = y * uniform(shape=[16])\\ndx = grad(y, x)"
    inputs.x = { shape = [16], fill = 2 }
"""
LOOPERS = """
    import itertools
    import numpy as np
    from conformance import Adapter

    random, calls = np.random.default_rng(0), itertools.count()

    class Sound(Adapter):
        name = "sound"
        ops = {
            "multiply": np.multiply,
            "subtract": np.subtract,
            "uniform": lambda shape, dtype, low, high: random.random(shape, np.float32),
        }

        def vjp(self, fn, x):  # the case is linear in x
            y = fn(x)
            return y, lambda g: (g * y / x,)

    class Slips(Sound):
        name = "slips"
        ops = {**Sound.ops, "subtract": lambda a, b: a - b + np.float32(next(calls) == 40) / 999}

        def vjp(self, fn, x):
            y, again = fn(x), self.ops["uniform"](x.shape, "", 0, 1)
            return y, lambda g: (g * again,)

    class Stuck(Sound):
        name = "stuck"
        ops = {**Sound.ops, "uniform": lambda **_: np.linspace(0, 1, 16, dtype=np.float32)}
"""


def test_loops_are_judged_step_by_step_and_on_their_own_draws(tmp_path):
    write(tmp_path / "loopers.py", LOOPERS)
    targets = [f"--target=loopers.py:{name}" for name in ("Sound", "Slips", "Stuck")]
    run = conformance(tmp_path, "run", write(tmp_path / "loops.cases.toml", LOOPS), *targets)
    verdicts = {
        name: [verdict for verdict, _ in run.verdicts(target=name).values()]
        for name in ("sound", "slips")
    }
    assert verdicts == {"sound": ["pass"] * 3, "slips": ["wrong", "pass", "wrong"]}
    assert "[40, " in next(row["detail"] for row in run.rows if row["verdict"] == "wrong")
    assert run.verdicts(target="stuck")["random", "y"] == ("wrong", "bad-draws")


def test_the_two_sigmoid_form_of_cross_entropy_is_only_rounding():
    text = "_d = grad(sigmoid_cross_entropy(z, t), z)\ndt = grad(_d, t, h)"
    z, h = np.random.default_rng(0).standard_normal((2, 500), np.float32)
    inputs = {"z": z, "t": np.full_like(z, 0.25), "h": h}
    dt = -h / (1 + np.exp(-z)) - h / (1 + np.exp(z))
    found = [judged(text, inputs, {"dt": x}) for x in (dt, dt * np.float32(1 + 1e-5))]
    assert found == [["pass"], ["imprecise"]]


def test_the_first_gradient_by_labels_gets_no_allowance_for_sigmoids():
    text = "dt = grad(sigmoid_cross_entropy(z, t), t, g)"
    z, g = np.random.default_rng(0).standard_normal((2, 500), np.float32)
    inputs, dt = {"z": z, "t": np.full_like(z, 0.25), "g": g}, -g * z
    found = [judged(text, inputs, {"dt": x}) for x in (dt, dt * np.float32(1 + 2**-22))]
    assert found == [["pass"], ["imprecise"]]
