"""A faulty adapter costs one case, and an interrupted run loses nothing."""

import os
import signal
import subprocess

import faulty
import pytest
from harness import COMMAND, conformance, read_csv, write


def hanging_run(folder, arguments):
    process = subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=folder,
        start_new_session=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    faulty.wait_for(lambda: (folder / "hanging").exists() and (folder / "hanging").read_text())
    return process


def journal_has(folder, count):
    journal = folder / "conformance-report/.unfinished-run.jsonl"
    return journal.exists() and journal.read_text().count("\n") > count


def assert_none_left(folder):
    pids = [line.split()[0] for line in (folder / "calls").read_text().splitlines()]
    pids += (folder / "hanging").read_text().split()
    faulty.wait_for(lambda: not any(map(faulty.is_running, pids)), 10)


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_fault_costs_only_its_case(tmp_path, jobs):
    ways = [way for fault in faulty.WAYS[1:] for way in (fault, "fine")]
    run = conformance(tmp_path, *faulty.cases(tmp_path, ways), "--timeout", 5, "--jobs", jobs)
    found = {(row["case"].split("/")[1], row["verdict"]): row["detail"] for row in run.rows}
    assert run.status == 1
    assert [row["case"].split("/")[1] for row in run.rows] == ways
    assert found.keys() == {
        ("fine", "pass"),
        ("print", "pass"),
        ("segfault", "crash"),
        ("exit", "crash"),
        ("hang", "timeout"),
        ("raise", "error"),
        ("text", "error"),
        ("none", "error"),
        ("shape", "wrong"),
        ("decline", "unsupported"),
    }
    assert "SIGSEGV" in found["segfault", "crash"]
    assert "status 3" in found["exit", "crash"]
    assert "ValueError: no good (faulty.py, line" in found["raise", "error"]
    assert_none_left(tmp_path)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_writes_the_finished_results(tmp_path, jobs):
    process = hanging_run(
        tmp_path, [*faulty.cases(tmp_path, ["fine", "fine", "hang"]), "--jobs", jobs]
    )
    faulty.wait_for(lambda: journal_has(tmp_path, 2))
    os.killpg(process.pid, signal.SIGINT)
    assert "Interrupted" in process.communicate()[0]
    assert process.returncode == 130
    rows = read_csv(tmp_path / "conformance-report/results.csv")
    assert [(row["case"], row["verdict"]) for row in rows] == [
        ("0/fine", "pass"),
        ("1/fine", "pass"),
    ]
    assert_none_left(tmp_path)


def test_resume_goes_on_after_a_kill_and_redoes_only_what_changed(tmp_path):
    process = hanging_run(
        tmp_path, faulty.cases(tmp_path, ["fine", "shape", "fine", "hang", "fine"])
    )
    faulty.wait_for(lambda: journal_has(tmp_path, 3))
    process.kill()
    process.communicate()
    assert_none_left(tmp_path)
    (tmp_path / "calls").unlink()
    arguments = faulty.cases(tmp_path, ["fine", "shape", "fine", "fine", "fine"])
    file = tmp_path / "faulty.cases.toml"
    file.write_text(file.read_text().replace("[0, 2]", "[0, 22]"))
    assert "other targets" in conformance(tmp_path, *arguments, "--resume", "--timeout", 7).err
    resumed = conformance(tmp_path, *arguments, "--resume")
    called = [line.split()[1] for line in (tmp_path / "calls").read_text().splitlines()]
    assert called == ["22.0", "3.0", "4.0"]
    assert resumed.rows == conformance(tmp_path, *arguments).rows
    assert (resumed.status, len(resumed.rows)) == (1, 5)
    assert not list(resumed.report.glob(".*"))


def test_a_target_that_cannot_start_is_exit_2(tmp_path):
    write(tmp_path / "broken.py", "import no_such_framework")
    run = conformance(tmp_path, "run", "-k", "cldnn", "--target", "broken.py:Mine")
    assert run.status == 2
    assert "cannot start: ModuleNotFoundError: No module named 'no_such_framework'" in run.err


def test_nothing_judged_is_exit_2_with_the_reason(tmp_path):
    run = conformance(tmp_path, *faulty.cases(tmp_path, ["decline"]))
    assert (run.status, "not today" in run.err) == (2, True)


def test_workers_have_telemetry_off_before_the_adapter_loads(tmp_path):
    adapter = """
        import os, numpy, conformance
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        class Mine(conformance.Adapter):
            name, ops = "mine", {"exp": numpy.exp}
    """
    write(tmp_path / "mine.py", adapter)
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    run = conformance(
        tmp_path, "run", "-k", "/exp/float32/n7/", "--target", "mine.py:Mine", env=environment
    )
    assert run.status == 0, run.err
