"""A case as a list of named steps, which is easy to grow, cut and write out as text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from conformance.dtypes import FLOATS, FORMATS, Array, name_of, narrow
from conformance.judge.trial import Truth
from conformance.ops import PUBLIC
from conformance.ops.operator import REQUIRED
from conformance.program import Program, Spec, Var, constant_array
from conformance.suites.case import Contents
from conformance.suites.operators import call_text
from conformance.transforms.observe import draw_names, random_nodes


class Step(NamedTuple):
    """An operator, or `grad` with the operands y, its cotangent and each x."""

    results: tuple[str, ...]
    op: str
    operands: tuple[str, ...]
    attrs: Mapping[str, Any]  # those that are not at their defaults


@dataclass(frozen=True)
class Sketch:
    steps: tuple[Step, ...]
    inputs: Mapping[str, Array]
    outputs: tuple[str, ...]
    constants: frozenset[str] = frozenset()

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(step.op for step in self.steps if step.op != "grad"))

    @property
    def dtype(self) -> str:
        """As `dtype_of` gives it, without the cost of tracing."""
        dtypes = [name_of(x) for x in self.inputs.values()]
        dtypes = dtypes or [self.steps[0].attrs.get("dtype", "float32")]
        return next((dtype for dtype in dtypes if dtype in FORMATS), dtypes[0])

    def contents(self) -> Contents:
        def shown(name: str) -> str:
            return name if name in self.outputs or name in self.inputs else f"_{name}"

        lines = []
        for step in self.steps:
            operands = list(map(shown, step.operands))
            if step.op == "grad":
                y, cotangent, *xs = operands
                operands = [y, xs[0] if len(xs) == 1 else f"[{', '.join(xs)}]", cotangent]
            call = call_text(step.op, operands, dict(step.attrs))
            lines.append(f"{', '.join(map(shown, step.results))} = {call}")
        return Contents("\n".join(lines), self.inputs, self.constants)

    def only(self, outputs: Iterable[str]) -> Sketch:
        """The part that computes these outputs."""
        kept = tuple(dict.fromkeys(outputs))
        needed, steps = set(kept), []
        for step in reversed(self.steps):
            if step.op == "grad":
                y, cotangent, *xs = step.operands
                wanted = {g: x for g, x in zip(step.results, xs, strict=True) if g in needed}
                step = Step(tuple(wanted), "grad", (y, cotangent, *wanted.values()), {})
            if not needed.isdisjoint(step.results):
                steps.append(step)
                needed.update(step.operands)
        inputs = {name: x for name, x in self.inputs.items() if name in needed}
        return Sketch(tuple(reversed(steps)), inputs, kept, self.constants.intersection(inputs))

    def showing_all(self) -> Sketch:
        return replace(self, outputs=tuple(y for step in self.steps for y in step.results))

    def specs(self) -> dict[str, Spec]:
        program = self.showing_all().contents().program
        return {name: x.spec for name, x in (*program.inputs.items(), *program.outputs.items())}

    def values(self) -> dict[str, Array]:
        """Every input, and the reference's value for every step. Any draws will do."""
        program = self.showing_all().contents().program
        drawn = [node.outputs[0] for node in random_nodes(program.nodes)]
        draws = dict(zip(draw_names(program), (uneven(y.spec) for y in drawn), strict=True))
        with np.errstate(all="ignore"):
            balls = Truth(program, {**self.inputs, **draws}).under().outputs
            found = {name: narrow(balls[name].mid, y.dtype) for name, y in program.outputs.items()}
        return {**self.inputs, **{name: np.asarray(x) for name, x in found.items()}}

    def fresh(self, wanted: str) -> str:
        taken = {*self.inputs, *(y for step in self.steps for y in step.results)}
        return next(
            name for n in range(len(taken) + 1) if (name := f"{wanted}{n or ''}") not in taken
        )

    def with_gradient(self, y: str, xs: Sequence[str], cotangent: Array) -> Sketch:
        """With the gradients of y as further outputs."""
        name = self.fresh(f"d{y}" if y[0] != "d" else f"v{y[1:]}")
        grown = replace(self, inputs={**self.inputs, name: cotangent})
        results = tuple(grown.fresh(f"{y}_d{x}" if y[0] == "d" else f"d{x}") for x in xs)
        step = Step(results, "grad", (y, name, *xs), {})
        return replace(grown, steps=(*self.steps, step), outputs=(*self.outputs, *results))

    @property
    def variables(self) -> list[str]:
        """The inputs that a gradient can be taken for."""
        floats = (name for name, x in self.inputs.items() if name_of(x) in FLOATS)
        return [name for name in floats if name not in self.constants]


def unusual(op: str, attrs: Mapping[str, Any]) -> dict[str, Any]:
    defaults = PUBLIC[op].defaults
    return {key: x for key, x in attrs.items() if defaults[key] is REQUIRED or x != defaults[key]}


def sketch_of(program: Program, inputs: Mapping[str, Array]) -> Sketch | None:
    """None if the program has a loop, or steps that no program can name."""
    if any(node.op not in PUBLIC and node.op not in ("grad", "constant") for node in program.nodes):
        return None
    names: dict[Var, str] = {x: name for name, x in program.inputs.items()}
    taken = set(inputs)

    def named(x: Var, wanted: str) -> str:
        wanted = wanted.lstrip("_") or "t"
        if x not in names:
            free = (n for k in range(len(taken) + 1) if (n := f"{wanted}{k or ''}") not in taken)
            taken.add(names.setdefault(x, next(free)))
        return names[x]

    made = {y for node in program.nodes if node.op != "constant" for y in node.outputs}
    outputs = [named(y, name) for name, y in program.outputs.items() if y in made]
    given, constants, steps = dict(inputs), set(program.constants), []
    for node in program.nodes:
        results = tuple(named(y, "c" if node.op == "constant" else "t") for y in node.outputs)
        if node.op == "constant":
            given[results[0]] = constant_array(node)
            constants.add(results[0])
        else:
            attrs = {} if node.op == "grad" else unusual(node.op, node.attrs)
            steps.append(Step(results, node.op, tuple(names[x] for x in node.inputs), attrs))
    return Sketch(tuple(steps), given, tuple(outputs), frozenset(constants)) if outputs else None


def uneven(spec: Spec) -> Array:
    """A cotangent that would show a permuted gradient."""
    shape, dtype = spec
    return narrow(np.resize([1.0, -0.5, 1.5, 0.75, -1.25], math.prod(shape)).reshape(shape), dtype)
