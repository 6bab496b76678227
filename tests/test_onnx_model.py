"""`conformance model`, on small models that are built here and run by real runtimes."""

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import conformance, read_csv, write
from onnx import numpy_helper

from conformance.errors import BadInput
from conformance.models.feeding import inputs_for
from conformance.models.loading import load
from conformance.runner.run import about_this_machine

NETWORK = """
net (int64[batch, tokens] ids) => (float[batch, tokens, 64] y, int64[batch, tokens] best) {
    e = Gather (table, ids)
    h = MatMul (e, w)
    biased = Add (h, b)
    act = Relu (biased)
    shape = Shape (e)
    axes = Constant <value_ints = [-1]> ()
    flat = Reshape (act, axes)
    back = Reshape (flat, shape)
    skip = Add (back, e)
    normed = LayerNormalization (skip, b)
    t = Tanh (normed)
    scores = MatMul (t, w)
    y = Softmax (scores)
    best = ArgMax <axis = 2, keepdims = 0> (y)
}
"""

PLANTED = """
from onnx import helper
from conformance.adapters.onnxruntime import OnnxRuntime

def fused(model):
    '''The Relu that follows an Add whose result nobody asks for.'''
    shown = {y.name for y in model.graph.output}
    sums = {n.output[0] for n in model.graph.node if n.op_type == "Add"} - shown
    return [n for n in model.graph.node if n.op_type == "Relu" and n.input[0] in sums]

class BadNode(OnnxRuntime):
    name = "bad-node"
    def load_model(self, model):
        for node in model.graph.node:
            if node.op_type == "Tanh":
                node.op_type = "Softsign"
        return super().load_model(model)

class BadFusion(OnnxRuntime):
    name = "bad-fusion"
    def load_model(self, model):
        for node in fused(model):
            node.op_type = "LeakyRelu"
        return super().load_model(model)

class BadShape(OnnxRuntime):
    name = "bad-shape"
    def run_model(self, loaded, feeds):
        return [y + (y.shape == (3,)) for y in super().run_model(loaded, feeds)]

class Fragile(OnnxRuntime):
    name = "fragile"
    def load_model(self, model):
        if fused(model):
            import os; os.abort()
        return super().load_model(model)
"""


def build(text, weights=(), opsets='"": 20'):
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{opsets}]>{text}")
    random = np.random.default_rng(1)
    for name, shape in dict(weights).items():
        values = random.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


@pytest.fixture
def net(tmp_path):
    onnx.save(build(NETWORK, {"table": (50, 64), "w": (64, 64), "b": (64,)}), tmp_path / "net.onnx")
    write(tmp_path / "planted.py", PLANTED)
    return tmp_path / "net.onnx"


def faults(done, **wanted):
    found = done.verdicts(**wanted).items()
    return {case: verdict for (case, _), (verdict, _) in found if verdict != "pass"}


def test_a_sound_runtime_passes_every_node_in_order_with_external_weights(net):
    onnx.save(onnx.load(net), net, save_as_external_data=True, location="w.bin", size_threshold=0)
    done = conformance(net.parent, "model", net, "--dim", "tokens=7")
    assert done.status == 0, done.out
    assert "13 of 13 computing nodes judged" in done.out
    assert "tokens=7" in done.err
    steps = "e h biased act shape flat back skip normed t scores y best y best"
    assert [row["output"] for row in done.rows] == steps.split()
    assert faults(done) == {}


