"""`assert_conforms`, and how it and a pytest item explain a failure."""

import subprocess
import sys

import numpy as np
import pytest
from harness import write
from reported import ADAPTERS, CASES

from conformance import assert_conforms

SOFTMAX = "y = softmax(x, axis=-1)\ndx = grad(y, x, dy)"
X, DY = np.random.default_rng(0).normal(size=(2, 4, 9)).astype("float32")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_torch_tensors_are_taken_as_they_are(dtype):
    torch = pytest.importorskip("torch")
    x, dy = (torch.tensor(a).to(getattr(torch, dtype)) for a in (X, DY))
    y = torch.softmax(x.requires_grad_(), -1)
    y.backward(dy)
    assert_conforms(SOFTMAX, {"x": x, "dy": dy}, {"y": y, "dx": x.grad})
    with pytest.raises(AssertionError, match=r"^dx is wrong"):
        assert_conforms(SOFTMAX, {"x": x, "dy": dy}, {"y": y, "dx": y * dy})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_taken_as_they_are(dtype):
    jax = pytest.importorskip("jax")
    x, dy = (jax.numpy.asarray(a, dtype) for a in (X, DY))
    y, pullback = jax.vjp(jax.numpy.sin, x)
    program, inputs = "y = sin(x)\ndx = grad(y, x, dy)", {"x": x, "dy": dy}
    assert_conforms(program, inputs, {"y": y, "dx": pullback(dy)[0]})
    with pytest.raises(AssertionError, match=r"^dx is wrong"):
        assert_conforms(program, inputs, {"dx": pullback(dy)[0] * 1.1})


def test_jax_indices_need_no_64_bit_mode():
    jnp = pytest.importorskip("jax").numpy
    x, i = jnp.asarray(X[0]), jnp.asarray([1, 1, 3])
    program = "y = take(x, i, axis=0)\nn = argmax(x)"
    assert_conforms(program, {"x": x, "i": i}, {"y": x[i], "n": x.argmax()})
    with pytest.raises(AssertionError, match=r"^n is wrong.*outside"):
        assert_conforms(program, {"x": x, "i": i}, {"n": x.argmin()})
    with pytest.raises(AssertionError, match="wrong-dtype"):
        assert_conforms("n = argmax(x)", {"x": x}, {"n": np.int32(x.argmax())})


def test_a_python_number_takes_the_dtype_that_holds_it():
    assert_conforms("y = sum(x)", {"x": X}, {"y": X.sum().item()})
    with pytest.raises(AssertionError, match="wrong-dtype"):
        assert_conforms("y = sum(x)", {"x": X}, {"y": np.float64(X.sum())})


def test_a_gradient_of_none_is_judged_as_zeros():
    assert_conforms("dx = grad(floor(x), x)", {"x": X}, {"dx": None})
    with pytest.raises(AssertionError, match="gradient-missing"):
        assert_conforms("dx = grad(exp(x), x)", {"x": X}, {"dx": None})


def test_what_cannot_be_decided_does_not_pass_in_silence():
    program, nan = 'n = astype(x, dtype="int32")\ny = abs(x)', np.float32([np.nan])
    for outputs in ({}, {"n": np.int32([0])}):
        with pytest.raises(AssertionError, match="Nothing could be decided"):
            assert_conforms(program, {"x": nan}, outputs)
    with pytest.warns(UserWarning, match="n is undecided"):
        assert_conforms(program, {"x": nan}, {"n": np.int32([0]), "y": nan})


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ({"x": X}, {"z": X}, "unknown output 'z'"),
        ({"x": X}, {"y": None}, "only a gradient"),
        ({"x": X}, {"y": (X,)}, "a tuple of arrays"),
        ({"x": X}, X, "two dicts"),
        ({"x": X * 1j}, {"y": X}, "has dtype complex"),
        ({"x": [[1], [2, 3]]}, {"y": X}, "cannot be read as an array"),
    ],
)
def test_a_mistaken_call_says_what_to_fix(inputs, outputs, message):
    with pytest.raises(ValueError, match=message):
        assert_conforms("y = exp(x)", inputs, outputs)


def test_failures_in_pytest_are_short_and_show_none_of_our_frames(tmp_path):
    write(tmp_path / "library.py", ADAPTERS)
    names = "abcdefgh"
    program = "\\n".join(f"y{name} = exp({name})" for name in names)
    many = "".join(f"    inputs.{name} = {{ shape = [99], ramp = [3, 0.1] }}\n" for name in names)
    many = f'    [[case]]\n    id = "t/many"\n    program = "{program}"\n{many}'
    write(tmp_path / "t.cases.toml", CASES + many)
    write(
        tmp_path / "test_mine.py",
        """
        import numpy as np
        from conformance import assert_conforms

        def test_wrong():
            assert_conforms("y = exp(x)", {"x": np.ones(9)}, {"y": np.ones(9)})

        def test_misspelt():
            assert_conforms("y = epx(x)", {"x": np.ones(9)}, {"y": np.ones(9)})
        """,
    )
    arguments = ["--conformance-target", "library.py:Bad", "-k", "many or mine", "-rN"]
    command = [sys.executable, "-m", "pytest", *arguments]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    _, *failures = out.rpartition("\n=")[0].split("\n___")
    assert len(failures) == 3
    for failure in failures:
        assert len(failure.splitlines()) < 20
        assert "conformance/" not in failure
    assert "ya is wrong on bad" in failures[0] and "ya = exp(a)" in failures[0]
    assert "y[0]: got 1.0, expected 2.718281828459045" in failures[1]
    assert "the nearest is 'exp'" in failures[2]
