"""Matrix products, and the layers that are made of them."""

import math
import re
from collections import Counter
from typing import Any

import numpy as np

from conformance.bounds.sums import contracted
from conformance.dtypes import BOOL, FLOATS, Array
from conformance.ops import samples
from conformance.ops.axes import (
    along,
    as_rows,
    axes_of,
    axis_of,
    permuted,
    reshaped,
    spread_to,
    transposed,
    unbroadcast,
)
from conformance.ops.conventions import Choice
from conformance.ops.marks import leeway
from conformance.ops.operator import broadcast_shapes, composite, primitive, require
from conformance.ops.samples import ANY, UNIT, edge, long, main
from conformance.ops.shapes import taken_from
from conformance.ops.tracing import Tensor, table, xp
from conformance.program import Shape, Spec

_MULTIPLIES: dict[str, Any] = {"dtypes": (*FLOATS, "int32", "int64")}


def _matmul_spec(x1: Tensor, x2: Tensor) -> Spec:
    inner = x2.shape[-2:][:1]
    require(x1.ndim and x2.ndim and x1.shape[-1:] == inner, f"cannot multiply {x1} by {x2}")
    columns = x2.shape[-1:] if x2.ndim > 1 else ()
    return (*broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), *x1.shape[-2:-1], *columns), x1.dtype


@primitive(
    _matmul_spec,
    contracted,
    samples=[
        main("k33", (4, 33), (33, 7)),
        edge("batched", (2, 1, 3, 4), (3, 4, 2)),
        edge("vector-left", (7,), (7, 16)),
        edge("vector-right", (2, 3, 67), (67,)),
        edge("dot", (16,), (16,)),
        edge("k1", (3, 1), (1, 4)),
        edge("k0", (3, 0), (0, 4)),
        edge("no-rows", (0, 3), (3, 4)),
        long("k257", (4, 257), (257, 4)),
        long("k4096", (8, 4096), (4096, 8)),
        long("67x130x35", (67, 130), (130, 35)),  # fast paths start where every side fills a tile
    ],
    **_MULTIPLIES,
)
def matmul(x1: Array, x2: Array) -> Any:
    return x1 @ x2


@matmul.differentiated
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    left = reshaped(a, (1, a.size)) if a.ndim == 1 else a
    right = reshaped(b, (b.size, 1)) if b.ndim == 1 else b
    g = reshaped(g, _matmul_spec(left, right)[0])
    by_left, by_right = g @ transposed(right), transposed(left) @ g
    return (
        reshaped(unbroadcast(by_left, left.shape), a.shape),
        reshaped(unbroadcast(by_right, right.shape), b.shape),
    )


def _contract(a: Tensor, left: str, b: Tensor, right: str, keep: str) -> tuple[Tensor, str]:
    """The product of two labelled tensors, summed over the shared labels that are not kept."""
    length = dict(zip(left + right, a.shape + b.shape, strict=True))
    batch = "".join(c for c in left if c in right and c in keep)
    inner = "".join(c for c in left if c in right and c not in keep)
    rows = "".join(c for c in left if c not in right)
    columns = "".join(c for c in right if c not in left)

    def grouped(x: Tensor, labels: str, *groups: str) -> Tensor:
        x = permuted(x, tuple(labels.index(c) for c in "".join(groups)))
        return reshaped(x, tuple(math.prod(length[c] for c in group) for group in groups))

    product = grouped(a, left, batch, rows, inner) @ grouped(b, right, batch, inner, columns)
    labels = batch + rows + columns
    return reshaped(product, tuple(length[c] for c in labels)), labels


