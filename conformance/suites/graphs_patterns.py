"""The patterns of the suite `graphs`.

Inputs whose names start with x are always variables; the others are weights, which are tried as
constants too. A near miss changes one field of the program or the shape of one input.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from conformance.dtypes import FLOATS
from conformance.ops.samples import DIVISOR, POSITIVE, Domain
from conformance.program import Shape

Misses = dict[str, dict[str, Any]]  # by name: the fields or shapes that differ


@dataclass(frozen=True)
class Pattern:
    program: str  # statements between semicolons, with {fields}
    shapes: Mapping[str, Shape]
    fields: Mapping[str, Any] = field(default_factory=dict)
    misses: Misses = field(default_factory=dict)
    strains: tuple[str, ...] = ()  # further kinds of data, on which a careless rewrite differs
    domains: Mapping[str, Domain] = field(default_factory=dict)
    fills: Mapping[str, float] = field(default_factory=dict)
    dtypes: tuple[str, ...] = FLOATS

    def text(self, variant: str, dtype: str) -> str:
        fields = {"dtype": dtype, **self.fields, **self.misses.get(variant, {})}
        return self.program.format(**fields).replace("; ", "\n")

    def shapes_in(self, variant: str) -> dict[str, Shape]:
        changes = self.misses.get(variant, {})
        return {name: changes.get(name, shape) for name, shape in self.shapes.items()}


# Equal lengths, so that a wrong axis or broadcast still has the right shape.
_CUBE, _SQUARE, _ROW, _COLUMN = (4, 4, 4), (8, 8), (8,), (8, 1)
_IMAGE, _FILTERS, _CHANNELS = (1, 4, 6, 6), (4, 4, 3, 3), (4, 1, 1)
_CONV = {"x": _IMAGE, "w": _FILTERS, "b": (4,)}
_NORM = {"scale": (4,), "shift": (4,), "centre": (4,), "variance": (4,)}
_NORMED = "scale, shift, centre, variance"
_PRODUCT = {"x": _SQUARE, "w": _SQUARE}
_WITH_INTEGERS = (*FLOATS, "int32")
_SMALL = Domain(usual=(-1, 1))

_PER_CHANNEL: Misses = {
    "along-width": {"c": (4,)},
    "along-height": {"c": (4, 1)},
    "scalar": {"c": ()},
}
_PER_COLUMN: Misses = {
    "per-row": {"b": _COLUMN},
    "scalar": {"b": ()},
    "higher-rank": {"b": (2, 1, 8)},
}


def _activations(*calls: str) -> Misses:
    return {call.partition("(")[0]: {"then": call} for call in calls}


def _identity(program: str, value: float, near: float) -> Pattern:
    """`c` holds the neutral element. The steps around it keep it away from the graph's edges."""
    return Pattern(
        f"_t = x + x2; _u = {program}; y = _u * x2",
        {"x": _ROW, "x2": _ROW, "c": ()},
        {"neutral": "c"},
        {"widens": {"c": (3, 1)}, "adds-axes": {"c": (1, 1, 1)}, "almost": {"neutral": near}},
        fills={"c": value},
    )


