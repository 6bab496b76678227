"""The targets that differentiate by themselves: torch, jax and tensorflow-xla."""

import pytest
from harness import conformance, write

TARGETS = ("torch", "jax", "tensorflow-xla")
COMPILED = TARGETS[1:]
JUDGED = ("pass", "convention", "imprecise", "wrong")

CASES = '''
format = 1

[[case]]
id = "second-order"
program = """
y = sin(a) * b
da, db = grad(y, [a, b], dy)
da_da, da_db, da_ddy = grad(da, [a, b, dy], v)
"""
inputs.a = { dtype = "float64", values = [0.1, -0.7, 2.3] }
inputs.b = { dtype = "float64", values = [1.1, 0.3, -4.7] }
inputs.dy = { dtype = "float64", values = [0.9, -1.3, 0.6] }
inputs.v = { dtype = "float64", values = [-0.8, 1.2, 0.7] }

[[case]]
id = "partial-derivative"
program = """
_u = x * x
du = grad(_u * x, _u)
unrelated = grad(stop_gradient(_u), x)
flat = grad(grad(abs(x), x), x)
"""
inputs.x = { values = [0.5, -3] }

[[case]]
id = "random-loop"
program = """
for _ in range(3):
    _a = uniform(shape=[64])
    _b = uniform(shape=[64])
    gaps = record(_a - _b)
    state = state * x + _a * _b
dx = grad(state, x)
"""
inputs.x = { shape = [64], ramp = [0.5, 0.01] }
inputs.state = { shape = [64], fill = 1 }

[[case]]
id = "dropout"
program = """
y = dropout(x, rate=0.5)
dx = grad(y, x)
"""
inputs.x = { shape = [256], ramp = [1, 0.5] }

[[case]]
id = "narrow-types"
program = """
y = astype(x, dtype="float32")
same = copy(x)
wide = n + n
"""
inputs.x = { dtype = "bfloat16", shape = [], values = [1.5] }
inputs.n = { dtype = "int64", values = [1099511627777] }

[[case]]
id = "negative-indices"
program = """
taken = take(x, i, axis=0)
gathered = gather_nd(x, reshape(i, shape=[2, 1]))
"""
inputs.x = { values = [1, 2, 3] }
inputs.i = { dtype = "int64", values = [-1, 1] }

[[case]]
id = "weighted-loss"
program = """
plain = mean_squared_error(p, labels)
weighted = mean_squared_error(p, labels, w, reduction="weighted_mean")
"""
inputs.p = { values = [0.5, 2] }
inputs.labels = { values = [1, 0] }
inputs.w = { values = [3, 0.5] }

[[case]]
id = "lacking"
program = """
y = resize(x, size=[3, 3], mode="cubic", coordinates="asymmetric")
other = x + x
"""
inputs.x = { shape = [1, 1, 2, 2], ramp = [0, 1] }
'''

