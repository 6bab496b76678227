"""`conformance export` and `judge`, and `onnx.backend` modules as targets."""

import json
import shutil
import subprocess
import sys

import onnx
import pytest
from harness import ROOT, conformance, write
from onnx import numpy_helper

CASES = '''
format = 1

[[case]]
id = "mine/gradient"
program = """
y = exp(x) * k
dx = grad(y, x)
"""
inputs.x = { shape = [2, 3], ramp = [-1, 0.5] }
inputs.k = { values = 3, constant = true }

[[case]]
id = "mine/loop"
program = """
for _ in range(3):
    x = x + uniform(shape=[40])
"""
inputs.x = { shape = [40], fill = 1 }

[[case]]
id = "mine/no-kernel"
program = "y = exp(x)"
inputs.x = { dtype = "bfloat16", values = [0.5] }

[[case]]
id = "mine/not-in-onnx"
program = "y = lgamma(x)"
inputs.x = { values = [0.5] }
'''
RUNNER = ROOT / "docs/onnx_runner.py"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    write(folder / "mine.cases.toml", CASES)
    done = conformance(folder, "export", "mine.cases.toml", "--out=folders")
    assert (done.status, "3 of 4 cases written" in done.out, "no lgamma" in done.out) == (
        0,
        True,
        True,
    )
    # The reference's own output_0.pb must never count as a runtime's result.
    done = conformance(folder, "judge", "folders")
    assert (done.status, "no runtime has left" in done.err) == (2, True)
    assert "import conformance" not in RUNNER.read_text()
    subprocess.run([sys.executable, RUNNER, folder / "folders"], check=True)
    return folder


@pytest.fixture
def folder(ran, tmp_path):
    shutil.copytree(ran, tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_the_round_trip_gives_the_rows_of_a_run(folder):
    done = conformance(folder, "judge", "folders", "--target=theirs")
    assert done.status == 0
    assert [(r["case"], r["output"], r["route"], r["verdict"]) for r in done.rows] == [
        ("mine/gradient", "y", "native", "pass"),
        ("mine/gradient", "dx", "derived", "pass"),
        ("mine/loop", "x", "native", "pass"),
        ("mine/no-kernel", "y", "native", "unsupported"),
    ]
    assert {row["target"] for row in done.rows} == {"theirs"}


def test_the_folders_are_valid_onnx_tests(ran):
    for case in json.loads((ran / "folders/cases.json").read_text())["cases"]:
        onnx.checker.check_model(ran / "folders" / case["folder"] / "model.onnx", full_check=True)
    data = ran / "folders/test_mine-gradient/test_data_set_0"
    expected, got = (
        numpy_helper.to_array(onnx.load_tensor(data / f"{k}_1.pb")) for k in ("output", "result")
    )
    assert got == pytest.approx(expected, rel=1e-6)


def test_wrong_missing_and_crashed_results_fail(folder):
    data = folder / "folders/test_mine-gradient/test_data_set_0"
    y = numpy_helper.to_array(onnx.load_tensor(data / "result_0.pb"))
    onnx.save_tensor(numpy_helper.from_array(y[::-1]), data / "result_0.pb")
    (data / "result_1.pb").unlink()
    write(folder / "folders/test_mine-loop/test_data_set_0/crash.txt", "SIGSEGV")
    done = conformance(folder, "judge", "folders")
    assert done.status == 1
    assert [row["verdict"] for row in done.rows] == ["wrong", "error", "crash", "unsupported"]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("test_mine-gradient/test_data_set_0/input_0.pb", "is not what this release exports"),
        ("test_mine-gradient/case.bin", "is damaged"),
        ("cases.json", "is not JSON"),
    ],
)
def test_changed_folders_are_refused(folder, file, cause):
    (folder / "folders" / file).write_bytes(b"changed")
    done = conformance(folder, "judge", "folders")
    assert (done.status, cause in done.err) == (2, True), done.err


def test_export_leaves_a_used_folder_alone(folder):
    done = conformance(folder, "export", "mine.cases.toml", "--out=folders")
    assert (done.status, "is not empty" in done.err) == (2, True)
    assert (folder / "folders/test_mine-loop/test_data_set_0/result_0.pb").exists()


def test_a_backend_module_is_a_target_in_two_lines(folder):
    write(folder / "conformance.toml", '[targets.theirs]\nbackend = "onnxruntime.backend"\n')
    done = conformance(folder, "run", "mine.cases.toml", "--target=theirs")
    assert done.status == 0, done.err
    verdicts = [row["verdict"] for row in done.rows]
    assert verdicts == ["pass", "pass", "pass", "unsupported", "unsupported"]

    write(folder / "conformance.toml", '[targets.theirs]\nbackend = "json"\n')
    done = conformance(folder, "run", "mine.cases.toml", "--target=theirs")
    assert (done.status, "has no `prepare`" in done.err) == (2, True)
