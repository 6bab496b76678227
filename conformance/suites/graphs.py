"""The suite `graphs`: the patterns that optimisers rewrite, and near misses that they must not."""

import ast
import zlib
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np

from conformance.dtypes import FLOATS, narrow
from conformance.ops import PUBLIC
from conformance.ops.samples import ANY
from conformance.suites import data
from conformance.suites.case import Case, Contents
from conformance.suites.graphs_patterns import PATTERNS, Pattern

SUITE = "graphs"
PLAIN = "plain"

_SYMBOLS = {
    "Add": "add",
    "Sub": "subtract",
    "Mult": "multiply",
    "Div": "divide",
    "Pow": "pow",
    "MatMult": "matmul",
}
_KINDS = {kind.name: kind for kind in (*data.MAGNITUDES, *data.ELEMENTWISE)}


def cases(ops: Sequence[str] = (), dtypes: Sequence[str] = ()) -> Iterator[Case]:
    """Lists the cases, which costs no tracing and no data."""
    for name, pattern in PATTERNS.items():
        for dtype in pattern.dtypes:
            if dtypes and dtype not in dtypes:
                continue
            for variant, constant, kind in _variants(pattern, dtype):
                used = _operators(pattern.text(variant, dtype))
                if ops and set(ops).isdisjoint(used):
                    continue
                label = ("constant" if constant else "variable") + f"-{kind}" * (kind != "ordinary")
                case = f"{SUITE}/{name}/{dtype}/{variant}/{label}"
                build = partial(_build, case, name, dtype, variant, constant, kind)
                yield Case(case, SUITE, "+".join(used), dtype, build)


def _variants(pattern: Pattern, dtype: str) -> Iterator[tuple[str, bool, str]]:
    """Each variant, whether its weights are constants, and the kind of data in its `x`."""
    has_weights = any(not name.startswith("x") for name in pattern.shapes)
    both = (True, False) if has_weights else (False,)
    first = dtype == pattern.dtypes[0]
    for constant in both:
        yield PLAIN, constant, "ordinary"
    for miss in pattern.misses:
        for constant in both if first else both[:1]:
            yield miss, constant, "ordinary"
    if first:
        yield from ((PLAIN, has_weights, kind) for kind in pattern.strains)


@cache
def _operators(text: str) -> tuple[str, ...]:
    def used(node: ast.AST) -> Iterator[str]:
        for child in ast.iter_child_nodes(node):
            yield from used(child)
        match node:
            case ast.BinOp(op=op):
                yield _SYMBOLS[type(op).__name__]
            case ast.UnaryOp(operand=ast.Name() | ast.Call()):
                yield "negative"
            case ast.Call(func=ast.Name(id=name)) if name in PUBLIC:
                yield name

    return tuple(dict.fromkeys(used(ast.parse(text))))


def _build(case: str, name: str, dtype: str, variant: str, constant: bool, kind: str) -> Contents:
    pattern = PATTERNS[name]
    random = np.random.Generator(np.random.PCG64(zlib.crc32(case.encode())))
    inputs = {}
    for operand, shape in pattern.shapes_in(variant).items():
        draw = data.Draw(random, shape, dtype, pattern.domains.get(operand, ANY))
        if operand in pattern.fills:
            values = np.full(shape, pattern.fills[operand])
        else:
            values = (
                _KINDS[kind].fill(draw) if operand == "x" and dtype in FLOATS else draw.ordinary()
            )
        inputs[operand] = narrow(np.asarray(values), dtype)
    weights = frozenset(operand for operand in inputs if constant and not operand.startswith("x"))
    return Contents(pattern.text(variant, dtype), inputs, weights)
