"""OpenVINO, LiteRT and ONNX Runtime's other builds, each really run."""

import subprocess
import sys
from collections import defaultdict
from importlib.metadata import version

import numpy as np
import pytest
from harness import conformance, required_python, write

from conformance.bounds.ball import Ball
from conformance.language.parser import parse
from conformance.ops import PUBLIC
from conformance.ops.tracing import Mode
from conformance.reference.engine import evaluate
from conformance.results import Run
from conformance.transforms.differentiate import differentiate
from conformance.transforms.observe import observe
from conformance.transforms.unroll import differentiates_a_loop, unroll

NOT_JUDGED = ("unsupported", "undecided")
PASS = ("pass", "")

THROUGH_A_LOOP = """
for _ in range(5):
    before = record(w)
    w = w * x + sin(w)
dx = grad(sum(w) + sum(before * before), x)
"""
INSIDE_A_LOOP = """
for _ in range(6):
    _loss = sum(square(w * x - 1))
    losses = record(_loss)
    w = w - 0.1 * grad(_loss, w)
"""
BOTH = INSIDE_A_LOOP + "dx = grad(sum(losses), x)"
VECTORS = "inputs.w = { values = [0.5, -0.25, 1] }\ninputs.x = { values = [0.9, 0.7, -0.4] }"
MATRICES = "inputs.x = { shape = [16, 64], ramp = [0.1234, 0.000731] }\n" + (
    "inputs.w = { shape = [64, 16], ramp = [0.4321, 0.000377], constant = true }"
)


def case(name, program, inputs=VECTORS):
    return f'[[case]]\nid = "{name}"\nprogram = """{program}\n"""\n{inputs}\n'


def pair(dtype, a, b):
    return "\n".join(
        f'inputs.{name} = {{ dtype = "{dtype}", values = {values} }}'
        for name, values in (("a", a), ("b", b))
    )


def run(folder, cases, *targets, config=""):
    write(folder / "conformance.toml", config)
    write(folder / "own.cases.toml", "format = 1\n" + "".join(cases))
    named = [word for target in targets for word in ("--target", target)]
    return conformance(folder, "run", "own.cases.toml", "--jobs", 1, *named)


def configured(name, adapter, **keys):
    lines = [f"{key} = {value}" for key, value in keys.items()]
    return "\n".join([f"[targets.{name}]", f'adapter = "{adapter}"', *lines, ""])


def judged_scenarios(rows):
    """Those whose every output is judged, as written or in float32."""
    seen = defaultdict(set)
    for row in rows:
        seen[row["case"]].add(row["verdict"])
    return {name.partition("@")[0] for name in seen if seen[name].isdisjoint(NOT_JUDGED)}


