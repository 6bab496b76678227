"""The generated suite, and the default targets on all of it."""

import hashlib
from collections import Counter

import pytest
from harness import conformance

from conformance.adapter.registry import available
from conformance.dtypes import FLOATS
from conformance.ops import PUBLIC
from conformance.ops.operator import flat
from conformance.runner.outcomes import kinds_of
from conformance.suites.operators import cases

CASES = list(cases())
OWN_ENVIRONMENT = ("megengine", "onnxruntime-training")


def test_it_is_large_and_has_every_operator_in_every_dtype():
    assert len({case.id for case in CASES}) == len(CASES) >= 10_000
    assert len(PUBLIC) >= 170
    assert {(case.op, case.dtype) for case in CASES} == {
        (op.name, dtype) for op in PUBLIC.values() for dtype in op.dtypes
    }


@pytest.mark.parametrize("name", PUBLIC)
def test_each_differentiable_operator_is_checked_to_second_order(name):
    op = PUBLIC[name]
    program = next(cases([name])).build().program
    floats = op.dtypes[0] in FLOATS and program.inputs and program.outputs["y"].dtype in FLOATS
    order = 0 if not floats else 1 if op.derivative is flat else op.checked_order
    assert len(set(kinds_of(program).values())) == order + 1


def test_the_numbers_are_the_same_on_every_machine():
    digest = hashlib.sha256()
    for case in cases(["pow", "softmax"]):
        digest.update(
            b"".join([case.id.encode(), *(x.tobytes() for x in case.build().inputs.values())])
        )
    assert digest.hexdigest()[:16] == "94dd1502182c8818"


def test_a_selection_builds_only_what_it_selects():
    assert {(case.op, case.dtype) for case in cases(["exp"], ["float16"])} == {("exp", "float16")}


def test_onnx_runtime_decides_nearly_all_ordinary_outputs(tmp_path):
    run = conformance(
        tmp_path, "run", "--suite=operators", "-k", "/ordinary", "--target=onnxruntime"
    )
    verdicts = Counter(row["verdict"] for row in run.rows)
    supported = verdicts.total() - verdicts["unsupported"]
    assert verdicts["undecided"] < 0.02 * supported
    assert verdicts["pass"] > 0.95 * supported > 5000


@pytest.mark.matrix
@pytest.mark.parametrize("target", [name for name in available() if name not in OWN_ENVIRONMENT])
def test_a_whole_run_finds_nothing_new(tmp_path, target):
    run = conformance(tmp_path, "run", "--target", target)
    assert run.status == 0, run.out