def test_planted_faults_are_located_and_saved_as_cases(net):
    targets = [f"--target=planted.py:{name}" for name in ("BadNode", "BadFusion", "Fragile")]
    done = conformance(net.parent, "model", net, *targets)
    assert done.status == 1
    # The nodes after a wrong one are judged on its wrong result, so they pass.
    assert faults(done, target="bad-node") == {"model/net/10-Tanh-t": "wrong"}
    assert faults(done, target="bad-fusion") == {"model/net/02-03-together": "wrong"}
    assert faults(done, target="fragile") == {"model/net/02-03-together": "crash"}
    assert "First wrong: model/net/10-Tanh-t" in done.out

    saved = done.report / "model-cases/bad-fusion"
    again = conformance(
        net.parent, "run", saved, "--target=planted.py:BadFusion", "--target=onnxruntime", "--out=a"
    )
    assert again.status == 1
    verdicts = {row["target"]: row["verdict"] for row in read_csv(net.parent / "a/results.csv")}
    assert verdicts == {"bad-fusion": "wrong", "onnxruntime": "pass"}
    piece = load(saved / "02-03-together/nodes.onnx")
    assert [node.op_type for node in piece.nodes.values()] == ["Add", "Relu"]
    assert inputs_for(piece, saved / "02-03-together/inputs.npz", {}, 0)[0]["h"].shape == (
        1,
        32,
        64,
    )


def test_a_misfit_that_a_wrong_node_causes_is_not_blamed_on_the_model(net):
    done = conformance(net.parent, "model", net, "--target=planted.py:BadShape")
    found = faults(done)
    assert (done.status, found.pop("model/net/04-Shape-shape")) == (1, "wrong")
    assert set(found.values()) == {"undecided"}


def test_a_target_that_reads_no_onnx_is_judged_on_what_it_has(net):
    write(
        net.parent / "small.py",
        """
        import numpy as np
        from conformance import Adapter
        class Small(Adapter):
            name = "small"
            ops = {"matmul": np.matmul, "add": np.add, "tanh": lambda x: np.tanh(x) * 1.001}
        """,
    )
    found = faults(conformance(net.parent, "model", net, "--target=small.py:Small"))
    assert found.pop("model/net/10-Tanh-t") == "wrong"
    assert set(found.values()) == {"unsupported"}
    assert not [case for case in found if "MatMul" in case or "Add" in case]


def test_nodes_without_an_operator_are_listed_and_the_rest_goes_on(tmp_path):
    model = build(
        """
        odd (float[3, 3] x) => (float[4] z, float[3, 3] v) <float[4] m> {
            d = Det (x)
            a = Abs (d)
            list = SequenceConstruct (x, x)
            both = ConcatFromSequence <axis = 0> (list)
            n = Neg (both)
            m = mine.Mystery (n)
            z = Relu (m)
            u = mine.Mystery (x)
            v = Relu (u)
        }
        """,
        opsets='"": 20, "mine": 1',
    )
    onnx.save(model, tmp_path / "odd.onnx")
    done = conformance(tmp_path, "model", "odd.onnx")
    assert done.status == 0
    rows = {row["output"]: row for row in done.rows if "untouched" not in row["case"]}
    assert [name for name, row in rows.items() if row["verdict"] == "pass"] == ["a", "n", "z"]
    assert rows["d"]["detail"] == "Not judged: no operator for Det."
    assert "seeded numbers" in rows["m"]["detail"]
    assert "nothing could compute its input u" in rows["v"]["detail"]
    assert faults(done)["model/odd/untouched"] == "undecided"
    assert "no operator for Det" in done.out
    assert "The target does not run this model" in done.out


def test_openvino_in_bfloat16_is_explained(net):
    write(
        net.parent / "conformance.toml",
        """
        [targets.brain]
        adapter = "openvino"
        options = { precision = "bf16" }
        """,
    )
    if "_bf16" not in about_this_machine()["cpu"]:
        pytest.skip("this CPU has no bfloat16")
    done = conformance(net.parent, "model", net, "--target=brain")
    assert done.verdicts()["model/net/01-MatMul-h", "h"] == ("imprecise", "computed-in-bfloat16")
    assert "First imprecise: model/net/01-MatMul-h" in done.out