def in_own_process(code):
    """Frameworks stay out of pytest's process, and off the network."""
    start = "from conformance.adapters import telemetry; telemetry.switch_off()\n"
    done = subprocess.run([sys.executable, "-c", start + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("target", "least"), [("onnxruntime-noopt", 100), ("openvino", 100), ("litert", 85)]
)
def test_documented_scenarios_are_judged(tmp_path, target, least):
    done = conformance(tmp_path, "run", "--suite", "documented", "--target", target, "--jobs", 1)
    assert len(judged_scenarios(done.rows)) >= least
    faults = {row["verdict"] for row in done.rows} - {"pass", "convention", *NOT_JUDGED}
    assert faults <= {"imprecise"}


def test_native_operators():
    names = in_own_process(
        "from conformance.adapters.litert import LiteRt\n"
        "from conformance.adapters.openvino import OpenVino\n"
        "print(*(','.join(adapter().ops) for adapter in (OpenVino, LiteRt)))"
    )
    openvino, litert = (set(ops.split(",")) & set(PUBLIC) for ops in names)
    assert len(openvino) >= 110
    assert len(litert) >= 70


def test_loops_run_and_gradients_are_derived(tmp_path):
    cases = [case("through", THROUGH_A_LOOP), case("inside", INSIDE_A_LOOP), case("both", BOTH)]
    done = run(tmp_path, cases, "openvino", "litert")
    assert {row["target"] for row in done.rows} == {"openvino", "litert"}
    assert {row["verdict"] for row in done.rows} == {"pass"}
    assert {row["route"] for row in done.rows if row["kind"] != "value"} == {"derived"}


def test_openvino_computes_wide_types_narrowly(tmp_path):
    cases = [
        case("float64", "y = a * b", pair("float64", [0.1, 0.7], [0.3, 1.1])),
        case("int64", "y = pow(a, b)", pair("int64", [11, 21], [8, 7])),
        case("bfloat16", "y = a + b", pair("bfloat16", [1.5, -3], [0.25, 7])),
        case("empty", "da = grad(floor(a) + b, a)", pair("float32", [[], []], [[], []])),
    ]
    assert run(tmp_path, cases, "openvino").verdicts() == {
        ("float64", "y"): ("imprecise", "computed-in-float32"),
        ("int64", "y"): ("imprecise", "integer-through-float"),
        ("bfloat16", "y"): PASS,
        ("empty", "da"): PASS,
    }


def test_openvino_precision_is_float32_unless_set_back(tmp_path):
    config = configured("as-shipped", "openvino", options='{ precision = "default" }')
    done = run(
        tmp_path, [case("m", "y = x @ w", MATRICES)], "openvino", "as-shipped", config=config
    )
    settings = {name: about["settings"] for name, about in Run.load(done.report).targets.items()}
    assert [settings[name]["precision"] for name in ("openvino", "as-shipped")] == [
        "f32",
        "default",
    ]
    assert done.verdicts(target="openvino")["m", "y"] == PASS
    # What the default is depends on the CPU.
    is_narrow = settings["as-shipped"]["default_precision"] != "f32"
    assert (done.verdicts(target="as-shipped")["m", "y"] != PASS) == is_narrow


def test_openvino_is_fed_an_input_that_it_renames():
    results = in_own_process(
        "import numpy as np, onnx.parser\n"
        "from conformance.adapters.openvino import OpenVino\n"
        "text = '<ir_version: 10, opset_import: [\"\": 21]>'\n"
        "text += 'g (float x) => (float y) {y = Dropout(x)}'\n"
        "adapter = OpenVino()\n"
        "loaded = adapter.load_model(onnx.parser.parse_model(text))\n"
        "print(*adapter.run_model(loaded, {'x': np.array(2.5, np.float32)}))"
    )
    assert results == ["2.5"]


def test_litert_declines_what_it_lacks_or_would_reinterpret(tmp_path):
    indexed = VECTORS + '\ninputs.i = { dtype = "int64", values = [-1] }'
    cases = [
        case("quantised", "y = a + b", pair("int8", [1, 2], [3, 4])),
        case("float64", "y = a + b", pair("float64", [1, 2], [3, 4])),
        case("negative", "y = take(x, i)", indexed),
        case("moved", "y = concat(a, b)", pair("int8", [1, 2], [3, 4])),
        case("by-zero", "y = floor_divide(a, b)", pair("float32", [1, 2], [0, 4])),
    ]
    rows = {
        row["case"]: (row["verdict"], row["detail"]) for row in run(tmp_path, cases, "litert").rows
    }
    assert rows["quantised"] == ("unsupported", "ADD would read int8 as quantised")
    assert rows["float64"] == ("unsupported", "no ADD kernel for this dtype")
    assert rows["negative"] == ("unsupported", "no negative indices")
    assert rows["moved"][0] == "pass"
    assert rows["by-zero"][0] == "error"  # a refusal of valid input is not a missing kernel


def test_litert_resolvers_run_different_kernels(tmp_path):
    config = configured("plain", "litert", options='{ resolver = "reference" }')
    infinite = case("inf", "y = a + b", pair("float32", "[inf, 1]", [1, 1]))
    done = run(tmp_path, [infinite], "litert", "plain", config=config)
    assert {row["target"]: row["verdict"] for row in done.rows} == {
        "litert": "pass",
        "plain": "wrong",
    }


@pytest.mark.parametrize(
    ("adapter", "options", "advice"),
    [
        ("litert", 'resolver = "xnpack"', "the nearest is 'xnnpack'"),
        ("openvino", 'precision = "f64"', "valid: bf16, default, f16, f32"),
        ("openvino", 'device = "NOWHERE"', "is not among"),
        ("onnxruntime", 'providers = ["NoSuchProvider"]', "CPUExecutionProvider"),
        ("onnxruntime", 'optimise = "no"', "true or false"),
        ("onnxruntime", "optimize = false", "the nearest is 'optimise'"),
        ("onnxruntime", "opset = 7", "from 18 to"),
        ("onnxruntime-training", "", "environment of its own"),
    ],
)
def test_bad_options_are_refused(tmp_path, adapter, options, advice):
    config = configured("mine", adapter, options=f"{{ {options} }}")
    done = run(tmp_path, [case("c", "y = x + w")], "mine", config=config)
    assert done.status == 2
    assert advice in done.err


def test_a_model_is_compiled_once_for_the_same_graph():
    counts = in_own_process(
        "import numpy as np\n"
        "from conformance.adapters.openvino import OpenVino\n"
        "from conformance.language.parser import parse\n"
        "class Counting(OpenVino):\n"
        "    loads = 0\n"
        "    def load_model(self, model):\n"
        "        self.loads += 1\n"
        "        return super().load_model(model)\n"
        "adapter = Counting(opset=21)\n"
        "for constants in ((), ('x',)):\n"
        "    program = parse('y = -x', (('x', ((), 'float32')),), frozenset(constants))\n"
        "    for x in (1, 2):\n"
        "        y = adapter.run(program, {'x': np.array(x, np.float32)})['y']\n"
        "        print(f'{y:g}', adapter.loads)"
    )
    assert counts == ["-1", "1", "-2", "1", "-1", "2", "-2", "3"]


@pytest.mark.parametrize("text", [THROUGH_A_LOOP, INSIDE_A_LOOP, BOTH])
def test_unrolling_keeps_every_output(text):
    program = observe(parse(text, (("w", ((3,), "float64")), ("x", ((3,), "float64")))))
    assert differentiates_a_loop(program) == (text != INSIDE_A_LOOP)
    inputs = {
        "w": Ball.exact(np.array([0.5, -0.25, 1])),
        "x": Ball.exact(np.array([0.9, 0.7, -0.4])),
    }
    expected = evaluate(program, inputs).outputs
    # Differentiated first, it also has loops that run backwards over stacked inputs.
    for flat in (unroll(program), unroll(differentiate(program, Mode()))):
        assert "scan" not in {node.op for node in flat.nodes}
        found = evaluate(flat, inputs).outputs
        assert found.keys() == expected.keys()
        for name, y in expected.items():
            np.testing.assert_allclose(found[name].mid, y.mid, rtol=1e-12)


def environment(folder, *packages, base=sys.executable):
    """An interpreter with these packages, and without ours."""
    python = folder / "bin" / "python"
    subprocess.run([base, "-m", "venv", folder], check=True)
    install = ["-m", "pip", "install", "--quiet", "--no-compile", "onnx", "ml_dtypes", *packages]
    subprocess.run([python, *install], check=True)
    assert subprocess.run(
        [python, "-I", "-c", "import conformance"], capture_output=True
    ).returncode
    return f"'{python}'"


@pytest.mark.matrix
def test_two_versions_are_two_columns(tmp_path):
    python = environment(tmp_path / "old", "onnxruntime==1.24.1")
    cases = [case("same", "y = x * w"), case("sine", "y = cos(a)", pair("float64", [1], [1]))]
    done = run(
        tmp_path,
        cases,
        "old",
        "onnxruntime",
        config=configured("old", "onnxruntime", python=python),
    )
    targets = Run.load(done.report).targets
    versions = {name: about["versions"]["onnxruntime"] for name, about in targets.items()}
    assert versions == {"old": "1.24.1", "onnxruntime": version("onnxruntime")}
    assert done.verdicts(target="old") == {("same", "y"): PASS, ("sine", "y"): ("unsupported", "")}
    assert done.verdicts(target="onnxruntime") == {("same", "y"): PASS, ("sine", "y"): PASS}
    page = (done.report / "report.html").read_text(encoding="utf-8")
    assert all(number in page for number in versions.values())


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder, package = tmp_path_factory.mktemp("training"), "onnxruntime-training-cpu==1.19.2"
    python = environment(folder, package, base=required_python("python3.12"))
    return configured("training", "onnxruntime-training", python=python)


@pytest.mark.matrix
def test_training_judges_the_documented_scenarios(tmp_path, training):
    write(tmp_path / "conformance.toml", training)
    done = conformance(tmp_path, "run", "--suite", "documented", "--target", "training")
    assert done.status == 0, done.out
    assert len(judged_scenarios(done.rows)) >= 85
    assert "derived" not in {row["route"] for row in done.rows}


@pytest.mark.matrix
def test_training_differentiates_by_itself(tmp_path, training):
    cases = [
        case("through", THROUGH_A_LOOP.replace("sin(w)", "w")),
        case("inside", INSIDE_A_LOOP),
        case("second", "d = grad(exp(x) * w, x)\ndd, dw = grad(d, [x, w])"),
        case("chained", "_u = x * w\ndx, du = grad(_u * x, [x, _u])"),
        case("stopped", "dx, dw = grad(stop_gradient(x * w) * x, [x, w])"),
        case("dropout", "y = dropout(x, rate=0.5)\ndx = grad(y, x)", MATRICES),
        case("power", "dx, dw = grad(pow(abs(x), w), [x, w])"),
    ]
    done = run(tmp_path, cases, "training", config=training)
    others = {key: found for key, found in done.verdicts().items() if found != PASS}
    assert others == {("power", "dw"): ("unsupported", "")}  # it has none for an exponent
    assert {row["route"] for row in done.rows if row["case"] != "inside"} == {"native"}
