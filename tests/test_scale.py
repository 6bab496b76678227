"""Shards and a Dask cluster give the rows that one local run gives."""

import socket
import subprocess
import sys
from pathlib import Path

import faulty
import pytest
from harness import COMMAND, conformance, read_csv

from conformance.suites.operators import cases
from conformance.suites.shards import positions_of

SELECTION = ["run", "--op=sigmoid", "--op=max", "--suite=operators", "--target=onnxruntime"]


def test_shards_are_even_and_a_new_case_moves_few():
    before = list(cases(dtypes=["float32"]))
    shards = [{before[n].id for n in positions_of(before, i, 7)} for i in range(1, 8)]
    assert sorted(name for shard in shards for name in shard) == sorted(case.id for case in before)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    after = [before[0]._replace(id="new"), *before]
    assert len(shards[3] - {after[n].id for n in positions_of(after, 4, 7)}) <= 1


def test_merged_shards_are_one_run_and_a_missing_one_is_named(tmp_path):
    whole = conformance(tmp_path, *SELECTION).rows
    for number in (1, 2, 3):
        conformance(tmp_path, *SELECTION, "--shard", f"{number}/3", "--out", f"part{number}")
    assert conformance(tmp_path, "report", "part3", "part1", "part2").rows == whole
    lacking = conformance(tmp_path, "report", "part1", "part3")
    assert (lacking.status, "2/3" in lacking.err) == (2, True)


@pytest.fixture
def cluster(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    dask, address = str(Path(sys.executable).with_name("dask")), f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [dask, "worker", address, "--nthreads", "1", "--no-nanny", *local]
    commands = [[dask, "scheduler", "--port", str(port), *local], worker, worker]
    logs = [tmp_path / f"dask{n}.log" for n in range(3)]
    processes = []
    try:
        for command, log in zip(commands, logs, strict=True):
            with log.open("w") as file:
                processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=file))
        faulty.wait_for(lambda: all("Registered to" in log.read_text() for log in logs[1:]))
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_rows_even_if_a_worker_is_killed(tmp_path, cluster):
    address, workers = cluster
    local = conformance(tmp_path, *SELECTION).rows
    assert conformance(tmp_path, *SELECTION, "--scheduler", address).rows == local
    search = ["search", "--target=onnxruntime", "--op=add", "--dtype=float32", "--cases=40"]
    assert (
        conformance(tmp_path, *search, "--scheduler", address).rows
        == conformance(tmp_path, *search).rows
    )

    # The case that hangs holds one worker in the middle of a batch until it is killed.
    arguments = [*faulty.cases(tmp_path, ["fine"] * 20 + ["hang"] + ["fine"] * 40), "--timeout=8"]
    run = subprocess.Popen([*COMMAND, *arguments, "--scheduler", address], cwd=tmp_path)
    hanging = tmp_path / "hanging"
    faulty.wait_for(lambda: hanging.exists() and hanging.read_text())
    parent = subprocess.check_output(["ps", "-o", "ppid=", "-p", hanging.read_text().split()[0]])
    next(worker for worker in workers if worker.pid == int(parent)).kill()
    assert run.wait() == 1
    rows = read_csv(tmp_path / "conformance-report/results.csv")
    assert [row["verdict"] for row in rows] == ["pass"] * 20 + ["timeout"] + ["pass"] * 40
    assert [int(row["case"].split("/")[0]) for row in rows] == list(range(61))
