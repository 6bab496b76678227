"""Time and memory through each interface, at the usual size and at ten times that."""

import random
import sys
from pathlib import Path

from timing import ON_ORT, OURS, PYTEST, on_the_bench, timed

CASE = """
[[case]]
id = "{number}"
program = "y = {op}(x * w); dx = grad(y, x)"
inputs.x = {{ shape = [{rows}, {columns}], ramp = [-1, {step}] }}
inputs.w = {{ shape = [{columns}], fill = 0.75 }}
"""

LIBRARY = """
import numpy as np
from conformance import assert_conforms

x = np.random.default_rng(0).standard_normal(({rows}, 1000), np.float32)
e = np.exp(x - x.max(-1, keepdims=True))
assert_conforms("y = softmax(x)", {{"x": x}}, {{"y": e / e.sum(-1, keepdims=True)}})
"""


def write_cases(folder, shapes):
    """A thousand to a file, with neighbours that seldom share a program."""
    Path(folder).mkdir()
    draw = random.Random(0)
    cases = [
        CASE.format(
            number=number,
            op=draw.choice(["exp", "softmax", "square", "sum", "abs", "negative"]),
            rows=rows,
            columns=columns,
            step=2 / (rows * columns),
        )
        for number, (rows, columns) in enumerate(shapes)
    ]
    for start in range(0, len(cases), 1000):
        text = "format = 1\n" + "".join(cases[start : start + 1000])
        Path(folder, f"{start}.cases.toml").write_text(text)
    return folder


def commands(times):
    draw = random.Random(times)
    shapes = [(draw.randint(1, 8), draw.randint(1, 8)) for _ in range(10_000 * times)]
    many, out = write_cases(f"many{times}", shapes), f"out{times}"
    yield "`run`, 10,000 cases", [*ON_ORT, many, "--out", out]
    yield "`report` of that run", [*OURS, "report", out, "--out", f"again{times}"]
    yield "`diff` of it with itself", [*OURS, "diff", out, f"again{times}"]
    few = write_cases(f"few{times}", shapes[: 1000 * times])
    yield "pytest, 1,000 cases", [*PYTEST, few, "--conformance-target", "onnxruntime"]
    search = [*OURS, "search", "--target", "onnxruntime", "--cases", str(2000 * times)]
    yield "`search`, 2,000 cases", search
    large = write_cases(f"large{times}", [(1000 * times, 1000)])
    yield "`run`, a tensor of a million elements", [*ON_ORT, large]
    library = [sys.executable, "-c", LIBRARY.format(rows=1000 * times)]
    yield "`assert_conforms`, a million elements", library


def main():
    print("| Work | As given | Ten times as much |\n|---|---|---|")
    with on_the_bench():
        for (work, usual), (_, tenfold) in zip(commands(1), commands(10), strict=True):
            results = (timed(command, watch_memory=True) for command in (usual, tenfold))
            cells = " | ".join(f"{x.seconds:.1f} s, {x.gib * 1024:,.0f} MiB" for x in results)
            print(f"| {work} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
