"""Registering adapters, the pytest plugin, the examples in the docs, and installing."""

import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from xml.etree import ElementTree

import faulty
import numpy as np
import pytest
from harness import ROOT, conformance, read_csv, write

from conformance import Adapter, register
from conformance.errors import BadInput


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


ADAPTER, ASSERTION = examples("docs/adapters.md", "python")


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_documented_adapter_runs_by_the_documented_command(tmp_path):
    assert len(ADAPTER.splitlines()) < 30
    write(tmp_path / "mine.py", ADAPTER)
    run = conformance(tmp_path, *examples("docs/adapters.md", "sh")[0].split()[1:])
    routes = {(row["op"], row["route"]) for row in run.rows if row["verdict"] == "pass"}
    assert run.status == 0, run.out
    assert routes >= {("exp", "native"), ("exp", "derived"), ("softmax", "native")}
    by_module = conformance(tmp_path, "run", "-k", "/square/float32/n7/", "--target", "mine:Mine")
    assert by_module.verdicts(route="composed", target="mine") == {
        ("operators/square/float32/n7/ordinary", "y"): ("pass", "")
    }


def test_the_documented_assertion_and_case_pass(tmp_path):
    exec(ASSERTION)
    write(tmp_path / "example.cases.toml", examples("docs/cases.md", "toml")[0])
    run = conformance(tmp_path, "run", ".", "--target=reference", "--target=onnxruntime")
    assert (run.status, len(run.rows)) == (0, 7)


@pytest.mark.parametrize(
    ("members", "fix"),
    [
        ({"ops": {"exp": np.exp}}, "it needs a name"),
        ({"name": "m"}, "at least one operator"),
        ({"name": "m", "ops": {"epx": np.exp}}, "the nearest is 'exp'"),
        ({"name": "m", "ops": {"tahn": np.tanh}}, "the nearest is 'tanh'"),
        ({"name": "m", "ops": {"exp": np.exp}, "vpj": print}, "is `vjp` meant"),
        ({"name": "m", "ops": {"exp": 3}}, "must be a function"),
        ({"name": "m", "ops": {"softmax": lambda x: x}}, r"called as f\(x, axis=...\)"),
        ({"name": "m", "ops": {"exp": np.exp}, "__qualname__": "f.<locals>.Mine"}, "top level"),
    ],
)
def test_registration_says_what_to_fix(members, fix):
    with pytest.raises(BadInput, match=f"adapter Mine: .*{fix}"):
        register(type("Mine", (Adapter,), members))


def test_pytest_maps_verdicts_and_finds_a_registered_adapter(tmp_path):
    source = Path(faulty.__file__).read_text()
    write(tmp_path / "conftest.py", f"{source}\nimport conformance\nconformance.register(Faulty)\n")
    faulty.cases(tmp_path, ["fine", "decline", "shape", "segfault", "fine", "raise"])
    known = 'format = 1\n[[known]]\ncases = ["5/raise"]\nverdict = "error"\nreason = "Reported."'
    write(tmp_path / "known.toml", known)
    options = ["--conformance-target=faulty", "--conformance-known=known.toml"]
    done = run_pytest(tmp_path, *options, "-n2", "--junitxml=junit.xml")
    assert "2 failed, 2 passed, 1 skipped, 1 xfailed" in done.stdout
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase")) == 6
    assert (
        "1 failed, 1 passed, 1 deselected"
        in run_pytest(tmp_path, *options, "-x", "-k", "not decline").stdout
    )


def test_pytest_runs_the_built_in_cases_on_tensorflow():
    done = run_pytest(
        ROOT,
        "cases/",
        "--conformance-target",
        "tensorflow",
        "-k",
        "cldnn or (log_loss_grad_test13)",
    )
    assert re.search(r"4 passed, \d+ deselected, 1 xfailed", done.stdout), done.stdout


def test_pytest_collects_a_generated_suite_from_any_folder(tmp_path):
    options = "--conformance-suite=operators", "--conformance-target=onnxruntime"
    done = run_pytest(tmp_path, *options, "-k", "operators/negative/float32/n67/ordinary")
    assert re.search(r"1 passed, \d+ deselected", done.stdout), done.stdout
    done = run_pytest(tmp_path, "--conformance-suite=operator")
    assert (done.returncode, "the nearest is 'operators'" in done.stdout) == (2, True)


def test_pytest_reports_a_bad_file_without_a_traceback(tmp_path):
    write(tmp_path / "t.cases.toml", 'format = 1\n[[case]]\nid = "a"\nprogram = "y = epx(1)"')
    done = run_pytest(tmp_path, "--conformance-target=reference")
    assert (done.returncode, "the nearest is 'exp'" in done.stdout) == (2, True)
    assert "casefile.py" not in done.stdout


def test_pytest_without_case_files_imports_nothing_heavy(tmp_path):
    test = """
        import sys
        def test_light():
            ours = {name for name in sys.modules if name.startswith("conformance")}
            assert ours == {"conformance", "conformance.pytest_plugin"}
            assert "numpy" not in sys.modules
    """
    assert (
        run_pytest(
            tmp_path, write(tmp_path / "test_light.py", test), "-p", "no:hypothesispytest"
        ).returncode
        == 0
    )


@pytest.mark.parametrize("arguments", [["--help"], ["list", "targets"]])
def test_help_and_listing_import_nothing_heavy(tmp_path, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "conformance", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert not imported & {"numpy", "pandas", "scipy", "tensorflow", "onnxruntime"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_from_any_folder_once_installed(tmp_path, source):
    def call(*command):
        return subprocess.check_output(list(map(str, command)), cwd=tmp_path, text=True)

    pip, package = [sys.executable, "-m", "pip", "--quiet"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call("git", "clone", "--quiet", ROOT, "clone")
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "clone")
        (package,) = tmp_path.glob("dist/*.whl")
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    call(*pip, "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    # It borrows the dependencies. A path in a .pth file does not bring the editable install along.
    write(site / "borrowed.pth", sysconfig.get_path("purelib"))
    assert str(site) in call(python, "-c", "import conformance.adapters as a; print(a.__file__)")
    assert {path.name for path in site.iterdir() if path.is_dir() and "." not in path.name} == {
        "bin",
        "conformance",
    }

    # Another package adds a target by entry point.
    write(site / "mine.py", ADAPTER)
    (site / "mine-1.dist-info").mkdir()
    write(site / "mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    write(site / "mine-1.dist-info/entry_points.txt", "[conformance.adapters]\nmine = mine:Mine\n")
    targets = ["--target=reference", "--target=onnxruntime", "--target=mine"]
    call(python, "-m", "conformance", "run", "-k", "mnn/binary_grad/Multiply", *targets)
    rows = read_csv(tmp_path / "conformance-report/results.csv")
    assert [row["verdict"] for row in rows] == ["pass"] * 9
