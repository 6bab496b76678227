"""The documented scenarios, on the reference and on the two default frameworks."""

import json
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, conformance

from conformance.judge.trial import Truth
from conformance.suites.selection import Selection, select
from conformance.transforms.lower import observed

pytestmark = pytest.mark.xdist_group("documented")

CASES = {case.id: case for case in select(Selection(suites=["documented"]))}
# Each output recomputed in float64 by other code; "nan" where no derivative exists.
INDEPENDENT = json.loads((ROOT / "tests/data/independent.json").read_text())
SCENARIOS = INDEPENDENT.keys() - {"mnn/loop_grad/Add-additive-target"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return conformance(tmp_path_factory.mktemp("documented"), "run", "--suite", "documented")


def test_every_scenario_is_a_case_with_its_source():
    assert len(SCENARIOS) == 108
    assert {name.removesuffix("@float32") for name in CASES} == INDEPENDENT.keys()
    assert sum(name.endswith("@float32") for name in CASES) == 83
    assert all(case.source for case in CASES.values())


@pytest.mark.parametrize("name", INDEPENDENT)
def test_midpoints_agree_with_independent_values(name):
    contents = CASES[name].build()
    draws = {"~draw0": contents.expect["draws"].values} if "draws" in contents.expect else {}
    tabulated = frozenset(["tabulated-bicubic"] * ("Bicubic" in name))
    balls = Truth(observed(contents.program), {**contents.inputs, **draws}).under(tabulated).outputs
    assert contents.expect.keys() >= INDEPENDENT[name].keys()
    for output, values in INDEPENDENT[name].items():
        true, mid = np.array(values, float), balls[output].mid.ravel()
        exists = ~np.isnan(true)
        # A gradient that is truly zero has the scale of the terms that cancel in it.
        scale = np.abs(true[exists]).max() if np.abs(true[exists]).max() > 1e-10 else 1
        assert np.abs(mid - true)[exists].max() <= 1e-9 * scale, output


def test_the_default_targets_find_nothing_new(run):
    assert run.status == 0, run.out
    assert str(run.report.relative_to(run.report.parent) / "report.html") in run.out


def test_the_reference_reproduces_every_published_number(run):
    verdicts = run.verdicts(target="reference")
    assert {case for case, _ in verdicts} == INDEPENDENT.keys()
    assert {verdict for verdict, _ in verdicts.values()} == {"pass", "convention"}
    assert verdicts["mnn/binary_grad/Maximum", "grad_x"] == ("convention", "maximum-ties-split")
    assert verdicts["nd4j/ImageResizeBicubic_Test1", "output"][1] == "tabulated-bicubic"


@pytest.mark.parametrize("target", ["tensorflow", "onnxruntime"])
def test_each_framework_judges_nearly_all(run, target):
    rows = [row for row in run.rows if row["target"] == target]
    left_out = [row for row in rows if row["verdict"] in ("unsupported", "undecided")]
    whole = {row["case"] for row in rows} - {row["case"] for row in left_out}
    assert len({name.removesuffix("@float32") for name in whole} & SCENARIOS) >= 104
    assert all(row["detail"] for row in left_out)
    assert {"mnn/loop_grad/Gather", "megengine/ImpureOprRNG", "cldnn/basic_bfyx"} <= whole


def test_tensorflow_shows_its_conventions_and_faults(run):
    verdicts = run.verdicts(target="tensorflow", route="native")
    assert verdicts["mnn/binary_grad/Maximum", "grad_x"] == ("convention", "maximum-ties-first")
    loss = "nd4j/log_loss_grad_test1"
    assert verdicts[loss, "grad_predictions"] == ("imprecise", "computed-in-float32")
    assert verdicts[f"{loss}@float32", "grad_predictions"] == ("pass", "")


def test_onnx_runtime_gets_its_gradients_by_the_derived_route(run):
    rows = [row for row in run.rows if row["target"] == "onnxruntime"]
    assert {row["route"] for row in rows if row["kind"] == "gradient"} == {"derived"}


def test_the_reference_imports_no_framework(tmp_path):
    script = """if True:
        import sys
        from conformance.cli.main import main
        assert main(["run", "-k", "mnn/binary", "--target", "reference"]) == 0
        assert not {"tensorflow", "onnxruntime", "onnx", "torch", "jax"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
