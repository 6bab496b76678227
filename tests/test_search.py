"""`conformance search`, shrinking, and the files that they leave."""

import signal
import subprocess
import time
from itertools import islice

import exact
import numpy as np
import pytest
from harness import COMMAND, ROOT, conformance, write

from conformance.dtypes import ALL, FORMATS, NUMPY, widen
from conformance.ops import PUBLIC
from conformance.search.generate import Generator, Scope
from conformance.search.shrink import simplifications
from conformance.search.sketch import sketch_of
from conformance.suites.case import Contents, Expected, dtype_of, operators_of
from conformance.suites.casefile import read_cases
from conformance.suites.selection import Selection, select
from conformance.suites.writer import case_file

PLANTED, ROUNDED = ROOT / "tests" / "planted.py", ROOT / "tests" / "rounded.py"
RIGHT = ["--target", f"{ROUNDED}:RoundsEachStep", "--target", f"{ROUNDED}:RoundsAtTheEnd"]


def generated(count, seed=0, **scope):
    return list(islice(Generator(Scope(seed, sorted(PUBLIC), **scope)), count))


def as_text(sketches):
    return case_file((str(n), sketch.contents(), "") for n, sketch in enumerate(sketches))


def search(folder, adapter, *more):
    return conformance(folder, "search", "--target", f"{PLANTED}:{adapter}", "--jobs", 1, *more)


def saved(done):
    return [case for file in done.report.glob("*.cases.toml") for case in read_cases(file)]


def test_generated_cases_are_valid_and_cover_every_operator():
    sketches = generated(700)
    for sketch in sketches:
        program = sketch.contents().program
        assert (operators_of(program), dtype_of(program)) == ("+".join(sketch.ops), sketch.dtype)
    assert {op for sketch in sketches for op in sketch.ops} == set(PUBLIC)
    grads = [sum(step.op == "grad" for step in sketch.steps) for sketch in sketches]
    assert set(grads) == {0, 1, 2}
    assert {1, 5, 10} <= {len(x.steps) - n for x, n in zip(sketches, grads, strict=True)}


def test_the_seed_alone_decides_the_cases():
    assert as_text(generated(25, seed=3)) == as_text(generated(25, seed=3))
    assert as_text(generated(25, seed=3)) != as_text(generated(25, seed=4))


def test_size_fixes_the_number_of_operators():
    assert {sum(s.op != "grad" for s in x.steps) for x in generated(20, size=5)} == {5}


def test_a_planted_fault_is_found_once_shrunk_replayed_and_then_known(tmp_path):
    done = search(tmp_path, "OneCombination", "--cases", 500, "--dtype", "float32")
    [case] = saved(done)
    contents = case.build()
    assert done.status == 1
    assert contents.text.strip().endswith("axis=-2, keepdims=True)")
    assert (case.op, len(contents.program.nodes)) == ("sum", 1)
    assert sum(x.size for x in contents.inputs.values()) <= 16

    target = f"{PLANTED}:OneCombination"
    replayed = conformance(
        tmp_path, "run", done.report, "--target", target, "--out", "a", "--update-known", "k.toml"
    )
    assert "1 known" in replayed.out
    again = search(
        tmp_path, "OneCombination", "--cases", 500, "--dtype", "float32", "--known", "k.toml"
    )
    assert again.status == 0
    assert [row["known"].lower() for row in again.rows if row["verdict"] == "wrong"] == ["true"]


def test_a_crash_shrinks(tmp_path):
    done = search(
        tmp_path, "Crashing", "--cases", 40, "--op", "tanh", "--dtype", "float32", "--size", 1
    )
    [case] = saved(done)
    [x] = case.build().inputs.values()
    assert (done.status, x.shape) == (1, (1, 1, 1))
    assert x.item() > 2


def test_rows_do_not_depend_on_the_number_of_jobs(tmp_path):
    one, two = (search(tmp_path, "Sound", "--cases", 60, "--jobs", n).rows for n in (1, 2))
    assert one == two
    assert len({row["case"] for row in one}) == 60


def test_nothing_is_reported_on_right_adapters(tmp_path):
    done = conformance(tmp_path, "search", *RIGHT, "--cases", 250, "--jobs", 1)
    assert (done.status, saved(done)) == (0, [])
    assert sum(row["verdict"] == "pass" for row in done.rows) > 500


@pytest.mark.matrix
def test_nothing_is_reported_on_right_adapters_in_five_minutes(tmp_path):
    done = conformance(tmp_path, "search", *RIGHT, "--seconds", 300, "--seed", 1)
    assert done.status == 0, done.out


