"""Turning a case's program into the one that a target runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from conformance.dtypes import narrow
from conformance.ops import OPS
from conformance.ops.tracing import Mode, Tensor
from conformance.program import Node, OnnxSource, Program, upstream, walk
from conformance.transforms.differentiate import differentiate
from conformance.transforms.expand import expand
from conformance.transforms.observe import observe
from conformance.transforms.rewrite import copy, rewrite, with_attrs


@dataclass(frozen=True)
class Abilities:
    """What a target has of its own."""

    ops: frozenset[str]
    autodiff: bool
    float32_attributes: bool = False
    reads_onnx: bool = False
    optimises: bool = False
    forms: tuple[tuple[str, str, tuple[Any, ...] | None], ...] = ()  # `Adapter.native_forms`

    def has(self, node: Node) -> bool:
        if node.op not in self.ops:
            return node.op not in OPS
        return all(
            node.attrs[name] in values
            if values
            else name not in OPS[op].operands[: len(node.inputs)]
            for op, name, values in self.forms
            if op == node.op
        )


@dataclass(frozen=True)
class Lowered:
    program: Program  # with its hidden outputs, and without those in `missing`
    routes: dict[str, str]
    missing: dict[str, str]  # outputs that the target cannot compute, and why


@lru_cache(maxsize=256)
def observed(program: Program) -> Program:
    """One object for all targets that run a program as written, so they share its reference."""
    return observe(program)


def as_its_model(program: Program, source: OnnxSource) -> Lowered:
    return Lowered(replace(program, onnx=source), dict.fromkeys(program.outputs, "native"), {})


@lru_cache(maxsize=256)
def lower(program: Program, target: Abilities) -> Lowered:
    foreign, routes = {}, {}
    for name, y in program.outputs.items():
        nodes = list(walk(upstream(program.nodes, [y])))
        foreign[name] = list(dict.fromkeys(node.op for node in nodes if not target.has(node)))
        derived = not target.autodiff and any(node.op == "grad" for node in nodes)
        routes[name] = "derived" if derived else "composed" if foreign[name] else "native"
    lowered = program
    if "derived" in routes.values():
        lowered = differentiate(lowered, Mode())
    if set(routes.values()) != {"native"}:
        lowered = expand(lowered, target.has, Mode())
    if target.float32_attributes and any(_rounded_attributes(node) for node in lowered.walk()):
        lowered = rewrite(lowered, _with_float32_attributes, Mode())
    missing = {}
    if not all(map(target.has, lowered.walk())):
        for name, y in lowered.outputs.items():
            needed = walk(upstream(lowered.nodes, [y]))
            if lacking := sorted({node.op for node in needed if not target.has(node)}):
                missing[name] = _why(foreign[name], lacking, routes[name])
        lowered = lowered.only(name for name in lowered.outputs if name not in missing)
    return Lowered(observed(lowered), routes, missing)


def _why(foreign: list[str], lacking: list[str], route: str) -> str:
    parts = ", ".join(op for op in lacking if op not in foreign and OPS[op].public)
    if not foreign:
        return f"no autodiff, and no {parts or 'operators'} to derive the gradient with"
    absent = f"no {', '.join(foreign)}"
    return f"{absent}, and no {parts} to build the {route} form with" if parts else absent


def _rounded_attributes(node: Node) -> dict[str, float]:
    if node.op not in OPS:
        return {}
    floats = {key: value for key, value in node.attrs.items() if isinstance(value, float)}
    rounded = {key: float(narrow(np.array(value), "float32")) for key, value in floats.items()}
    return {key: value for key, value in rounded.items() if value != floats[key]}


def _with_float32_attributes(node: Node, operands: list[Tensor]) -> Sequence[Tensor]:
    return copy(with_attrs(node, **_rounded_attributes(node)), operands)