def _labels(equation: str, xs: tuple[Tensor, ...]) -> tuple[list[str], str]:
    """Each operand's labels and the result's, with digits for the axes of an ellipsis."""
    equation = equation.replace(" ", "")
    term = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
    require(
        re.fullmatch(f"{term}(,{term})*(->{term})?", equation[:200]), "the equation is malformed"
    )
    given, arrow, result = equation.partition("->")
    terms = given.split(",")
    require(len(terms) == len(xs), f"the equation has {len(terms)} operands, not {len(xs)}")
    extra = [x.ndim - len(t) + 3 if "..." in t else 0 for t, x in zip(terms, xs, strict=True)]
    dots = "0123456789"[: max(extra)]
    terms = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, extra, strict=True)]
    require(
        [len(t) for t in terms] == [x.ndim for x in xs], f"the equation does not fit {list(xs)}"
    )
    once = sorted(c for c, n in Counter("".join(terms)).items() if n == 1 and c.isalpha())
    result = result.replace("...", dots) if arrow else dots + "".join(once)
    valid = len(set(result)) == len(result) and set(result) <= set("".join(terms))
    require(valid, "the result repeats a label or has one that no operand has")
    return terms, result


def _diagonals(x: Tensor, labels: str) -> tuple[Tensor, str]:
    for label in dict.fromkeys(labels):
        axes = tuple(a for a, c in enumerate(labels) if c == label)
        if len(axes) > 1:
            n = x.shape[axes[0]]
            rows = as_rows(x, axes)
            x = taken_from(rows, np.arange(n) * sum(n**k for k in range(len(axes))), rows.ndim - 1)
            labels = labels.replace(label, "") + label
    return x, labels


@composite(
    samples=[
        main("batched", (2, 3, 16), (2, 16, 4), equation="bij,bjk->bik"),
        edge("transposed", (4, 7), (3, 7), equation="ik,jk->ji"),
        edge("outer", (4,), (7,), equation="i,j->ij"),
        edge("diagonal", (4, 4), equation="ii->i"),
        edge("trace", (4, 4), equation="ii"),
        edge("ellipsis", (2, 3, 4), (4, 2), equation="...j,jk->...k"),
        edge("three", (2, 3), (3, 4), (4, 2), equation="ab,bc,cd->ad"),
    ],
    **_MULTIPLIES,
)
def einsum(*xs: Tensor, equation: str) -> Any:
    terms, result = _labels(equation, xs)
    length: dict[str, int] = {}
    for labels, x in zip(terms, xs, strict=True):
        own = set(zip(labels, x.shape, strict=True))
        require(len(own) == len(set(labels)), f"a repeated label has two lengths in {x}")
        for label, n in own:
            length[label] = broadcast_shapes((length.get(label, 1),), (n,))[0]
    whole = [spread_to(x, tuple(length[c] for c in t)) for t, x in zip(terms, xs, strict=True)]
    (y, labels), *rest = map(_diagonals, whole, terms)
    for position, (x, its) in enumerate(rest):
        y, labels = _contract(y, labels, x, its, result + "".join(terms[position + 2 :]))
    unused = tuple(a for a, c in enumerate(labels) if c not in result)
    y = xp.sum(y, axis=unused) if unused else xp.copy(y)
    left = [c for c in labels if c in result]
    return permuted(y, tuple(left.index(c) for c in result))


@composite(
    samples=[
        main("two-axes", (3, 4, 7), (4, 7, 2)),
        edge("chosen-axes", (4, 3, 2), (2, 5, 4), axes=((0, -1), (2, 0))),
        edge("outer", (3,), (2, 4), axes=0),
    ],
    **_MULTIPLIES,
)
def tensordot(x1: Tensor, x2: Tensor, *, axes: int | tuple[Shape, Shape] = 2) -> Tensor:
    if isinstance(axes, int):
        require(0 <= axes <= min(x1.ndim, x2.ndim), f"cannot contract {axes} axes")
        axes = tuple(range(x1.ndim - axes, x1.ndim)), tuple(range(axes))
    first, second = axes_of(x1.ndim, axes[0]), axes_of(x2.ndim, axes[1])
    matching = [x1.shape[a] for a in first] == [x2.shape[a] for a in second]
    require(matching, f"the contracted axes of {x1} and {x2} differ")
    left = "".join(chr(ord("a") + a) for a in range(x1.ndim))
    right = "".join(
        left[first[second.index(a)]] if a in second else chr(ord("A") + a) for a in range(x2.ndim)
    )
    return _contract(x1, left, x2, right, "")[0]