PATTERNS = {
    "layer-norm": Pattern(
        "_d = x - mean(x, axis={axis}, keepdims={keep}); "
        "_v = mean(_d ** {power}, axis={second}, keepdims=True); "
        "y = _d / sqrt(_v + {epsilon}) * scale + shift",
        {"x": _CUBE, "scale": (4,), "shift": (4,)},
        {"axis": -1, "second": -1, "keep": True, "power": 2, "epsilon": 1e-5},
        {
            "mean-axis": {"axis": 1},
            "variance-axis": {"second": 1},
            "no-keepdims": {"keep": False},
            "fourth-power": {"power": 4},
            "large-epsilon": {"epsilon": 0.5},
            "scale-per-row": {"scale": (4, 1)},
            "shift-per-row": {"shift": (4, 1)},
        },
        ("offset", "tiny"),
    ),
    "layer-norm-of-sum": Pattern(
        "{s} = x + x2 + b; y = layer_norm({s}, scale, shift, axis={axis})",
        {"x": _CUBE, "x2": _CUBE, "b": (4,), "scale": (4,), "shift": (4,)},
        {"s": "_s", "axis": -1},
        {"sum-shown": {"s": "s"}, "skip-broadcast": {"x2": (1, 4, 4)}, "per-row": {"b": (4, 1)}},
        ("offset",),
    ),
    "rms-norm": Pattern(
        "_m = mean(x ** {power}, axis={axis}, keepdims={keep}); "
        "y = x / sqrt(_m + {epsilon}) * scale",
        {"x": _CUBE, "scale": (4,)},
        {"axis": -1, "keep": True, "power": 2, "epsilon": 1e-6},
        {
            "middle-axis": {"axis": 1},
            "first-axis": {"axis": 0},
            "no-keepdims": {"keep": False},
            "fourth-power": {"power": 4},
            "large-epsilon": {"epsilon": 0.5},
            "scale-per-row": {"scale": (4, 1)},
        },
        ("tiny",),
    ),
    "l2-normalise": Pattern(
        "y = x / sqrt(maximum(sum(x ** {power}, axis={axis}, keepdims={keep}), {floor}))",
        {"x": _CUBE},
        {"axis": -1, "keep": True, "power": 2, "floor": 1e-4},
        {"first-axis": {"axis": 0}, "no-keepdims": {"keep": False}, "high-floor": {"floor": 9}},
    ),
    "gelu-erf": Pattern(
        "y = x * (erf(x / {root}) + {one}) * {half}",
        {"x": _SQUARE},
        {"root": 1.4142135623730951, "one": 1, "half": 0.5},
        {"root": {"root": 1.414}, "one": {"one": 1.001}, "half": {"half": 0.501}},
        ("large",),
    ),
    "gelu-tanh": Pattern(
        "y = x * {half} * (tanh((x + x ** {power} * {cubic}) * {slope}) + 1)",
        {"x": _SQUARE},
        {"half": 0.5, "power": 3, "cubic": 0.044715, "slope": 0.7978845608028654},
        {"cubic": {"cubic": 0.0447}, "slope": {"slope": 0.797}, "square": {"power": 2}},
        ("large",),
    ),
    "bias-gelu": Pattern(
        "y = gelu(x + b, approximate={tanh})",
        {"x": _SQUARE, "b": _ROW},
        {"tanh": False},
        {"tanh": {"tanh": True}, **_PER_COLUMN},
    ),
    "swish": Pattern(
        "y = {gated} * sigmoid(x * c)",
        {"x": _SQUARE, "c": ()},
        {"gated": "x"},
        {"per-column": {"c": _ROW}, "adds-axes": {"c": (1, 1, 1)}, "other": {"gated": "(x + 1)"}},
        fills={"c": 1.702},
    ),
    "hardswish": Pattern(
        "y = x * clip(x + {shift}, 0, {top}) / {divisor}",
        {"x": _SQUARE},
        {"shift": 3, "top": 6, "divisor": 6},
        {"shift": {"shift": 3.01}, "top": {"top": 5}, "divisor": {"divisor": 6.01}},
    ),
    "softplus": Pattern(
        "y = log(exp(x) + {one})", {"x": _SQUARE}, {"one": 1}, {"one": {"one": 1.001}}
    ),
    "leaky-relu": Pattern(
        "y = maximum(x, x * {slope})",
        {"x": _SQUARE},
        {"slope": 0.25},
        {"steep": {"slope": 2}, "negative": {"slope": -0.5}},
    ),
    "softmax": Pattern(
        "_e = exp(x - max(x, axis={axis}, keepdims=True)); "
        "y = _e / sum(_e, axis={second}, keepdims={keep})",
        {"x": _CUBE},
        {"axis": -1, "second": -1, "keep": True},
        {"max-axis": {"axis": 1}, "sum-axis": {"second": 1}, "no-keepdims": {"keep": False}},
        ("large", "offset"),
    ),
    "log-of-softmax": Pattern(
        "y = log(softmax(x + b, axis={axis}))",
        {"x": _CUBE, "b": (4,)},
        {"axis": -1},
        {"first-axis": {"axis": 0}, "per-row": {"b": (4, 1)}},
    ),
    "attention": Pattern(
        "_s = x @ permute_dims(x2, axes={axes}) {scaled} + mask; y = softmax(_s, axis={axis}) @ x3",
        {"x": (1, *_CUBE), "x2": (1, *_CUBE), "x3": (1, *_CUBE), "mask": (1, 1, 4, 4)},
        {"axes": [0, 1, 3, 2], "scaled": "/ 2", "axis": -1},
        {
            "softmax-axis": {"axis": 2},
            "heads-swapped": {"axes": [0, 2, 3, 1]},
            "other-scale": {"scaled": "* 0.3"},
            "mask-per-row": {"mask": (1, 1, 4, 1)},
            "shared-keys": {"x2": (1, 1, 4, 4)},
        },
        domains={"x": _SMALL, "x2": _SMALL},
    ),
    "conv-batch-norm": Pattern(
        f"{{c}} = conv(x, w, b); _n = batch_norm({{c}}, {_NORMED}, epsilon={{epsilon}}); "
        "y = {then}",
        {**_CONV, **_NORM},
        {"c": "_c", "epsilon": 1e-5, "then": "relu(_n)"},
        {
            "conv-shown": {"c": "c"},
            "large-epsilon": {"epsilon": 0.5},
            **_activations("clip(_n, 0, 6)", "leaky_relu(_n, alpha=0.25)", "hardsigmoid(_n)"),
        },
        domains={"variance": POSITIVE},
    ),
    "conv-transpose-batch-norm": Pattern(
        f"y = batch_norm(conv_transpose(x, w, b, strides={{strides}}), {_NORMED})",
        {**_CONV, "x": (1, 4, 3, 3), **_NORM},
        {"strides": 1},
        {"strided": {"strides": 2}},
        domains={"variance": POSITIVE},
    ),
    "conv-add": Pattern("y = relu(conv(x, w, b) + c)", {**_CONV, "c": _CHANNELS}, {}, _PER_CHANNEL),
    "conv-multiply": Pattern("y = conv(x, w, b) * c", {**_CONV, "c": _CHANNELS}, {}, _PER_CHANNEL),
    "conv-residual": Pattern(
        "y = relu(conv(x, w, b) + x2)",
        {**_CONV, "x2": (1, 4, 4, 4)},
        misses={"broadcast": {"x2": (1, 4, 1, 1)}, "larger-batch": {"x2": (2, 4, 4, 4)}},
    ),
    "pad-conv": Pattern(
        'y = conv(pad(x, widths=[[0, 0], [0, 0], [1, 2], [0, 1]], mode="{mode}", value={v}), w, b)',
        _CONV,
        {"mode": "constant", "v": 0},
        {"ones": {"v": 1}, "reflect": {"mode": "reflect"}},
    ),
    "pad-pool": Pattern(
        "_p = pad(x, widths=[[0, 0], [0, 0], [1, 1], [1, 1]], value={value}); "
        "y = {pool}(_p, window=[2, 2], strides=1{more})",
        {"x": _IMAGE},
        {"pool": "max_pool", "value": 0, "more": ""},
        {
            "average": {"pool": "avg_pool"},
            "ones": {"value": 1},
            "same": {"more": ', padding="same"'},
        },
    ),
    "pad-average": Pattern(
        "_p = pad(x, widths=[[0, 0], [0, 0], [1, 1], [1, 1]]); "
        "y = avg_pool(_p, window=[3, 3], strides=1, padding={padding}, count_padding={count})",
        {"x": _IMAGE},
        {"padding": [[1, 1], [1, 1]], "count": False},
        {"counted": {"count": True}, "same": {"padding": '"same"'}},
    ),
    "matmul-bias": Pattern(
        "_z = x @ w + b; y = {then}",
        {**_PRODUCT, "b": _ROW},
        {"then": "relu(_z)"},
        {
            "batched": {"x": (2, 8, 8)},
            "vector": {"x": _ROW},
            **_PER_COLUMN,
            **_activations("tanh(_z)", "leaky_relu(_z, alpha=0.25)"),
        },
    ),
    "matmul-scale": Pattern(
        "y = ({before}) @ w {after}",
        {**_PRODUCT, "c": ()},
        {"before": "x * c", "after": "/ 3"},
        {"per-column": {"c": _ROW}, "adds-axes": {"c": (1, 1, 1)}, "inverse": {"before": "c / x"}},
        domains={"x": DIVISOR},
    ),
    "matmul-batch-norm": Pattern(
        f"y = batch_norm(x @ w, {_NORMED}, epsilon={{epsilon}})",
        {"x": (4, 8), "w": (8, 4), **_NORM},
        {"epsilon": 1e-5},
        {"batched": {"x": (2, 4, 8)}, "large-epsilon": {"epsilon": 0.5}},
        domains={"variance": POSITIVE},
    ),
    "transposed-matmul": Pattern(
        "y = permute_dims(x, axes={left}) @ permute_dims(w, axes={right})",
        {"x": _CUBE, "w": _CUBE},
        {"left": [0, 2, 1], "right": [0, 2, 1]},
        {"left-batch": {"left": [1, 0, 2]}, "right-batch": {"right": [1, 2, 0]}},
    ),
    "transposed-matvec": Pattern(
        "y = permute_dims(x, axes=[1, 0]) @ w",
        {"x": _SQUARE, "w": _ROW},
        misses={"column": {"w": _COLUMN}, "batched": {"w": (2, 8, 1)}},
    ),
    "clip-after-relu": Pattern(
        "y = clip(relu(x), {low}, {high})",
        {"x": _SQUARE},
        {"low": -1, "high": 2},
        {"positive-low": {"low": 0.5}, "negative-high": {"high": -0.5}},
        ("inf",),
    ),
    "clip-after-clip": Pattern(
        "y = clip(clip(x, -1, 1), {low}, 2)",
        {"x": _SQUARE},
        {"low": 0},
        {"disjoint": {"low": 2}},
        dtypes=_WITH_INTEGERS,
    ),
    "minimum-of-maximum": Pattern(
        "y = minimum(maximum(x, {low}), c)",
        {"x": _SQUARE, "c": ()},
        {"low": 0},
        {"crossed": {"low": 2}, "adds-axes": {"c": (1, 1, 1)}},
        fills={"c": 1},
        dtypes=_WITH_INTEGERS,
    ),
    "cast-chain": Pattern(
        'y = astype(astype(x * 8, dtype="{through}"), dtype="{dtype}") + x',
        {"x": _SQUARE},
        {"through": "float64"},
        {name: {"through": name} for name in ("float16", "int32", "int8", "bool")},
    ),
    "integer-cast-chain": Pattern(
        'y = astype(astype(x * 9, dtype="{through}"), dtype="{dtype}") + x',
        {"x": _SQUARE},
        {"through": "int64"},
        {name: {"through": name} for name in ("float32", "int16", "bool")},
        dtypes=("int32", "int64"),
    ),
    "transpose-chain": Pattern(
        "_t = permute_dims(x, axes=[1, 2, 0]); y = permute_dims({middle}, axes={back})",
        {"x": _CUBE, "c": (4,)},
        {"middle": "_t + c", "back": [2, 0, 1]},
        {
            "not-inverse": {"back": [1, 2, 0]},
            "per-row": {"c": (4, 1)},
            "softmax": {"middle": "softmax(_t + c, axis=1)"},
            "sum": {"middle": "sum(_t + c, axis=0, keepdims=True)"},
            "concat": {"middle": "concat(_t, _t + c, axis=-1)"},
        },
    ),
    "reshape-chain": Pattern(
        "_r = reshape(x, shape=[4, 6]); y = reshape({middle}, shape={shape})",
        {"x": (2, 3, 4)},
        {"middle": "reshape(_r, shape=[-1])", "shape": [2, 3, 4]},
        {"other": {"shape": [4, 3, 2]}, "transposed": {"middle": "permute_dims(_r, axes=[1, 0])"}},
        dtypes=_WITH_INTEGERS,
    ),
    "split-concat": Pattern(
        "_a, _b = split(x, sections=2, axis=1); y = concat({parts}, axis={axis})",
        {"x": _CUBE},
        {"parts": "_a, _b", "axis": 1},
        {"swapped": {"parts": "_b, _a"}, "other-axis": {"axis": 2}},
    ),
    "whole-slice": Pattern(
        "y = slice(x + x, starts=[{start}], stops=[None], steps=[{step}]) * x",
        {"x": _SQUARE},
        {"start": 0, "step": 1},
        {"last": {"start": -1}, "one-step": {"step": 8}},
    ),
    "times-one": _identity("_t * {neutral}", 1, 1.001),
    "plus-zero": _identity("_t + {neutral}", 0, 0.001),
    "over-one": _identity("_t / {neutral}", 1, 1.001),
    "zero-minus": _identity("{neutral} - _t", 0, 0.001),
    "times-zero": Pattern(
        "y = x * c + 1", {"x": _SQUARE, "c": ()}, strains=("inf", "nan"), fills={"c": 0}
    ),
    "minus-itself": Pattern("y = x - x + 1", {"x": _SQUARE}, strains=("inf", "nan")),
    "over-itself": Pattern("y = x / x + 1", {"x": _SQUARE}, strains=("zeros", "inf")),
    "times-reciprocal": Pattern(
        "y = ({one} / x) * x2",
        {"x": _SQUARE, "x2": _SQUARE},
        {"one": 1},
        {"two": {"one": 2}, "broadcast": {"x2": _ROW}},
        domains={"x": DIVISOR},
    ),
    "integer-rescale": Pattern(
        "y = {divide}({one}, x) * x2",
        {"x": _SQUARE, "x2": _SQUARE},
        {"divide": "trunc_divide", "one": 1},
        {"seven": {"one": 7}, "floor": {"divide": "floor_divide"}},
        domains={"x": DIVISOR},
        dtypes=("int32", "int64"),
    ),
    "log-of-pow": Pattern(
        "y = log(x ** {power})", {"x": _SQUARE}, {"power": 2}, {"fourth": {"power": 4}}, ("zeros",)
    ),
    "root-of-square": Pattern(
        "y = {root}", {"x": _SQUARE}, {"root": "sqrt(x * x)"}, {"pow": {"root": "(x ** 2) ** 0.5"}}
    ),
    "exp-of-log": Pattern(
        "y = exp(log(x))", {"x": _SQUARE}, strains=("outside",), domains={"x": POSITIVE}
    ),
    "not-of-less": Pattern(
        "y = where(logical_not(less(x, x2)), x2 + 1, x2)",
        {"x": _SQUARE, "x2": _SQUARE},
        misses={"broadcast": {"x2": _ROW}},
        strains=("nan",),
    ),
    "sum-of-sum": Pattern(
        "y = sum(sum(x, axis={axis}, keepdims={keep}), axis=1)",
        {"x": _CUBE},
        {"axis": 2, "keep": True},
        {"first-axis": {"axis": 0}, "no-keepdims": {"keep": False}},
        dtypes=_WITH_INTEGERS,
    ),
    "common-subexpression": Pattern(
        "y = leaky_relu(x, alpha=0.25) + softmax(x, axis=1) + {again}",
        {"x": _CUBE},
        {"again": "softmax(x, axis=1)"},
        {"axis": {"again": "softmax(x, axis=0)"}, "alpha": {"again": "leaky_relu(x, alpha=0.5)"}},
    ),
    "constant-folding": Pattern(
        "y = x + {folded}",
        {"x": _ROW, "b": _ROW, "c": _ROW},
        {"folded": "b * c"},
        {name: {"folded": f"{name}(b, c)"} for name in ("remainder", "fmod", "floor_divide")},
        domains={"c": DIVISOR},
        dtypes=_WITH_INTEGERS,
    ),
}
