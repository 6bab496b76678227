"""Reading case files and programs: what is accepted, and how the rest is refused."""

import contextlib
import textwrap

import numpy as np
import pytest
from harness import conformance, write
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.bounds.ball import Ball
from conformance.errors import BadInput
from conformance.language.parser import parse
from conformance.ops import PUBLIC
from conformance.reference.engine import evaluate
from conformance.suites.casefile import read_cases

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)

GOOD = textwrap.dedent('''\
    format = 1
    [[case]]
    id = "t/é"
    program = """
    for _ in range(2):
        x = maximum(x, b)
    dx = grad(x, b)
    """
    inputs.x = { values = [[-1, 2.5, nan]] }
    inputs.b = { shape = [3], ramp = [1, 0.5], constant = true }
    expect.x = { values = [1, 2.5, nan], rtol = 1e-5 }
''')


def one_case(tmp_path, program="y = exp(x)", x="{ values = [1, 2] }", more=""):
    text = f'format = 1\n[[case]]\nid = "t/one"\nprogram = """{program}"""\ninputs.x = {x}\n{more}'
    return write(tmp_path / "t.cases.toml", text)


@pytest.mark.parametrize(
    "saved", [lambda t: t.encode(), lambda t: t.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "t.cases.toml").write_bytes(saved(GOOD))
    (case,) = read_cases(tmp_path / "t.cases.toml")
    contents = case.build()
    assert (case.id, case.op, case.dtype, contents.constants) == (
        "t/é",
        "maximum",
        "float32",
        {"b"},
    )
    np.testing.assert_array_equal(
        contents.inputs["x"], np.float32([[-1, 2.5, np.nan]]), strict=True
    )
    np.testing.assert_array_equal(contents.inputs["b"], np.float32([1, 1.5, 2]), strict=True)
    assert list(contents.program.outputs) == ["x", "dx"]


def test_large_integers_keep_every_digit(tmp_path):
    x = '{ dtype = "int64", shape = [2], ramp = [9007199254740993, -2] }'
    (case,) = read_cases(one_case(tmp_path, "y = x + 1", x))
    assert case.build().inputs["x"].tolist() == [2**53 + 1, 2**53 - 1]


REFUSED = [
    ({"program": "y = sofmax(x)"}, "unknown operator 'sofmax'; the nearest is 'softmax'"),
    ({"program": "y = softmax(x, axsi=0)"}, "the nearest is 'axis'"),
    ({"program": "y = softmax(x, 0)"}, "axis go by keyword"),
    ({"program": "y = softmax(x, axis=1.5)"}, "`axis` must be an integer"),
    ({"program": "y = softmax(x, axis=3)"}, "axis 3 is out of range for rank 1"),
    ({"program": "y = exp(z)"}, "unknown name 'z'"),
    (
        {"program": "\ny = exp(x)\nz = x @ reshape(x, shape=[1, 2])"},
        "line 2: matmul: cannot multiply",
    ),
    ({"program": 'y = x + astype(x, dtype="float64")'}, "write astype"),
    ({"program": "y = flip(sum(x), axis=0)"}, "out of range for rank 0"),
    ({"program": "y = pad(x, widths=[[0, 2]], mode='reflect')"}, "a reflection must be shorter"),
    ({"program": "y = einsum(reshape(x, shape=[2, 1]), equation='ii')"}, "two lengths"),
    ({"program": "_y = exp(x)"}, "no output"),
    ({"program": "y = grad(x, x, sum(x))"}, "the cotangent is float32[]"),
    ({"program": "import os"}, "only assignments"),
    ({"program": "y = __import__('os').system('true')"}, "is not allowed"),
    ({"program": "y = x[0]"}, "is not allowed"),
    ({"program": "y = exp(x"}, "program line 1"),
    ({"program": "y = x * 9 ** 9 ** 9"}, "has no result"),
    ({"program": "for _ in range(2):\n x = sum(x)"}, "enters the loop as float32[2]"),
    ({"program": "z = x * x\nfor _ in range(2):\n y = grad(z * x, x)"}, "differentiates one step"),
    ({"program": "for _ in range(1000):\n for _ in range(1000):\n  x = x + 1"}, "100,000 steps"),
    ({"program": "y = " + "-" * 150 + "x"}, "nested past the limit"),
    ({"program": "y = " + "(" * 500 + "x" + ")" * 500}, "nested"),
    ({"program": "y = broadcast_to(x, shape=[100000000000, 2])"}, "past the limit"),
    ({"program": "y = repeat(x, repeats=100000000000)"}, "past the limit"),
    ({"program": "y = resize(x, size=[100000000000])"}, "past the limit"),
    ({"program": "y = tril(broadcast_to(sum(x), shape=[0, 100000, 100000]))"}, "past the limit"),
    ({"program": "y = x\n" + "y = grad(y, x)\n" * 9}, "nested past the limit of 8"),
    ({"x": "{ shape = [1000000, 1000000], fill = 1 }"}, "past the limit"),
    ({"x": "{ valeus = [1] }"}, "inputs.x: unknown key 'valeus'; the nearest is 'values'"),
    ({"x": '{ dtype = "flaot32", values = [1] }'}, "the nearest is 'float32'"),
    ({"x": "{ values = [[1], [2, 3]] }"}, "differ in length"),
    ({"x": "{ shape = [3], values = [1, 2] }"}, "do not fill shape [3]"),
    ({"x": '{ values = ["nan"] }'}, "go without quotes"),
    ({"x": "{ values = [1e300] }"}, "out of range for float32"),
    ({"x": '{ dtype = "int8", values = [1.5] }'}, "1.5 does not fit int8"),
    ({"x": '{ dtype = "uint8", shape = [300], ramp = [0, 1] }'}, "299 does not fit uint8"),
    ({"x": "{ fill = 1 }"}, "needs a `shape`"),
    ({"x": '{ file = "../x.npy" }'}, "in or below the case file's folder"),
    ({"more": "expect.z = { fill = 1 }"}, "unknown output 'z'"),
    ({"more": "expect.y = { shape = [3], fill = 1 }"}, "but the output is float32[2]"),
    ({"more": 'also = ["int32"]'}, "unknown floating-point dtype"),
    ({"more": '[[case]]\nid = "t/one"\nprogram = "y = 1"'}, "duplicate id"),
    (
        {"program": "y = dropout(x, rate=0.5) * 2", "more": "expect.y = { fill = 1 }"},
        "random draws",
    ),
]


@pytest.mark.parametrize(("parts", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_bad_case_is_refused_with_file_case_and_cause(tmp_path, parts, cause):
    with pytest.raises(BadInput) as refusal:
        read_cases(one_case(tmp_path, **parts))
    assert "t.cases.toml: case 't/one': " in str(refusal.value)
    assert cause in str(refusal.value)


def test_the_command_gives_one_message_and_no_report(tmp_path):
    run = conformance(tmp_path, "run", one_case(tmp_path, "y = sofmax(x)"))
    assert (run.status, run.err.count("\n"), run.report.exists()) == (2, 1, False)


def test_an_npy_file_is_read_but_never_unpickled(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(4.0).astype(">f8").reshape(2, 2).T)
    (case,) = read_cases(one_case(tmp_path, x='{ file = "x.npy" }'))
    np.testing.assert_array_equal(
        case.build().inputs["x"], np.array([[0.0, 2], [1, 3]]), strict=True
    )

    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    np.save(tmp_path / "x.npy", np.array([Trap()]))
    with pytest.raises(BadInput, match=r"x\.npy is not an \.npy file of numbers"):
        read_cases(tmp_path / "t.cases.toml")
    assert not (tmp_path / "sprung").exists()


SCRAPS = [
    "",
    "0",
    "-1",
    "1e999",
    "9" * 30,
    '"',
    "[",
    "]",
    "{}",
    "[]",
    "true",
    "\n",
    "nan",
    "=",
    "x",
]


@seeded
@given(
    edits=st.lists(
        st.tuples(st.integers(0, len(GOOD)), st.integers(0, 6), st.sampled_from(SCRAPS)), max_size=3
    )
)
def test_a_damaged_file_is_read_whole_or_refused(tmp_path_factory, edits):
    text = GOOD
    for place, length, scrap in edits:
        text = text[:place] + scrap + text[place + length :]
    path = tmp_path_factory.getbasetemp() / "damaged.cases.toml"
    path.write_text(text, encoding="utf-8")
    try:
        cases = read_cases(path)
    except BadInput as error:
        assert str(error).startswith(str(path))
    else:
        for contents in (case.build() for case in cases):
            for name, x in contents.program.inputs.items():
                assert contents.inputs[name].shape == x.shape


TENSORS = {"a": ((2, 3), "float32"), "b": ((3,), "float32"), "c": ((1, 2, 4), "float32")}
TENSORS |= {
    "s": ((), "float32"),
    "e": ((0, 3), "float32"),
    "i": ((2,), "int64"),
    "m": ((3,), "bool"),
}
LITERALS = (
    '0 1 -1 2 7 0.5 -inf True None [] [0] [1,0] [2,3] [[1,1]] [[0,1],[1,0]] "same" "int8" "ij"'
)


@st.composite
def calls(draw):
    op = PUBLIC[draw(st.sampled_from(sorted(PUBLIC.keys() - {"uniform", "dropout"})))]
    count = draw(st.integers(op.required, len(op.operands) + op.variadic))
    operands = [draw(st.sampled_from([*"aaabccseim", "2"])) for _ in range(count)]
    given = [
        key for key in op.defaults if draw(st.integers(0, 2)) == 0 or f"{key}=" not in op.signature
    ]
    keywords = [f"{key}={draw(st.sampled_from(LITERALS.split()))}" for key in given]
    return f"y = {op.name}({', '.join(operands + keywords)})"


@settings(seeded, max_examples=1500)
@given(text=calls(), differentiate=st.booleans())
def test_any_call_is_refused_or_gives_the_type_that_it_promised(text, differentiate):
    with contextlib.suppress(BadInput):
        program = parse(text + "\nda, dc = grad(y, [a, c])" * differentiate, tuple(TENSORS.items()))
        inputs = {
            name: Ball.exact(np.ones(shape, dtype)) for name, (shape, dtype) in TENSORS.items()
        }
        for name, ball in evaluate(program, inputs).outputs.items():
            assert ball.mid.shape == ball.radius.shape == program.outputs[name].shape, text
