"""An adapter that misbehaves in the way that its input's first element asks for."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from conformance import Adapter, Unsupported

WAYS = ["fine", "segfault", "hang", "exit", "print", "raise", "decline", "text", "none", "shape"]


def exp(x):
    way = WAYS[int(x[0])]
    with open("calls", "a") as calls:
        print(os.getpid(), x[1], file=calls)
    if way == "segfault":
        ctypes.string_at(0)
    if way == "hang":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path("hanging").write_text(f"{os.getpid()} {child.pid}")
        time.sleep(600)
    if way == "exit":
        sys.exit(3)
    if way == "print":
        os.write(1, os.urandom(300_000))
        print(sys.stdin.read(), file=sys.stderr)
    if way == "raise":
        raise ValueError("no good")
    if way == "decline":
        raise Unsupported("not today")
    return {"text": "rubbish", "none": None, "shape": x[:1]}.get(way, np.exp(x))


class Faulty(Adapter):
    name = "faulty"
    ops = {"exp": exp}


def cases(folder, ways):
    text = "format = 1\n"
    for number, way in enumerate(ways):
        text += f'[[case]]\nid = "{number}/{way}"\nprogram = "y = exp(x)"\n'
        text += f"inputs.x = {{ values = [{WAYS.index(way)}, {number}] }}\n"
    (folder / "faulty.cases.toml").write_text(text)
    return ["run", "faulty.cases.toml", "--target", f"{__file__}:Faulty"]


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
