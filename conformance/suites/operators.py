"""The suite `operators`, generated from each operator's declaration."""

import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from conformance.dtypes import FLOAT8S, FLOATS, Array, name_of, narrow
from conformance.ops import PUBLIC, Op
from conformance.ops.operator import REQUIRED, flat
from conformance.ops.samples import ANY, Domain, Sample, edge, main
from conformance.ops.tracing import Builder, Mode, Tensor
from conformance.program import Spec
from conformance.suites import data
from conformance.suites.case import Case, Contents
from conformance.suites.data import Draw, Kind

SUITE = "operators"

_LENGTHS = (1, 2, 4, 7, 16, 33)
_COTANGENT = Domain(usual=(0.5, 1.5))
_EVERY_OPERAND = -1


def cases(ops: Sequence[str] = (), dtypes: Sequence[str] = ()) -> Iterator[Case]:
    """Lists the cases, which costs no tracing and no data."""
    for op in PUBLIC.values():
        if ops and op.name not in ops:
            continue
        for dtype in op.dtypes:
            if dtypes and dtype not in dtypes:
                continue
            for number, sample in enumerate(samples_of(op)):
                for label, (kind, _) in _kinds(op, number, dtype).items():
                    if kind.needs(domain_of(op, 0), dtype) or label != kind.name:
                        name = f"{SUITE}/{op.name}/{dtype}/{sample.label}/{label}"
                        yield Case(
                            name,
                            SUITE,
                            op.name,
                            dtype,
                            partial(_build, name, op.name, number, dtype, label),
                        )


@cache
def samples_of(op: Op) -> list[Sample]:
    """Its own and, if it is elementwise, lengths on both sides of each vector width."""
    count = len(op.operands)
    plain = op.elementwise and count <= 2 and REQUIRED not in op.defaults.values()
    if not plain or any(sample.label == "n67" for sample in op.samples):
        return list(op.samples)
    usual = [main("n67", *[(67,)] * count), *(edge(f"n{n}", *[(n,)] * count) for n in _LENGTHS)]
    usual += [edge("rank0", *[()] * count), edge("empty", *[(2, 0)] * count)]
    if count == 2:
        usual += [
            edge("broadcast-both", (3, 1, 7), (4, 1)),
            edge("scalar-first", (), (2, 17)),
            edge("scalar-second", (2, 17), ()),
        ]
    return [*usual, *op.samples]


def domain_of(op: Op, position: int) -> Domain:
    return op.domains[position] if position < len(op.domains) else ANY


@lru_cache(maxsize=64)
def _kinds(op: Op, number: int, dtype: str) -> dict[str, tuple[Kind, int]]:
    """By label: each kind that a sample meets in this dtype, and the operand that it fills."""
    sample = samples_of(op)[number]
    filled = [position for position, x in enumerate(sample.operands) if isinstance(x, tuple)]
    if sample.dtypes and dtype not in sample.dtypes:
        return {}
    first = _EVERY_OPERAND if op.elementwise or not filled else filled[0]
    kinds = {kind.name: (kind, first) for kind in _kinds_for(op, sample, number, dtype)}
    if not filled:
        return {name: pair for name, pair in kinds.items() if name == "ordinary"}
    if sample.role == "main" and dtype in FLOATS and not op.elementwise:
        for position in filled[: len(filled) if dtype == "float32" else 1]:
            suffix = f"-in-{_operand_names(op, sample)[position]}" if len(filled) > 1 else ""
            kinds.update((kind.name + suffix, (kind, position)) for kind in data.SPECIALS)
    return kinds


def _kinds_for(op: Op, sample: Sample, number: int, dtype: str) -> Sequence[Kind]:
    if sample.role == "long":
        return (
            data.LONG if dtype in FLOATS and dtype != "float64" else data.LONG[: dtype == "float64"]
        )
    if sample.role == "edge":
        # Shapes and attributes seldom interact with the dtype, so the other dtypes take turns.
        usable = [
            d
            for d in sample.dtypes or op.dtypes
            if d in (*FLOATS, "int32", "int64", "uint8", "bool")
        ]
        turn = usable[1:][number % len(usable[1:])] if len(usable) > 1 else None
        few = not any(s.role == "main" for s in samples_of(op))
        if dtype not in (usable[0], turn) and not few:
            return ()
        sized = all(math.prod(x) > 2 for x in sample.operands[:1] if isinstance(x, tuple))
        strained = dtype == "float32" and sized and not op.elementwise and not op.replay
        return (data.ORDINARY, data.TIES, data.NAN_IN_ROWS) if strained else (data.ORDINARY,)
    if dtype == "bool" or dtype in FLOAT8S:
        return (data.ORDINARY,)
    if dtype not in FLOATS:
        divides = dtype == "int32" and domain_of(op, 1).nonzero
        ties = [data.TIES] * (dtype == "int32")
        return (*data.WHOLE_NUMBERS, *ties, *(data.BAD_DIVISIONS if divides else ()))
    return (*data.MAGNITUDES, *(data.ELEMENTWISE if op.elementwise else data.ROW_WISE))


