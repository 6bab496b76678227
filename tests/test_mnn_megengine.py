"""MNN and MegEngine, targets in environments of their own, and the tables made from runs."""

import re
import subprocess
import sys
import textwrap

import pytest
from harness import ROOT, conformance, required_python, write

JUDGED = ("pass", "convention", "imprecise", "wrong")
RIGHT = ("pass", "convention")
APART = ("megengine", "onnxruntime-training")

MODES = """
[targets.full]
adapter = "mnn"
options = { lazy_mode = "full" }

[targets.content]
adapter = "mnn"
options = { lazy_mode = "content" }
"""

CASES = '''
format = 1

[[case]]
id = "lost-path"
program = """
y = x + elu(x)
dx = grad(y, x)
"""
inputs.x = { values = [1, 2] }

[[case]]
id = "lost-path-in-a-loop"
program = """
state = copy(x)
for _ in range(2):
    state = state + elu(state)
dx = grad(state, x)
"""
inputs.x = { values = [1, 2] }

[[case]]
id = "lost-record"
program = """
state = copy(x)
for _ in range(2):
    state = state * x
    steps = record(state)
dx = grad(sum(steps, axis=0) + x, x)
"""
inputs.x = { values = [1, 2] }

[[case]]
id = "gather-among-unit-axes"
program = "dx = grad(take(x, indices, axis=3), x, dy)"
inputs.x = { shape = [1, 2, 1, 3], ramp = [0, 1] }
inputs.indices = { dtype = "int64", values = [[0, 1]] }
inputs.dy = { shape = [1, 2, 1, 1, 2], ramp = [1, 1] }

[[case]]
id = "flat-path"
program = "dx = grad(x * floor(x), x)"
inputs.x = { values = [1.5, -2.5] }

[[case]]
id = "flat"
program = "dx = grad(floor(x), x)"
inputs.x = { values = [1.5, -2.5] }

[[case]]
id = "second-order"
program = """
_u = x * x
du = grad(_u * x, _u)
dx = grad(sin(x) * _u, x)
ddx = grad(dx, x)
"""
inputs.x = { values = [0.5, -3] }

[[case]]
id = "gather"
program = """
y = take(x * x, indices, axis=1)
dx = grad(y, x)
best = argmax(y, axis=1)
"""
inputs.x = { values = [[1, 2, 3], [6, 5, 4]] }
inputs.indices = { dtype = "int64", values = [2, 0, 0] }

[[case]]
id = "float64"
program = "y = x + x"
inputs.x = { dtype = "float64", values = [1, 2] }

[[case]]
id = "int64"
program = "y = n * n"
inputs.n = { dtype = "int64", values = [100000] }

[[case]]
id = "int64-in-a-loop"
program = """
for _ in range(2):
    _held = copy(_zero)
    _zero = n * n
    y = record(astype(_held, dtype="float32"))
"""
inputs.n = { dtype = "int64", values = [100000] }
inputs._zero = { dtype = "int64", values = [0] }

[[case]]
id = "wide-index"
program = "y = take(x, indices, axis=0)"
inputs.x = { values = [1, 2] }
inputs.indices = { dtype = "int64", values = [4294967297] }
'''


def run_cases(folder, *targets):
    path = write(folder / "own.cases.toml", CASES)
    return conformance(folder, "run", path, "--jobs", 1, *(f"--target={t}" for t in targets))


def check_what_both_share(finished, target):
    verdicts = finished.verdicts(target=target)
    for case in ("float64", "int64", "int64-in-a-loop", "wide-index"):
        assert verdicts[case, "y"][0] == "unsupported", case
    for key in [("flat-path", "dx"), *(("second-order", name) for name in ("du", "dx", "ddx"))]:
        assert verdicts[key][0] == "pass", key
    assert verdicts["gather-among-unit-axes", "dx"][0] == "pass"
    assert {verdicts["gather", name][0] for name in ("y", "dx", "best")} == {"pass"}


def scenarios_judged(finished):
    return {row["case"].split("@")[0] for row in finished.rows if row["verdict"] in JUDGED}


