"""Inputs rebuilt from public bug reports, and from reports that were not bugs."""

import numpy as np
import pytest
from harness import ROOT, conformance

from conformance.dtypes import narrow
from conformance.judge.verdicts import Judge
from conformance.suites.casefile import read_cases

FILE = ROOT / "tests/data/reported.cases.toml"
CASES = {case.id.removeprefix("reported/"): case for case in read_cases(FILE)}
nan, inf, LOWEST = np.nan, np.inf, np.finfo(np.float32).min

# What the framework gave, what the judge must conclude, and where the suite `operators` meets
# the same kind of fault on that target without being told.
FAULTS = {
    "tf-35011": ([nan, 2, 0], "wrong", "gradient-not-finite", "tensorflow", "pow"),
    "tf-pr127741": ([1], "wrong", "gradient-at-zero-or-tie", "tensorflow", "logaddexp"),
    "tf-116992": ([5, nan], "wrong", "nan-dropped", "tensorflow-xla", "maximum"),
    "tf-115732": (0, "imprecise", "half-accumulator", "tensorflow", "mean"),
    "tf-pr108592": ([nan] * 16, "wrong", "infinity-mishandled", "tensorflow", "erf"),
    "tf-116943": ([0, -1.1920929e-07], "imprecise", "tail-lost", "tensorflow", "elu"),
    "ort-pr31144": ([[-0.99998, 0.99998], [-0.9999992, 0.9999992]], "wrong", "", None, None),
    "ort-24819": ([[[LOWEST] * 2]], "wrong", "nan-dropped", "onnxruntime", "max_pool"),
    "ort-pr32575": (inf, "wrong", "intermediate-overflow", "onnxruntime", "vector_norm"),
    "ort-22557": ([0, 5.9604645e-08], "imprecise", "tail-lost", "onnxruntime", "sigmoid"),
    "torch-196703": ([nan], "wrong", "gradient-not-finite", "torch", "sinc"),
    "torch-193753": ([nan] * 32, "wrong", "intermediate-overflow", "torch", "fmod"),
    "ov-35838": ([214358880, 1801088512], "imprecise", "integer-through-float", "openvino", "pow"),
}
NOT_FAULTS = {
    "tf-2540": ([nan], "undecided"),
    "tf-77853": (1, "undecided"),
    "ort-18227": (1, "undecided"),
    "tf-126212": ([0], "undecided"),
    "torch-184572": ([0.5], "convention"),
    "jax-38099": ([95], "pass"),
    "ort-28450": (847134.75, "pass"),
}


def finding(name, got):
    contents = CASES[name].build()
    program = contents.program
    result = narrow(np.array(got), program.outputs["y"].dtype)
    return Judge(contents.inputs).verdicts(program, {"y": result})["y"]


def test_every_report_is_used():
    assert CASES.keys() == {*FAULTS, *NOT_FAULTS, "ort-11836"}


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_a_discrepancy_with_its_cause(name):
    got, verdict, cause, *_ = FAULTS[name]
    found = finding(name, got)
    assert (found.verdict, found.cause) == (verdict, cause)
    assert finding(name, CASES[name].build().expect["y"].values).verdict == "pass"


@pytest.mark.parametrize("name", NOT_FAULTS)
def test_what_was_not_a_bug_is_not_a_discrepancy(name):
    got, verdict = NOT_FAULTS[name]
    assert finding(name, got).verdict == verdict


def test_a_rejected_graph_is_an_error_of_the_optimiser(tmp_path):
    run = conformance(tmp_path, "run", FILE, "-k", "ort-11836", "--target", "onnxruntime")
    assert run.verdicts() == {("reported/ort-11836", "y"): ("error", "optimiser")}


@pytest.mark.parametrize("target", sorted({fault[3] for fault in FAULTS.values() if fault[3]}))
def test_the_generated_suite_finds_each_kind_unaided(tmp_path, target):
    own = {name: fault[4] for name, fault in FAULTS.items() if fault[3] == target}
    reported = conformance(
        tmp_path, "run", FILE, *(f"--op={op}" for op in own.values()), "--target", target
    ).rows
    # Whether a fault shows can depend on the CPU's vectors, so ask for those that do.
    shown = {
        (row["op"], row["dtype"], row["cause"])
        for row in reported
        if row["case"].removeprefix("reported/") in own and row["verdict"] in ("wrong", "imprecise")
    }
    if not shown:
        pytest.skip("none of these faults shows on this CPU")
    selection = [
        f"--{flag}={fault[n]}" for fault in shown for n, flag in enumerate(("op", "dtype"))
    ]
    generated = conformance(
        tmp_path, "run", "--suite=operators", *selection, "--target", target
    ).rows
    assert shown <= {(row["op"], row["dtype"], row["cause"]) for row in generated}