def _operand_names(op: Op, sample: Sample) -> list[str]:
    count = len(sample.operands)
    return [f"x{n + 1}" for n in range(count)] if op.variadic else list(op.operands[:count])


def _build(name: str, op_name: str, number: int, dtype: str, label: str) -> Contents:
    op = PUBLIC[op_name]
    sample = samples_of(op)[number]
    kind, chosen = _kinds(op, number, dtype)[label]
    random = np.random.Generator(np.random.PCG64(zlib.crc32(name.encode())))
    inputs: dict[str, Array] = {}
    for position, (operand, given) in enumerate(
        zip(_operand_names(op, sample), sample.operands, strict=True)
    ):
        if isinstance(given, np.ndarray):
            inputs[operand] = narrow(given, dtype) if given.dtype.kind == "f" else given.copy()
            continue
        draw = Draw(random, given, dtype, domain_of(op, position))
        takes_it = (kind.every_operand or chosen in (position, _EVERY_OPERAND)) and kind.needs(
            draw.domain, dtype
        )
        inputs[operand] = narrow(
            np.asarray(kind.fill(draw) if takes_it else draw.ordinary()), dtype
        )
    order = min(kind.order, 1 if op.derivative is flat else op.checked_order)
    specs = tuple((operand, (x.shape, name_of(x))) for operand, x in inputs.items())
    text, cotangents = _program(op, number, dtype, specs, order)
    for cotangent, (shape, own) in cotangents.items():
        draw = Draw(random, shape, own, _COTANGENT)
        inputs[cotangent] = narrow(draw.signed(draw.ordinary()), own)
    return Contents(text, inputs)


@lru_cache(maxsize=64)
def _program(
    op: Op, number: int, dtype: str, operands: tuple[tuple[str, Spec], ...], order: int
) -> tuple[str, dict[str, Spec]]:
    """The program's text, and the cotangents that it needs as further inputs."""
    attrs = dict(samples_of(op)[number].attrs)
    if not operands:
        attrs["dtype"] = dtype
    with Builder(Mode()):
        results = op.apply([Tensor(*spec) for _, spec in operands], attrs)
    names = ["y", *(f"y{n + 1}" for n in range(1, len(results)))]
    lines = [f"{', '.join(names)} = {call_text(op.name, [name for name, _ in operands], attrs)}"]
    xs = {name: spec for name, spec in operands if spec[1] in FLOATS}
    if not order or not xs or results[0].dtype not in FLOATS:
        return lines[0], {}
    cotangents = {"dy": results[0].spec}
    lines.append(_grad_line("y", {f"d{x}": x for x in xs}, "dy"))
    # Second derivatives are symmetric, so each pair is taken once; and once through the cotangent.
    for position, x in enumerate(list(xs)[: 2 * (order - 1)]):
        by = [*list(xs)[position:], *["dy"] * (position == 0)]
        cotangents[f"v{x}"] = xs[x]
        lines.append(_grad_line(f"d{x}", {f"d{x}_d{other}": other for other in by}, f"v{x}"))
    return "\n".join(lines), cotangents


def _grad_line(y: str, named: dict[str, str], cotangent: str) -> str:
    xs = ", ".join(named.values())
    return f"{', '.join(named)} = grad({y}, {f'[{xs}]' if len(named) > 1 else xs}, {cotangent})"


def call_text(op: str, operands: Sequence[str], attrs: dict[str, Any]) -> str:
    keywords = (f"{key}={_literal(value)}" for key, value in attrs.items())
    return f"{op}({', '.join([*operands, *keywords])})"


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return f'"{value}"' if isinstance(value, str) else repr(value)
