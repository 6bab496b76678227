"""Timing whole processes, and watching their memory. Linux only."""

import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import conformance.adapters
import conformance.reports

OURS = [str(Path(sys.executable).with_name("conformance"))]
ON_ORT = [*OURS, "run", "--target", "onnxruntime"]
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider"]


class Timed(NamedTuple):
    seconds: float
    out: str
    gib: float


@contextmanager
def on_the_bench():
    """In an empty folder, with our bytecode compiled as an installed package's is."""
    for package in (conformance, conformance.adapters, conformance.reports):
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        yield


def timed(command, *, watch_memory=False, **environment):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started, most = time.perf_counter(), 0.0
        process = subprocess.Popen(
            command, stdout=out, stderr=err, env={**os.environ, **environment}
        )
        while watch_memory and process.poll() is None:
            most = max(most, _gib_of(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        status = process.wait()
        seconds = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if status not in (0, 1):  # 1 only says that something is wrong with the framework
            sys.exit(f"{command} exited with {status}: {err.read()[-500:]}")
        return Timed(seconds, out.read(), most)


def _gib_of(pid):
    """A process and its descendants, with shared pages counted once."""
    try:
        own = re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0.0
    return (int(own[1]) / 2**20 if own else 0.0) + sum(map(_gib_of, children))