def test_a_file_that_is_no_model_gets_status_2_and_keeps_the_users_folder(net):
    done = conformance(net.parent, "model", "planted.py")
    assert (done.status, "is not an ONNX model" in done.err) == (2, True)
    (done.report / "model-cases").mkdir(parents=True)
    mine = write(done.report / "model-cases/mine.txt", "mine")
    done = conformance(net.parent, "model", net)
    assert (done.status, mine.read_text()) == (2, "mine")


def test_a_node_that_does_not_fit_its_inputs_is_bad_input(tmp_path):
    onnx.save(
        build("g (float[2, n] x) => (float[2, 4] y) { y = MatMul (x, w) }", {"w": (3, 4)}),
        tmp_path / "m.onnx",
    )
    done = conformance(tmp_path, "model", "m.onnx")
    assert (done.status, "node 0 (MatMul 'y') does not fit its inputs (x [2, 32])" in done.err) == (
        2,
        True,
    )


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Relu (z)", "reads 'z', which nothing before it gives"),
        ("y = Relu (x) y = Relu (x)", "already given"),
        ("z = Relu (x)", "nothing gives the output 'y'"),
        ("y = Add (x)", "input size 1"),
        ("y = Relu <slope = 2> (x)", "slope"),
        ("y = other.Relu (x)", "no opset for its domain"),
    ],
)
def test_invalid_graphs_are_refused_with_the_cause(tmp_path, nodes, cause):
    onnx.save(build(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"), tmp_path / "m.onnx")
    with pytest.raises(BadInput, match=cause):
        load(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"location": "../outside.bin"}, "leads out of the model's folder"),
        ({"location": "link.bin"}, "leads out of the model's folder"),
        ({"location": "absent.bin"}, "not in the model's folder"),
        ({"location": "inside.bin", "length": "99"}, "past the end"),
        ({"location": "inside.bin", "length": "4"}, "cannot be read"),
    ],
)
def test_external_weights_come_from_the_models_folder_only(tmp_path, where, cause):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in (tmp_path / "outside.bin", folder / "inside.bin"):
        path.write_bytes(bytes(8))
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    model = build("g (float[2] x) => (float[2] y) { y = Add (x, w) }")
    weight = model.graph.initializer.add(name="w", dims=[2], data_type=1, data_location=1)
    for key, value in where.items():
        weight.external_data.add(key=key, value=value)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(BadInput, match=cause):
        load(folder / "m.onnx")


def test_a_name_that_is_not_text_is_refused(net):
    net.write_bytes(net.read_bytes().replace(b"Tanh", b"T\xffnh"))
    with pytest.raises(BadInput, match="is not text"):
        load(net)


def test_inputs_are_seeded_or_given(net):
    network, file = load(net), net.parent / "in.npz"
    first, again, other = (
        inputs_for(network, None, {"batch": 3}, seed)[0]["ids"] for seed in (0, 0, 1)
    )
    assert (first.shape, first.dtype) == ((3, 32), np.int64)
    assert 40 < first.max() < 50
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    np.savez(file, ids=np.array([[4, 5]], np.int32))
    inputs, notes = inputs_for(network, file, {}, 0)
    assert (inputs["ids"].tolist(), inputs["ids"].dtype, notes) == ([[4, 5]], np.int64, [])


@pytest.mark.parametrize(
    ("arrays", "lengths", "cause"),
    [
        ({"idz": [[1]]}, {}, "the nearest is 'ids'"),
        ({"ids": [1]}, {}, r"has shape \[1\]"),
        ({"ids": [[1]]}, {"tokens": 2}, r"must have \[1, 2\]"),
        ({"ids": [[1.5]]}, {}, "do not fit int64"),
        ({"ids": np.array([[None]])}, {}, "not an .npz file of numbers"),
        ({}, {"token": 2}, "the nearest is 'tokens'"),
        ({}, {"tokens": 10**12}, "past the limit"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(net, arrays, lengths, cause):
    np.savez(net.parent / "in.npz", **arrays)
    with pytest.raises(BadInput, match=cause):
        inputs_for(load(net), net.parent / "in.npz", lengths, 0)