COUNTING = """
from conformance.adapters.jax import Jax

class Counting(Jax):
    def compiled(self, function):
        def logged(*tensors):
            with open("traces", "a") as log:
                print(len(tensors), file=log)
            return function(*tensors)

        return super().compiled(logged)
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("autodiff")
    cases = write(folder / "own.cases.toml", CASES)
    return conformance(folder, "run", cases, "--jobs=1", *(f"--target={t}" for t in TARGETS))


def rows_of(finished, target, case):
    return {r["output"]: r for r in finished.rows if (r["target"], r["case"]) == (target, case)}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("case", "outputs"),
    [
        ("second-order", "y da db da_da da_db da_ddy"),
        ("partial-derivative", "du unrelated flat"),
        ("random-loop", "gaps state dx"),
        ("dropout", "y dx"),
        ("negative-indices", "taken gathered"),
        ("narrow-types", "y same wide"),
    ],
)
def test_every_output_passes(finished, target, case, outputs):
    verdicts = {name: row["verdict"] for name, row in rows_of(finished, target, case).items()}
    assert verdicts == dict.fromkeys(outputs.split(), "pass")


@pytest.mark.parametrize("target", TARGETS)
def test_second_gradients_are_the_frameworks_own(finished, target):
    row = rows_of(finished, target, "second-order")["da_ddy"]
    assert (row["kind"], row["route"]) == ("second-gradient", "native")


def test_torch_composes_only_the_losses_that_it_lacks(finished):
    rows = rows_of(finished, "torch", "weighted-loss")
    assert {name: (row["route"], row["verdict"]) for name, row in rows.items()} == {
        "plain": ("native", "pass"),
        "weighted": ("composed", "pass"),
    }


@pytest.mark.parametrize("target", TARGETS)
def test_a_missing_form_is_unsupported_and_costs_no_other_output(finished, target):
    rows = rows_of(finished, target, "lacking")
    assert (rows["y"]["verdict"], rows["other"]["verdict"]) == ("unsupported", "pass")
    assert len(rows["y"]["detail"]) < 80


def test_a_program_is_compiled_again_only_for_other_constants(tmp_path):
    cases = "".join(
        f'[[case]]\nid = "{n}"\nprogram = "y = x * c"\ninputs.x = {{ values = [{x}] }}\n'
        f"inputs.c = {{ values = [{c}], constant = true }}\n"
        for n, (x, c) in enumerate([(2, 3), (5, 3), (5, 7)])
    )
    write(tmp_path / "own.cases.toml", f"format = 1\n{cases}")
    write(tmp_path / "counting.py", COUNTING)
    done = conformance(
        tmp_path, "run", "own.cases.toml", "--target=counting.py:Counting", "--jobs=1"
    )
    assert [row["verdict"] for row in done.rows] == ["pass"] * 3
    # Two traces, each with x as its only argument.
    assert (tmp_path / "traces").read_text().split() == ["1", "1"]


@pytest.mark.parametrize("target", ["torch", "jax"])
def test_a_device_that_is_not_there_is_bad_input(tmp_path, target):
    config = f'[targets.far]\nadapter = "{target}"\noptions = {{ device = "nowhere" }}\n'
    write(tmp_path / "conformance.toml", config)
    done = conformance(tmp_path, "run", "--target=far", "--op=exp", "--jobs=1")
    assert done.status == 2
    assert "nowhere" in done.err


def test_torch_table_is_right_on_ordinary_numbers(tmp_path):
    check_table(tmp_path, "torch", 150)


@pytest.mark.matrix
@pytest.mark.parametrize(("target", "least"), [("jax", 150), ("tensorflow-xla", 140)])
def test_compiled_tables_are_right_on_ordinary_numbers(tmp_path, target, least):
    check_table(tmp_path, target, least)


def check_table(folder, target, least):
    """A mistake in a table gives a wrong value or an error on the plainest inputs."""
    selection = ["--suite=operators", "-k", "/ordinary"]
    dtypes = [f"--dtype={dtype}" for dtype in ("float32", "int32", "bool")]
    rows = conformance(folder, "run", f"--target={target}", *selection, *dtypes).rows
    values = [row for row in rows if row["kind"] == "value"]
    failing = {r["op"] for r in values if r["verdict"] in ("wrong", "error", "crash")}
    # TensorFlow's own raise on bool.
    assert failing <= ({"tril", "triu"} if target == "tensorflow-xla" else set())
    native = {r["op"] for r in values if r["route"] == "native" and r["verdict"] in JUDGED}
    assert len(native) >= least


@pytest.mark.parametrize(
    "target", ["torch", *(pytest.param(t, marks=pytest.mark.matrix) for t in COMPILED)]
)
def test_documented_scenarios_are_judged(tmp_path, target):
    done = conformance(tmp_path, "run", f"--target={target}", "--suite=documented")
    unjudged = {row["case"] for row in done.rows if row["verdict"] not in JUDGED}
    judged = {row["case"].partition("@")[0] for row in done.rows if row["case"] not in unjudged}
    # That one is a second reading of a scenario, not one of the 108.
    assert len(judged - {"mnn/loop_grad/Add-additive-target"}) >= 100
    assert done.status == 0, done.out
