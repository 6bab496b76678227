"""How the bound, and two fixed tolerances, tell the zoo's wrong kernels from its right ones.

All three see the same results on the same inputs. The fixed tolerances are given the true value,
rounded to the dtype, to compare with.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import zoo

from conformance import Unsupported
from conformance.dtypes import FORMATS, narrow, widen
from conformance.judge.trial import Truth
from conformance.transforms.lower import observed
from conformance.transforms.observe import HIDDEN

# (rtol, atol) by dtype: those of onnx.backend.test, and of torch.testing.assert_close.
TOLERANCES = {
    "ONNX's default": dict.fromkeys(FORMATS, (1e-3, 1e-7)),
    "torch's default": {
        "float64": (1e-7, 1e-7),
        "float32": (1.3e-6, 1e-5),
        "float16": (1e-3, 1e-5),
        "bfloat16": (1.6e-2, 1e-5),
    },
}


def results_beside_truth(kernel, decided):
    """Each output that the judge decided, so that undefined results count against nobody."""
    adapter = zoo.Shelf([kernel])
    for case in zoo.cases_for(kernel):
        contents = case.build()
        for name in (name for name in contents.program.outputs if (case.id, name) in decided):
            program = observed(contents.program.only([name]))
            try:
                results = adapter.run(program, contents.inputs)
            except Unsupported:
                continue
            draws = {key: x for key, x in results.items() if key.startswith(HIDDEN)}
            ball = Truth(program, {**contents.inputs, **draws}).under().outputs[name]
            dtype = program.outputs[name].dtype
            got = np.zeros(ball.mid.shape) if results[name] is None else widen(results[name])
            yield dtype, got[~ball.unknown], widen(narrow(ball.mid, dtype))[~ball.unknown]


def main():
    flagged = {name: set() for name in ("the bound", *TOLERANCES)}
    for kernel, rows in zoo.rows_by_kernel().items():
        if any(row.is_discrepancy for row in rows):
            flagged["the bound"].add(kernel)
        decided = {
            (row.case, row.output)
            for row in rows
            if row.verdict not in ("unsupported", "undecided")
        }
        with np.errstate(all="ignore"):
            for dtype, got, true in results_beside_truth(kernel, decided):
                for name, by_dtype in TOLERANCES.items():
                    if dtype in by_dtype:
                        close = np.allclose(got, true, *by_dtype[dtype], equal_nan=True)
                    else:
                        close = np.array_equal(got, true)
                    if not close:
                        flagged[name].add(kernel)
    wrong, right = len(zoo.WRONG), len(zoo.RIGHT)
    print(f"| Judge | Wrong kernels caught, of {wrong} | Right kernels flagged, of {right} |")
    print("|---|---|---|")
    for name, kernels in flagged.items():
        print(f"| {name} | {len(kernels & {*zoo.WRONG})} | {len(kernels & {*zoo.RIGHT})} |")


if __name__ == "__main__":
    main()