def test_ctrl_c_keeps_the_findings(tmp_path):
    arguments = ["search", "--target", f"{PLANTED}:OneCombination", "--op", "sum", "--jobs", "1"]
    with subprocess.Popen(
        [*COMMAND, *arguments, "--seconds", "600"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not list(tmp_path.glob("*/*.cases.toml")):
                time.sleep(0.05)
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            out = process.communicate(timeout=120)[0]
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Saved" in out
    assert [case.op for case in read_cases(next(tmp_path.glob("*/*.cases.toml")))] == ["sum"]
    assert (tmp_path / "conformance-report" / "discrepancies.csv").exists()


@pytest.mark.parametrize(
    ("adapter", "more", "message"),
    [
        ("Declining", ["--cases", 5], "nothing was judged"),
        ("Sound", ["--op", "tnah"], "the nearest is 'tanh'"),
        ("Sound", ["--op", "tanh", "--dtype", "int8"], "none of these operators"),
        ("Sound", ["--op", "dropout", "--size", 3], "no graph of that size"),
    ],
)
def test_a_search_that_cannot_judge_exits_2(tmp_path, adapter, more, message):
    done = search(tmp_path, adapter, *more)
    assert done.status == 2
    assert message in done.err


def test_shrinking_keeps_two_operators_that_fail_only_together():
    text = "_a = tanh(x)\n_b = exp(_a)\n_c = log(_b)\ny = _c * w\ndx = grad(y, x, dy)"
    inputs = {
        name: np.linspace(-2, 2, 24, dtype="float32").reshape(4, 6) for name in ("x", "w", "dy")
    }

    def fails(contents):
        made = {y: node.op for node in contents.program.nodes for y in node.outputs}
        return any(n.op == "log" and made.get(n.inputs[0]) == "exp" for n in contents.program.nodes)

    *_, last = simplifications(sketch_of(Contents(text, inputs).program, inputs), fails)
    small = last.contents()
    assert [node.op for node in small.program.nodes] == ["exp", "log"]
    assert [x.tolist() for x in small.inputs.values()] == [[1.0]]


def test_every_kind_of_case_can_be_shrunk():
    odd = Scope(0, ["dropout", "uniform", "list_diff", "dequantize", "top_k", "one_hot"])
    for sketch in [*islice(Generator(odd), 18), *generated(12)]:
        for simpler in simplifications(sketch, lambda contents: True):
            sketch = simpler
        assert len(sketch.outputs) == len(sketch.ops) == 1


def test_an_operator_that_is_incidental_to_a_fault_gives_way_to_a_stand_in():
    def fails(contents):
        return [node.op for node in contents.program.nodes][1:] == ["exp"]

    shrunk = set()
    for first in ("tanh(x)", "maximum(x, x)", "sum(x, axis=0)"):
        contents = Contents(f"y = exp({first})", {"x": np.ones((2, 2), "float32")})
        *_, last = simplifications(sketch_of(contents.program, contents.inputs), fails)
        shrunk.add(tuple(last.ops))
    assert shrunk == {("negative", "exp")}


@pytest.mark.parametrize("dtype", ALL)
def test_written_cases_read_back_to_the_same_bits(tmp_path, dtype):
    bits = np.random.default_rng(0).integers(0, 256, 600 * NUMPY[dtype].itemsize, np.uint8)
    x = (bits % 2 if dtype == "bool" else bits).view(NUMPY[dtype]).reshape(3, 200)
    if dtype in FORMATS:
        x[np.isnan(widen(x))] = np.nan
        x[0, 0] = -0.0
    inputs = {"x": x, "empty": x[:0], "é": x[1, 1, ...], "same": np.zeros_like(x)}
    name, source = 'a "b" \\ c', "line\nbreak\x1b"
    text = 'y = astype(x, dtype="float64")  # """ \\'
    expect = {"y": Expected(np.zeros(x.shape), 0.5)}
    written = case_file([(name, Contents(text, inputs, frozenset("x"), expect), source)], source)
    [case] = read_cases(write(tmp_path / "a.cases.toml", written))
    back = case.build()
    assert (case.id, case.source, back.text.strip(), back.constants) == (name, source, text, {"x"})
    assert back.expect["y"].rtol == 0.5
    for key, array in inputs.items():
        assert (back.inputs[key].shape, back.inputs[key].tobytes()) == (
            array.shape,
            array.tobytes(),
        )


def test_each_finding_expects_what_mpmath_gives():
    findings = select(Selection(suites=["findings"]))
    assert len(findings) >= 60
    for case in findings:
        contents = case.build()
        exact_values = exact.expected(contents)
        assert contents.expect.keys() == exact_values.keys()
        for name, values in exact_values.items():
            stored = contents.expect[name].values
            np.testing.assert_array_equal(widen(stored), widen(values), case.id)


def test_the_reference_agrees_with_every_finding(tmp_path):
    done = conformance(tmp_path, "run", "--suite", "findings", "--target", "reference", "--jobs", 1)
    assert {row["verdict"] for row in done.rows} <= {"pass", "convention"}
    assert len({row["case"] for row in done.rows}) >= 60


def test_a_sample_of_fixed_operands_is_never_chained_onto_a_scalar():
    sketches = list(islice(Generator(Scope(0, ["astype", "sum"], ["float32"], size=4)), 200))
    for sketch in sketches:
        made = {y for step in sketch.steps for y in step.results}
        assert all(made.intersection(step.operands) for step in sketch.steps[1:])
