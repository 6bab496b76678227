"""Marking where each of a program's operators begins and ends.

Rounding to a narrow dtype happens there, overflow is excused there, and it is there that a
gradient stops being defined. Inside, an operator is its formula and nothing is excused.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.storage import stored
from conformance.dtypes import ALL, FLOATS, FORMATS, Array, widen
from conformance.ops import OPS, PUBLIC
from conformance.ops.conventions import NoSlope
from conformance.ops.marks import first_spec
from conformance.ops.operator import composite, primitive
from conformance.ops.tracing import Mode, Tensor, current, xp
from conformance.program import Node, Program, constant_array
from conformance.transforms.differentiate import Gradients, pull_back
from conformance.transforms.rewrite import copy, rewrite, with_attrs

_ANY: dict[str, Any] = {"dtypes": ALL, "operand_dtypes": {"xs": ALL}, "public": False}


@primitive(first_spec, lambda step, evaluate, x: stored(step, x), dtypes=ALL, public=False)
def store(x: Array) -> Array:
    return x


store.differentiated(lambda g, y, x: store(g))


def _either_zero(step: Step, evaluate: Evaluate, x: Ball) -> Ball:
    zero = (x.mid == 0) & (x.radius == 0)
    if not zero.any():
        return x
    return Ball(x.mid, np.where(zero, step.tiny, x.radius), finite=x.finite, stored=x.stored)


@primitive(first_spec, _either_zero, derivative=lambda g, y, x: g, public=False)
def unsigned_zero(x: Array) -> Array:
    """A computed zero may have either sign, which matters to whatever divides by it."""
    return x


def _admitted(step: Step, evaluate: Evaluate, g: Ball, y: Ball, *xs: Ball, singular: bool) -> Ball:
    g = stored(step, g)
    if step.arithmetic.is_hypothesis:  # its wider radii do not make a gradient undefined
        y = Ball(y.mid, finite=y.finite)
    size = np.abs(y.mid) if y.rad is None else np.abs(y.mid) + y.rad
    beyond = size > FORMATS[step.dtype].largest
    if g.finite and y.finite and all(x.finite for x in xs):
        return g.unknown_where(beyond)
    if xs:
        beyond &= np.isfinite(y.mid) | (y.radius > 0)  # at a pole the slope is infinite too
    blank = beyond | y.unknown | ~np.isfinite(g.mid)
    if not singular:
        blank = blank | np.isnan(y.mid)
    for x in xs:
        blank = blank | ~np.isfinite(x.mid) | x.unknown
    return g.unknown_where(blank)


@primitive(first_spec, _admitted, **_ANY)
def admit(g: Array, y: Array, *xs: Array, singular: bool) -> Array:
    """A cotangent, unknown where the operator has no finite value to take the slope of."""
    return g


admit.differentiated(lambda h, _, g, *values, singular: admit(h, *values, singular=singular))


def _stored(x: Tensor) -> Tensor:
    result: Tensor = store(x) if x.dtype in FORMATS else x
    return result


@composite(several_results=True, **_ANY)
def whole(*xs: Tensor, of: str, values: tuple[Any, ...], masked: bool) -> list[Tensor]:
    """One operator of the program, with its operands and results stored in their dtypes."""
    op = OPS[of]
    results = op.apply([_stored(x) for x in xs], dict(zip(op.defaults, values, strict=True)))
    return [_stored(y) for y in results]


_MASKED_BY_WHERE = {
    name: NoSlope(f"masked-{name}", f"Where `where` passes over a {name} that has no slope,")
    for name, op in PUBLIC.items()
    if op.elementwise and name != "where"
}


@whole.differentiated
def _(gs: Gradients, ys: Sequence[Tensor], *xs: Tensor, of: str, values: Any, masked: bool) -> Any:
    op = OPS[of]
    attrs, operands = dict(zip(op.defaults, values, strict=True)), [_stored(x) for x in xs]
    watched = [x for x in operands if x.dtype in FLOATS] if op.elementwise else []
    admitted = [
        None
        if g is None
        else admit(g, y, *([] if of == "where" else watched), singular=op.singular_slopes)
        for g, y in zip(gs, ys, strict=True)
    ]
    wanted = [x.dtype in FLOATS for x in xs]
    gradients = list(pull_back(of, attrs, operands, ys, admitted, wanted))
    if masked and of in _MASKED_BY_WHERE:
        for position, raw in enumerate(pull_back(of, attrs, operands, ys, gs, wanted)):
            gradient = gradients[position]
            if raw is not None and gradient is not None and raw.shape == ys[0].shape:
                idle = xp.equal(gs[0], 0) & ~(xp.isfinite(raw) & xp.isfinite(ys[0]))
                gradients[position] = _MASKED_BY_WHERE[of].apply(idle, gradient)
    return [None if g is None else store(g) for g in gradients]


def _out_of_range(constant: Node) -> bool:
    """The target was given infinity, however widely it computes."""
    form = FORMATS.get(constant.attrs["dtype"])
    return bool(form and np.any(np.abs(constant.attrs["value"]) > form.largest))


def mark_boundaries(program: Program, mode: Mode) -> Program:
    ops = {node.op for node in program.walk()}
    given = {y for node in program.walk() if node.op == "constant" for y in node.outputs}
    given.update(program.inputs.values())

    def as_whole(node: Node, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        attrs = {"of": node.op, "values": tuple(node.attrs.values()), "masked": "where" in ops}
        return current().emit("whole", operands, attrs, node.outputs)

    def visit(node: Node, operands: list[Tensor]) -> Sequence[Tensor]:
        if node.op == "grad":
            gradients = copy(node, operands)
            return [as_whole(Node("copy", (), {}, (g,)), [g])[0] for g in gradients]
        if node.op == "constant" and _out_of_range(node):
            return copy(with_attrs(node, value=widen(constant_array(node))), operands)
        if node.op not in OPS:
            return copy(node, operands)
        if OPS[node.op].reads_zero_sign:
            operands = [
                x if source in given or x.dtype not in FLOATS else unsigned_zero(x)
                for source, x in zip(node.inputs, operands, strict=True)
            ]
        return as_whole(node, operands)

    return rewrite(program, visit, mode)
