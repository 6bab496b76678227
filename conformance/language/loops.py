"""Reading `for _ in range(N):` into a scan."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from conformance import limits
from conformance.errors import BadInput
from conformance.ops.tracing import Builder, Mode, Tensor, current, emit_scan, full, numbered
from conformance.program import DYNAMIC, Program, Var, between, upstream

Scope = dict[str, Any]  # of tensors and numbers


def loop_length(steps: ast.expr) -> int:
    match steps:
        case ast.Call(
            func=ast.Name(id="range"), args=[ast.Constant(value=int(n))], keywords=[]
        ) if n > 0:
            return n
    raise BadInput("a loop must be `for _ in range(N):`, with N a whole number from 1")


class Loop:
    def __init__(self, length: int, outer: Loop | None) -> None:
        self.length = length
        self.steps: int = length * (outer.steps if outer else 1)
        self.depth: int = 1 + (outer.depth if outer else 0)
        self.recorded: dict[str, Tensor] = {}
        if self.steps > limits.LOOP_STEPS:
            raise BadInput(f"the loop is past the limit of {limits.LOOP_STEPS:,} steps in all")
        if self.depth > limits.LOOP_NESTING:
            raise BadInput(f"loops are nested past the limit of {limits.LOOP_NESTING}")

    def emit(
        self, outer: Scope, body: Sequence[ast.stmt], read: Callable[[Scope, Loop], Scope]
    ) -> dict[str, Tensor]:
        """Emits the loop, and returns what it leaves in each name that it assigns or records."""
        names = [
            node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name)
        ]
        changed = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        given = {name.id: outer[name.id] for name in names if name.id in outer}
        counters = [
            name for name in given if name in changed and not isinstance(given[name], Tensor)
        ]
        if counters:
            # A carried value that starts as a number takes the type that the body gives it.
            _, _, ends = self._trace(given, changed, read)
            for name in ends.keys() & counters:
                end = ends[name]
                given[name] = full(given[name], end.dtype, end.shape)
        builder, inner, ends = self._trace(given, changed, read)
        used = {x for node in builder.nodes for x in node.inputs} | {
            *ends.values(),
            *self.recorded.values(),
        }
        starts: dict[str, tuple[Var, Var]] = {}
        for name, end in ends.items():
            if DYNAMIC in end.shape:
                raise BadInput(f"a loop cannot carry `{name}`, whose length depends on the data")
            if inner.get(name) not in used:
                starts[name] = Tensor(*end.spec), full(0, end.dtype, end.shape)
            elif end.spec != inner[name].spec:
                raise BadInput(f"`{name}` enters the loop as {inner[name]} but leaves it as {end}")
            else:
                starts[name] = inner[name], given[name]
        fixed: dict[Var, Var] = {
            x: given[name] for name, x in inner.items() if name not in ends and x in used
        }
        inputs = {**dict(starts.values()), **fixed}
        step = builder.finish(
            numbered(list(inputs)), numbered([*ends.values(), *self.recorded.values()])
        )
        _check_gradients(step, inputs, len(ends))
        results = emit_scan(
            step,
            list(inputs.values()),
            carries=len(ends),
            stacked=0,
            length=self.length,
            reverse=False,
        )
        return dict(zip([*ends, *self.recorded], results, strict=True))

    def _trace(
        self, given: Scope, changed: set[str], read: Callable[[Scope, Loop], Scope]
    ) -> tuple[Builder, dict[str, Tensor], dict[str, Tensor]]:
        self.recorded = {}
        # Two names for one value stay one value, unless the loop changes either.
        shared: dict[Any, Tensor] = {}
        inner = {
            name: shared.setdefault(name if name in changed else x, Tensor(*x.spec))
            for name, x in given.items()
            if isinstance(x, Tensor)
        }
        with Builder(Mode()) as builder:
            ends = {
                name: x
                if isinstance(x, Tensor)
                else full(x, inner[name].dtype if name in inner else "float32")
                for name, x in read({**given, **inner}, self).items()
            }
        return builder, inner, ends


def _check_gradients(step: Program, sources: Mapping[Var, Var], carries: int) -> None:
    """A `grad` in a loop sees one step, so its path may not run through an earlier step."""
    following = dict(zip(list(sources)[:carries], step.outputs.values(), strict=False))
    for node in step.nodes:
        if node.op != "grad":
            continue
        y, _, *xs = node.inputs
        feeds = {x for other in upstream(step.nodes, [y]) for x in other.inputs} | {y}
        for x in sources.keys() & xs:
            for other in (sources.keys() & feeds) - {x}:
                before = between(current().nodes, [sources[x]], sources[other])
                earlier = other in following and between(
                    step.nodes, [following.get(x, x)], following[other]
                )
                if before or earlier:
                    raise BadInput(
                        "a `grad` in a loop differentiates one step, but its value also depends on "
                        "the variable through an earlier step or line; compute that part in this "
                        "step, or take the gradient after the loop"
                    )