def native_operators(finished):
    rows = finished.rows
    return {row["op"] for row in rows if row["route"] == "native" and row["verdict"] in JUDGED}


@pytest.fixture(scope="module")
def modes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modes")
    write(folder / "conformance.toml", MODES)
    return run_cases(folder, "mnn", "full", "content")


@pytest.mark.parametrize("target", ["mnn", "content"])
def test_mnn_differentiates_and_declines_the_dtypes_that_it_would_misread(modes, target):
    check_what_both_share(modes, target)


@pytest.mark.parametrize("case", ["lost-path", "lost-path-in-a-loop"])
def test_a_gradient_that_mnn_would_leave_incomplete_is_unsupported(modes, case):
    rows = {r["output"]: r for r in modes.rows if (r["case"], r["target"]) == (case, "mnn")}
    assert rows["dx"]["verdict"] == "unsupported"
    assert "no gradient for elu" in rows["dx"]["detail"]


def test_a_gradient_through_recorded_steps_needs_the_content_mode(modes):
    found = [modes.verdicts(target=t)["lost-record", "dx"][0] for t in ("mnn", "content")]
    assert found == ["unsupported", "pass"]


def test_no_gradient_from_mnn_does_not_pass_as_zeros(modes):
    assert modes.verdicts(target="mnn")["flat", "dx"][0] == "unsupported"


def test_gather_has_no_gradient_in_the_full_mode(modes):
    verdicts = modes.verdicts(target="full")
    assert (verdicts["gather", "y"][0], verdicts["gather", "dx"][0]) == ("pass", "unsupported")


def test_an_unknown_lazy_mode_is_refused(tmp_path):
    write(tmp_path / "conformance.toml", MODES.replace('"full"', '"ful"'))
    finished = run_cases(tmp_path, "full")
    assert finished.status == 2
    assert "'ful'" in finished.err and "content" in finished.err


def test_mnn_runs_its_own_scenarios_natively(tmp_path):
    finished = conformance(
        tmp_path, "run", "--suite=documented", "-k", "mnn/", "--target=mnn", "--jobs=1"
    )
    assert len(scenarios_judged(finished)) == 13  # the twelve, and one as it was meant
    assert {row["route"] for row in finished.rows} == {"native"}
    assert {row["verdict"] for row in finished.rows} == set(RIGHT)


HASTY = """
from conformance.adapters.mnn import MNN, Mnn

SGD = MNN.optim.SGD
MNN.optim.SGD = lambda model, rate, *rest: SGD(model, 1.01 * rate, *rest)

class Hasty(Mnn):
    name = "hasty"
"""


def test_a_fault_in_mnns_optimiser_shows_in_every_loop(tmp_path):
    write(tmp_path / "hasty.py", HASTY)
    loops = ROOT / "cases" / "documented" / "mnn-loops.cases.toml"
    finished = conformance(tmp_path, "run", loops, "--target=hasty.py:Hasty", "--jobs=1")
    found = finished.verdicts(output="final_weights").values()
    assert {verdict for verdict, _ in found} == {"imprecise"}


def test_the_mnn_adapter_leaves_its_tools_alone():
    script = "import sys, conformance.adapters.mnn as m; m.Mnn(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    modules = done.stdout.split()
    assert "MNN" in modules
    assert "MNN.tools" not in modules


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """One case of each elementwise operator, on MNN."""
    folder = tmp_path_factory.mktemp("sample")
    selection = "--suite=operators", "--dtype=float32", "-k", "n67/ties"
    return conformance(folder, "run", *selection, "--target=mnn", "--jobs=1")


