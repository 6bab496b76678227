"""The suite `graphs`."""

from harness import ROOT, conformance

from conformance.suites.case import operators_of
from conformance.suites.graphs import PLAIN, cases
from conformance.suites.graphs_patterns import PATTERNS

RIGHT = f"{ROOT / 'tests' / 'rounded.py'}:RoundsEachStep"


def test_every_case_builds_and_is_listed_under_its_operators():
    listed = list(cases())
    assert len({case.id for case in listed}) == len(listed) < 1500
    for case in listed:
        assert set(operators_of(case.build().program).split("+")) == set(case.op.split("+"))


def test_each_near_miss_changes_the_pattern():
    for name, pattern in PATTERNS.items():
        forms = [(pattern.text(v, ""), pattern.shapes_in(v)) for v in (PLAIN, *pattern.misses)]
        assert len(set(map(repr, forms))) == len(forms), name


def test_weights_are_tried_as_constants_and_as_variables():
    built = {case.id: case.build().constants for case in cases(["conv"], ["float16"])}
    assert built["graphs/conv-add/float16/plain/constant"] == {"w", "b", "c"}
    assert built["graphs/conv-add/float16/plain/variable"] == set()


def test_a_right_adapter_passes_and_nearly_all_is_decided(tmp_path):
    done = conformance(tmp_path, "run", "--suite", "graphs", "--target", RIGHT, "--jobs", 1)
    assert done.status == 0, done.out
    assert sum(row["verdict"] == "undecided" for row in done.rows) < len(done.rows) / 100


def test_a_graph_that_fails_only_when_optimised_says_so(tmp_path):
    # ONNX Runtime rewrites (1 / x) * y as y / x, also in integers.
    targets = ["--target", "onnxruntime", "--target", "onnxruntime-noopt"]
    name = "graphs/integer-rescale/int32/plain/variable"
    done = conformance(tmp_path, "run", "--suite", "graphs", "-k", name, *targets)
    rows = {row["target"]: row for row in done.rows}
    assert rows["onnxruntime-noopt"]["verdict"] == "pass"
    assert (rows["onnxruntime"]["verdict"], rows["onnxruntime"]["cause"]) == ("wrong", "optimiser")
    assert rows["onnxruntime"]["detail"].startswith("Only when optimised")
