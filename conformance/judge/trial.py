"""One target's results for one program, held against the reference under any assumptions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from conformance.bounds.ball import Arithmetic, Ball
from conformance.dtypes import FORMATS, HALVES, Array, widen
from conformance.judge import elements
from conformance.ops import OPS
from conformance.program import Program, between, gradient_orders, upstream
from conformance.reference.engine import CONTRACT, Anchors, Evaluation, evaluate, in_primitives
from conformance.transforms.observe import draw_names

FLUSH_TO_ZERO = "flush-to-zero"
HALF_INTERMEDIATES = "half-intermediates"

_ACCUMULATING = ("matmul", "sum", "cumulative_sum", "scatter_add", "prod", "cumulative_prod")

Conventions = frozenset[str]
Flag = Callable[[Array, str], Any]  # marks elements of an input, given its values and dtype
Masks = dict[str, Array]  # for each output with elements outside, which they are


@dataclass(frozen=True)
class Outline:
    """What the judge needs to know of a program, whatever its inputs."""

    gradients: Mapping[str, int]  # the outputs that are derivatives, and of what order
    through_loops: frozenset[str]  # outputs that depend on a gradient through a whole loop
    signed_zeros: frozenset[str]
    draws: tuple[str, ...]
    traces: tuple[str, ...]
    has_halves: bool
    operators: int


@lru_cache(maxsize=256)
def outline(program: Program) -> Outline:
    orders = gradient_orders(program.nodes, {})
    spanning = {
        node
        for node in program.nodes
        if node.op == "grad"
        and any(n.op == "scan" for n in between(program.nodes, node.inputs[2:], node.inputs[0]))
    }
    variables = {x for name, x in program.inputs.items() if name not in program.constants}
    signed = {
        y
        for node in program.nodes
        if node.op in OPS and OPS[node.op].signed_zero and variables.issuperset(node.inputs)
        for y in node.outputs
    }
    outputs = program.outputs.items()
    values = [*program.inputs.values(), *(y for node in program.walk() for y in node.outputs)]
    return Outline(
        gradients={name: orders[y] for name, y in outputs if orders.get(y)},
        through_loops=frozenset(
            name
            for name, y in outputs
            if spanning and spanning.intersection(upstream(program.nodes, [y]))
        ),
        signed_zeros=frozenset(name for name, y in outputs if y in signed and y.dtype in FORMATS),
        draws=tuple(draw_names(program)),
        traces=tuple(name for node in program.nodes for name in node.attrs.get("trace", ())),
        has_halves=any(x.dtype in HALVES for x in values),
        operators=sum(node.op != "constant" for node in program.walk()),
    )


class Truth:
    """The reference for one program and its inputs, evaluated once for each assumption."""

    def __init__(
        self, program: Program, inputs: Mapping[str, Array], anchors: Anchors = None
    ) -> None:
        self.program, self.inputs = program, inputs
        self.outline = outline(program)
        self._anchors = anchors
        with np.errstate(all="ignore"):
            self.balls = {name: Ball.exact(array) for name, array in inputs.items()}
        self._seen: dict[tuple[Conventions, Arithmetic], Evaluation] = {}

    @cached_property
    def finite_inputs(self) -> bool:
        return all(x.finite or np.isfinite(x.mid).all() for x in self.balls.values())

    @cached_property
    def primitives(self) -> set[str]:
        return {node.op for node in in_primitives(self.program, frozenset()).walk()}

    @property
    def adds_up(self) -> bool:
        """Whether anything is accumulated over many elements."""
        return not self.primitives.isdisjoint(_ACCUMULATING)

    @cached_property
    def has_negative_zeros(self) -> bool:
        floats = (x.mid for x in self.balls.values() if x.mid.dtype.kind == "f")
        return any(np.signbit(x[x == 0]).any() for x in floats)

    @cached_property
    def has_subnormals(self) -> bool:
        sizes = ((np.abs(self.balls[name].mid), x.dtype) for name, x in self.program.inputs.items())
        return any(
            dtype in FORMATS and ((size > 0) & (size < FORMATS[dtype].smallest_normal)).any()
            for size, dtype in sizes
        )

    def under(
        self, conventions: Conventions = frozenset(), arithmetic: Arithmetic = CONTRACT
    ) -> Evaluation:
        key = conventions, arithmetic
        if key not in self._seen:
            self._seen[key] = self._evaluate(self.balls, conventions, arithmetic)
        return self._seen[key]

    def touched_by(self, flagged: Flag, name: str) -> Any:
        """The elements of an output that depend on the input elements that are flagged."""
        marked = {
            key: x.unknown_where(flagged(x.mid, self.program.inputs[key].dtype))
            if key in self.program.inputs
            else x
            for key, x in self.balls.items()
        }
        if all(marked[key] is x for key, x in self.balls.items()):
            return np.False_
        ball = self._evaluate(marked, frozenset(), CONTRACT).outputs[name]
        return ball.radius > self.under().outputs[name].radius

    def _evaluate(
        self, balls: Mapping[str, Ball], conventions: Conventions, arithmetic: Arithmetic
    ) -> Evaluation:
        if conventions:
            arithmetic = arithmetic._replace(
                flush_to_zero=FLUSH_TO_ZERO in conventions,
                half_intermediates=HALF_INTERMEDIATES in conventions,
            )
            conventions -= {FLUSH_TO_ZERO, HALF_INTERMEDIATES}
        found = evaluate(self.program, balls, conventions, arithmetic, self._anchors)
        if self._anchors is not None and self.outline.through_loops:
            free = evaluate(self.program, balls, conventions, arithmetic)
            found.outputs.update((name, free.outputs[name]) for name in self.outline.through_loops)
        return found


class Trial:
    def __init__(
        self,
        truth: Truth,
        results: Mapping[str, Array],
        tolerances: Mapping[str, elements.Tolerance],
    ) -> None:
        self.truth = truth
        self.got = {name: widen(array) for name, array in results.items()}
        self._tolerances = tolerances
        self._seen: dict[tuple[Conventions, Arithmetic], Masks] = {}

    def outside(self, conventions: Conventions, arithmetic: Arithmetic = CONTRACT) -> Masks:
        key = conventions, arithmetic
        if key not in self._seen:
            masks = self._compare(conventions, arithmetic)
            if masks and self._overflows_between_operators:
                # Either the exact result or the one that overflows on the way will do.
                stepwise = self._compare(
                    conventions, arithmetic._replace(overflow_between_operators=True)
                )
                both = {name: mask & stepwise.get(name, False) for name, mask in masks.items()}
                masks = {name: mask for name, mask in both.items() if mask.any()}
            self._seen[key] = masks
        return self._seen[key]

    def miss(self, conventions: Conventions, name: str) -> Miss | None:
        outside = self.outside(conventions).get(name)
        return None if outside is None else Miss(self, conventions, name, outside)

    @cached_property
    def _overflows_between_operators(self) -> bool:
        stepwise = Arithmetic(overflow_between_operators=True)
        return self.truth.outline.operators > 1 and self.truth.under(arithmetic=stepwise).overflowed

    def may_be_partly_fused(self, miss: Miss) -> bool:
        """Runtimes widen some half-precision steps and not others, so an overflow between them can
        give neither the stepwise result nor the exact one.
        """
        plan = self.truth.outline
        if plan.gradients or not plan.has_halves or plan.operators <= 2:
            return False
        stepwise = self.truth.under(miss.conventions, Arithmetic(overflow_between_operators=True))
        ball = stepwise.outputs[miss.name]
        differs = (ball.mid != miss.ball.mid) & ~np.isnan(miss.ball.mid * 1.0) | ball.unknown
        return stepwise.overflowed and bool(differs[miss.outside].all())

    def _without_slope(self, ball: Ball, got: Array) -> Any:
        """Formulas for one derivative differ in giving NaN or infinity where there is none."""
        if not self.truth.finite_inputs:
            return elements.singular(ball)
        either_sign = np.isnan(ball.mid) | self.truth.has_negative_zeros
        return elements.singular(ball) & (np.isnan(got) | np.isinf(got) & either_sign)

    def _compare(self, conventions: Conventions, arithmetic: Arithmetic) -> Masks:
        balls = self.truth.under(conventions, arithmetic).outputs
        masks = {}
        for name, got in self.got.items():
            form = FORMATS.get(self.truth.program.outputs[name].dtype, FORMATS["float64"])
            largest = min(form.largest, FORMATS[arithmetic.computed_in or "float64"].largest)
            ball = balls[name]
            mask = elements.outside(ball, got, largest, self._tolerances.get(name))
            if mask is not None and not ball.finite and name in self.truth.outline.gradients:
                mask = mask & ~self._without_slope(ball, got)
            if mask is not None and FLUSH_TO_ZERO in conventions and self.truth.has_subnormals:
                # Subnormals that compare as equal may be handed on in each other's place.
                least = np.maximum(np.abs(got), np.abs(ball.mid) - ball.radius)
                mask = mask & ~(least < form.smallest_normal)
            if mask is not None and mask.any():
                masks[name] = mask
        return masks


@dataclass(frozen=True)
class Miss:
    """An output that has elements outside its bound, even under the best conventions."""

    trial: Trial
    conventions: Conventions
    name: str
    outside: Array

    @property
    def ball(self) -> Ball:
        return self.trial.truth.under(self.conventions).outputs[self.name]

    @property
    def got(self) -> Array:
        return self.trial.got[self.name]

    @property
    def dtype(self) -> str:
        return self.trial.truth.program.outputs[self.name].dtype

    @property
    def is_neighbour(self) -> Array:
        """The elements that some way of rounding the true value would give."""
        mid = self.ball.mid
        return np.asarray(np.abs(self.got - mid) <= FORMATS[self.dtype].spacing(mid))