def tables(*arguments):
    command = [sys.executable, ROOT / "benchmarks" / "tables.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_tables_show_routes_faults_and_conventions(sample, tmp_path):
    assert tables(sample.report, "--docs", tmp_path).returncode == 0
    operators = (tmp_path / "operators.md").read_text(encoding="utf-8")
    for line in (
        "| `add(x1, x2)` | native |",
        "| `sqrt(x)` | native † |",
        "| `hardsigmoid(x)` | composed |",
        "| `lgamma(x)` | none |",
        "| `matmul(x1, x2)` |  |",
    ):
        assert line in operators
    conventions = (tmp_path / "conventions.md").read_text(encoding="utf-8")
    assert "| `maximum-ties` | split |" in conventions
    assert "| `maximum-ties-split` | Equal operands get half of the gradient each. |" in conventions


def test_tables_keep_the_pages_when_the_runs_have_no_operators(modes, tmp_path):
    page = write(tmp_path / "operators.md", "kept")
    for folder in (modes.report, tmp_path / "absent"):
        done = tables(folder, "--docs", tmp_path)
        assert (done.returncode, page.read_text()) == (2, "kept")
        assert "Traceback" not in done.stderr


def printed_setup(folder, target):
    """The commands and the lines for conformance.toml that `list targets` gives."""
    listed = conformance(folder, "list", "targets").out
    pattern = rf"(?m)^{target} is set up.*\n.*\n((?:    .*\n)+).*\n((?:    .*\n)+)"
    return tuple(map(textwrap.dedent, re.search(pattern, listed).groups()))


def test_listing_targets_imports_no_framework(tmp_path):
    script = "import sys, conformance.cli.main as m; m.main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, "list", "targets"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    modules = set(done.stdout.splitlines()[-1].split())
    assert "conformance.adapters.catalogue" in modules
    assert not modules & {"numpy", "MNN", "onnx", "onnxruntime", "tensorflow", "torch", "jax"}


@pytest.mark.parametrize("target", APART)
def test_a_target_without_its_environment_says_how_to_build_one(tmp_path, target):
    commands, config = printed_setup(tmp_path, target)
    for _ in ("not configured", "configured, but not built"):
        finished = conformance(tmp_path, "run", "--target", target)
        assert finished.status == 2
        assert all(line in finished.err for line in (commands + config).splitlines())
        write(tmp_path / "conformance.toml", config)
    assert "cannot start" in conformance(tmp_path, "list", "targets").out


@pytest.mark.parametrize("keys", ["", 'adapter = "mnn"\nbackend = "onnxruntime.backend"'])
def test_a_configured_target_has_an_adapter_or_a_backend(tmp_path, keys):
    write(tmp_path / "conformance.toml", f"[targets.mine]\n{keys}\n")
    finished = conformance(tmp_path, "list", "targets")
    assert finished.status == 2
    assert "either `adapter` or `backend`" in finished.err


def built(folder, target):
    commands, config = printed_setup(folder, target)
    required_python(commands.split()[0])
    subprocess.run(["sh", "-ec", commands], cwd=folder, check=True)
    write(folder / "conformance.toml", config)
    return folder


def check_coverage(folder, target):
    run = "run", "--target", target
    assert len(scenarios_judged(conformance(folder, *run, "--suite=documented"))) >= 85
    ordinary = conformance(folder, *run, "--suite=operators", "-k", "/ordinary")
    assert len(native_operators(ordinary)) >= 70


@pytest.mark.matrix
def test_mnn_coverage(tmp_path):
    check_coverage(tmp_path, "mnn")


@pytest.mark.matrix
def test_megengine_in_the_printed_environment(tmp_path):
    folder = built(tmp_path, "megengine")
    check_what_both_share(run_cases(folder, "megengine"), "megengine")
    loop = conformance(folder, "run", "--target=megengine", "-k", "megengine/ImpureOprRNG")
    assert {(row["route"], row["verdict"]) for row in loop.rows} == {("native", "pass")}
    check_coverage(folder, "megengine")


@pytest.mark.matrix
def test_onnxruntime_training_in_the_printed_environment(tmp_path):
    folder = built(tmp_path, "onnxruntime-training")
    run = "run", "--target=onnxruntime-training", "-k", "mnn/binary_grad/Multiply"
    gradients = [row for row in conformance(folder, *run).rows if row["kind"] == "gradient"]
    assert [(row["route"], row["verdict"]) for row in gradients] == [("native", "pass")] * 2
