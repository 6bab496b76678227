"""`conformance repro`. Each script is run where this package cannot be imported."""

import subprocess
import sys

import pytest
from harness import ROOT, conformance, write

from conformance.runner.targets import resolve
from conformance.search.repro import reproduce
from conformance.suites.casefile import read_cases
from conformance.suites.selection import find

PLANTED = ROOT / "tests" / "planted.py"
WITHOUT_US = (
    "import runpy, sys; sys.modules.update(conformance=None, onnx=None, planted=None); "
    "runpy.run_path(sys.argv[1], run_name='__main__')"
)
CASES = '''
    format = 1

    [[case]]
    id = "layers"
    program = """
    _a = max_pool(conv(x, w, padding="same"), window=2)
    y = sum(tanh(_a) * 2, axis=[0, 1])
    dx = grad(y, x)
    """
    inputs.x = { shape = [1, 2, 4, 4], ramp = [-1, 0.0625] }
    inputs.w = { shape = [2, 2, 1, 1], ramp = [0.5, 0.25], constant = true }

    [[case]]
    id = "loop"
    program = """
    for _ in range(3):
        x = tanh(x) * w
        steps = record(x)
    """
    inputs.x = { values = [0.5, -1] }
    inputs.w = { values = [1.5, 0.25] }

    [[case]]
    id = "ours"
    program = "grad = sum(np, axis=-2, keepdims=True)  # ``` \\\\"
    inputs.np = { shape = [30, 20], ramp = [0.1, 0.7] }
    '''


def run_alone(folder, script):
    path = write(folder / "script.py", script)
    command = [sys.executable, "-c", WITHOUT_US, str(path)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def repro(folder, name, adapter, *more):
    file = write(folder / "own.cases.toml", CASES)
    target = f"{PLANTED}:{adapter}"
    return conformance(folder, "repro", name, "--file", file, "--target", target, *more)


def test_a_script_fails_while_the_fault_is_there_and_no_longer(tmp_path):
    script = repro(tmp_path, "ours", "OneCombination").out
    assert "tanh" not in script  # only the entries that it needs
    faulty = run_alone(tmp_path, script)
    assert (faulty.returncode, faulty.stderr) == (1, "")
    assert "20 of 20 checked elements differ" in faulty.stdout
    assert run_alone(tmp_path, script.replace("1.01", "1.0")).returncode == 0


def test_shrunk_markdown_holds_a_script_that_runs(tmp_path):
    text = repro(tmp_path, "ours", "OneCombination", "--markdown", "--shrink").out
    assert text.startswith("# `sum` in float32: the value is wrong")
    done = run_alone(tmp_path, text.partition("```python\n")[2].partition("\n```")[0])
    assert "1 of 1 checked elements differ" in done.stdout


def test_an_unrolled_loop_that_is_right_says_so(tmp_path):
    done = repro(tmp_path, "loop", "Sound")
    assert "has no discrepancy" in done.err
    assert "steps: 0 of 6 checked elements" in run_alone(tmp_path, done.out).stdout


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("lop", [], "the nearest is 'loop'"),
        ("layers", [], "does not support this case"),
        ("loop", ["--output", "step"], "the nearest is 'steps'"),
        ("loop", ["--shrink"], "cannot be shrunk"),
    ],
)
def test_bad_requests_exit_2(tmp_path, name, more, message):
    done = repro(tmp_path, name, "Sound", *more)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


SLOW = ["litert", "tensorflow", "tensorflow-xla", "jax", "openvino", "torch"]


@pytest.mark.parametrize(
    "target",
    [
        *["onnxruntime", "mnn"],
        *(pytest.param(name, marks=pytest.mark.matrix) for name in SLOW),
    ],
)
def test_scripts_agree_with_the_verdicts_on_real_frameworks(tmp_path, target):
    layers, loop, _ = read_cases(write(tmp_path / "own.cases.toml", CASES))
    for case in (layers, loop, find("operators/sigmoid/float32/n67/large")):
        made = reproduce(case, resolve([target])[0][0])
        done = run_alone(tmp_path, made.script)
        assert "Traceback" not in done.stderr
        # A note says that there is no fault, or none that a script can show.
        assert done.returncode == (not made.notes), done.stdout
        assert any(row.is_discrepancy for row in made.rows) != ("no discrepancy" in str(made.notes))
        assert "numpy" in done.stdout
        assert "expected" in done.stdout


@pytest.mark.matrix
@pytest.mark.parametrize(
    "target", ["onnxruntime", "litert", "mnn", "openvino", "torch", "jax", "tensorflow"]
)
def test_each_finding_is_shown_by_its_script(tmp_path, target):
    for case in read_cases(ROOT / "cases" / "findings" / f"{target}.cases.toml"):
        made = reproduce(case, resolve([target])[0][0])
        # Some kernels are chosen by the CPU, and a newer release may have a fix.
        if any(row.is_discrepancy for row in made.rows):
            assert "The expected values are the case's own" in made.script, case.id
            assert run_alone(tmp_path, made.script).returncode != 0, case.id
        else:
            assert run_alone(tmp_path, made.script).returncode == 0, case.id