@composite(
    samples=[
        main("n33", (5, 33), (5, 33)),
        edge("broadcast", (3, 1, 7), (4, 7)),
        edge("other-axis", (7, 4), (7, 4), axis=-2),
        long("n2049", (2, 2049), (2, 2049)),
    ],
    **_MULTIPLIES,
)
def vecdot(x1: Tensor, x2: Tensor, *, axis: int = -1) -> Any:
    lengths = {x.shape[axis_of(x.ndim, axis)] for x in (x1, x2)}
    require(len(lengths) == 1 and (axis < 0 or x1.ndim == x2.ndim), f"{x1} and {x2} do not pair up")
    return xp.sum(x1 * x2, axis=axis)


@composite(
    samples=[
        main("k33", (4, 33), (7, 33), (7,)),
        edge("no-bias", (3, 16), (4, 16)),
        edge("rank3", (2, 3, 7), (4, 7), (4,)),
        long("k1024", (4, 1024), (8, 1024), (8,)),
        long("67x130x35", (67, 130), (35, 130), (35,)),
    ]
)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    require(weight.ndim == 2, f"the weight must be a matrix of outputs by inputs, not {weight}")
    if bias is None:
        return x @ transposed(weight)
    require(bias.shape == weight.shape[:1], f"the bias {bias} does not fit the weight {weight}")
    return with_bias(x @ transposed(weight), bias, weight.shape[1])


def with_bias(total: Tensor, bias: Tensor, terms: int) -> Tensor:
    # An accumulator that starts from the bias rounds it again with every term.
    return leeway(total + bias, bias, terms)


_MASKED_ROW = Choice(
    "attention-masked-row",
    {
        "nan": "A query that may attend to nothing gives NaN, as its softmax does.",
        "zero": "A query that may attend to nothing gives zeros.",
    },
)
_QKV = ((1, 2, 4, 8), (1, 2, 7, 8), (1, 2, 7, 8))


@composite(
    operand_dtypes={"mask": BOOL + FLOATS},
    samples=[
        main("plain", *_QKV),
        edge("causal", (2, 1, 7, 4), (2, 1, 7, 4), (2, 1, 7, 4), causal=True),
        edge("causal-wide", *_QKV, causal=True),
        edge("mask", *_QKV, samples.mask(4, 7)),
        edge("additive-mask", *_QKV, (4, 7)),
        edge("scale", *_QKV, scale=0.3),
        long("n257", (1, 1, 2, 16), (1, 1, 257, 16), (1, 1, 257, 16)),
        long("causal-n67", *[(1, 1, 67, 16)] * 3, causal=True),
    ],
)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Any:
    require(min(query.ndim, key.ndim, value.ndim) >= 2, "needs tensors of [..., length, depth]")
    scores = (query @ transposed(key)) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = xp.where(mask, scores, -math.inf) if mask.dtype == "bool" else scores + mask
    if causal:
        scores = xp.where(table(np.tri(*scores.shape[-2:], dtype=bool), "bool"), scores, -math.inf)
    if mask is not None:
        blind = xp.all(xp.equal(scores, -math.inf), axis=-1, keepdims=True)
        if _MASKED_ROW.pick(blind) == "zero":
            return xp.where(blind, 0, xp.softmax(xp.where(blind, 0, scores))) @ value
    return xp.softmax(scores) @ value


@composite(
    domains=(ANY, UNIT, UNIT),
    samples=[
        main("halves", (2, 2, 3, 8), (3, 4), (3, 4)),
        edge("interleaved", (1, 2, 7, 4), (7, 2), (7, 2), interleaved=True),
    ],
)
def rotary_embedding(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool = False) -> Any:
    require(x.ndim and x.shape[-1] % 2 == 0, f"the last axis of {x} must be even")
    last, depth = x.ndim - 1, x.shape[-1]
    if interleaved:
        a, b = along(x, last, 0, depth, 2), along(x, last, 1, depth, 2)
    else:
        a, b = along(x, last, 0, depth // 2), along(x, last, depth // 2, depth)
    pair = a * cos - b * sin, a * sin + b * cos
    return reshaped(xp.stack(*pair, axis=-1) if interleaved else xp.concat(*pair, axis=-1), x.shape)
