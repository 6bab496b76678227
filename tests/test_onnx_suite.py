"""The importer, held against ONNX's own tests and against ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import conformance

from conformance.judge.elements import Tolerance
from conformance.judge.verdicts import Judge
from conformance.suites import onnx as suite
from conformance.suites.casefile import read_cases
from conformance.suites.onnx_nodes.graphs import Reader
from conformance.suites.onnx_nodes.rules import NotImported
from conformance.suites.onnx_nodes.translate import translate
from conformance.suites.writer import case_file

OVERHANG = "onnx/averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
PRINTED_TO_FOUR_DIGITS = "onnx/averagepool_2d_ceil_last_window_starts_on_pad"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield {case.id: case for case in suite.cases((), ())}


def verdicts(contents, results):
    found = Judge(contents.inputs).verdicts(
        contents.program, results, dict.fromkeys(results, Tolerance())
    )
    return {finding.verdict for finding in found.values()}


def test_onnxs_expected_outputs_lie_inside_our_bounds_with_no_tolerance_added(cases):
    others = set()
    for name, case in cases.items():
        contents = case.build()
        results = {output: x.values for output, x in contents.expect.items()}
        if not verdicts(contents, results) <= {"pass", "convention"}:
            others.add(name)
    assert len(cases) >= 1000
    assert others <= {PRINTED_TO_FOUR_DIGITS, "onnx/mvn_zero_variance"}


def test_a_run_names_conventions_and_what_is_unsupported(cases, tmp_path):
    done = conformance(
        tmp_path,
        "run",
        "--suite=onnx",
        "--op=avg_pool",
        "--op=log1p",
        "--jobs=1",
        "--target=reference",
        "--target=onnxruntime",
    )
    rows = {(row["case"], row["target"]): row for row in done.rows}
    assert {rows[key]["verdict"] for key in rows if key[1] == "reference"} == {"pass", "convention"}
    assert rows[OVERHANG, "reference"]["cause"] == "avg_pool-overhang-counted"
    assert rows["onnx/averagepool_2d_pads", "onnxruntime"]["verdict"] == "pass"
    # Composed from our formula it would pass, so this shows that the original model is what runs.
    assert rows["onnx/log1p_bfloat16", "onnxruntime"]["verdict"] == "unsupported"
    assert rows["onnx/log1p_bfloat16", "onnxruntime"]["route"] == "native"


def test_an_imported_case_survives_being_saved(cases, tmp_path):
    contents = cases["onnx/attention_4d_with_qk_matmul_softmax"].build()
    (tmp_path / "a.cases.toml").write_text(case_file([("a", contents, "")]))
    again = read_cases(tmp_path / "a.cases.toml")[0].build()
    assert verdicts(again, {name: x.values for name, x in contents.expect.items()}) == {"pass"}


def test_the_cache_is_used_only_while_it_is_whole_and_current(cases, tmp_path, monkeypatch):
    path, home = suite._cache_file(), tmp_path / "conformance"
    stored = path.read_bytes()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(suite, "_imported", lambda: b"[]\n")

    def is_used(content):
        suite._cache_file().parent.mkdir(exist_ok=True)
        suite._cache_file().write_bytes(content)
        return bool(list(suite.cases((), ())))

    assert is_used(stored)
    assert not is_used(stored[:-1])
    assert not is_used(stored[:-1] + bytes([stored[-1] ^ 1]))
    home.mkdir()
    monkeypatch.setattr(suite.conformance, "__file__", str(write_module(home, "a = 1")))
    keys = [suite._key(tmp_path)]
    write_module(home, "a = 2")
    keys.append(suite._key(tmp_path))
    (tmp_path / "version.py").write_text("version = '99'")
    keys.append(suite._key(tmp_path))
    assert len(set(keys)) == 3
    assert not is_used(stored)


def write_module(folder, text):
    (folder / "__init__.py").write_text(text)
    return folder / "__init__.py"


def imported(opset, nodes, x, functions=""):
    head = f'<ir_version: 9, opset_import: ["": {opset}, "mine": 1]>'
    model = onnx.parser.parse_model(f"{head} g (float[] x) => (y) {{ {nodes} }} {functions}")
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("x", 1, x.shape))
    return model, translate(Reader.of(model), model.graph.node, {"x": x}, ["y"]).contents


TWICE = """
<domain: "mine", opset_import: ["": 18]>
Twice <a> (v) => (w) { u = LeakyRelu <alpha: float = @a> (v) w = Add (u, u) }
"""
BACK_FROM_BEFORE_THE_START = """
far = Constant <value_ints = [-99]> ()
last = Constant <value_ints = [-1]> ()
y = Slice (x, far, far, last, last)
"""


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (11, "y = Softmax (x)"),
        (11, "y = ReduceSum <axes = [1, -1], keepdims = 0> (x)"),
        (11, "y = Unsqueeze <axes = [-1, 0]> (x)"),
        (11, "a, y = Split <axis = 1, split = [1, 2]> (x)"),
        (9, "y = Slice <starts = [-2], ends = [99], axes = [2]> (x)"),
        (9, "y = Clip <min = -0.5> (x)"),
        (9, "y = Pad <pads = [0, 0, -1, 2, 0, 0, 1, -2], value = 7.0> (x)"),
        (18, BACK_FROM_BEFORE_THE_START),
        (18, 'y = MaxPool <kernel_shape = [2, 2], strides = [2, 2], auto_pad = "SAME_LOWER"> (x)'),
        (18, "m, y = MaxPool <kernel_shape = [2, 3], pads = [1, 1, 0, 1], storage_order = 1> (x)"),
        (18, "y = mine.Twice <a = 0.3> (x)"),
    ],
)
def test_forms_that_onnxs_tests_lack_agree_with_onnx_runtime(opset, nodes, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    x = np.random.default_rng(0).standard_normal((2, 3, 5, 7), np.float32)
    model, contents = imported(opset, nodes, x, TWICE * ("Twice" in nodes))
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert verdicts(contents, {"y": y}) == {"pass"}


@pytest.mark.parametrize(
    ("opset", "nodes", "why"),
    [
        (6, "y = Add <broadcast = 1, axis = 0> (x, x)", "no operator for this Add"),
        (18, "y = Det (x)", "no operator for Det"),
        (21, "y = Cast <to = 22> (x)", "no dtype for int4"),
    ],
)
def test_what_is_not_understood_is_refused_and_never_guessed(opset, nodes, why):
    with pytest.raises(NotImported, match=why):
        imported(opset, nodes, np.ones((2, 2), np.float32))


def test_any_names_become_distinct_names_of_the_language():
    names = ["nan", "for", "_x", "1", "a/b", "a.b", "", "y = exp(x)\n"]
    values = {name or "é": np.full(2, n, np.float32) for n, name in enumerate(names)}
    node = onnx.helper.make_node("Sum", list(values), ["a:b"])
    found = translate(Reader({"": 18}, {}), [node], values, ["a:b"])
    assert list(found.inputs.values()) == list(values)
    assert verdicts(
        found.contents, {name: np.full(2, 28, np.float32) for name in found.outputs}
    ) == {"pass"}
