"""An endless, repeatable stream of valid cases, steered towards what has not been covered."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np

from conformance.dtypes import FLOAT8S, FLOATS, Array, narrow
from conformance.errors import BadInput
from conformance.ops import PUBLIC, Op
from conformance.ops.operator import flat
from conformance.ops.samples import ANY, Domain, Sample
from conformance.program import DYNAMIC, Spec
from conformance.search.calls import Call, samples_in, varied
from conformance.search.sketch import Sketch, Step, unusual
from conformance.suites import data
from conformance.suites.data import Draw, Kind
from conformance.suites.operators import domain_of

_SIZES = (1, 1, 1, 1, 1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 10)
_ATTEMPTS = 6
_MOST_MISSES = 2000
# How much of the search a dtype deserves, by how many kernels and users it has.
_WEIGHTS = {"float32": 12, "float64": 3, "float16": 3, "bfloat16": 2, "int32": 3, "int64": 2}
_COTANGENT = Domain(usual=(0.5, 1.5))


@dataclass(frozen=True)
class Scope:
    """What to generate."""

    seed: int
    ops: Sequence[str]
    dtypes: Sequence[str] = ()
    size: int | None = None  # the number of operators in each case


@dataclass
class _Graph:
    steps: list[Step] = field(default_factory=list)
    inputs: dict[str, Array] = field(default_factory=dict)
    constants: set[str] = field(default_factory=set)
    specs: dict[str, Spec] = field(default_factory=dict)


class Generator:
    """Its cases depend on the scope alone, and never on what a target answers."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._random = Random(scope.seed)
        self._numbers = np.random.Generator(np.random.PCG64(scope.seed))
        self.covered: Counter[Hashable] = Counter()
        self._dtypes = {
            PUBLIC[name]: dtypes
            for name in sorted(scope.ops)
            if (dtypes := self._dtypes_of(PUBLIC[name]))
        }
        if not self._dtypes:
            raise BadInput("none of these operators takes one of these dtypes")
        chained = [op for name in sorted(scope.ops) if _chains(op := PUBLIC[name])]
        self._takers = {
            dtype: [op for op in chained if any(map(_has_free, samples_in(op, dtype)))]
            for dtype in {dtype for op in chained for dtype in op.dtypes}
        }

    def _dtypes_of(self, op: Op) -> list[str]:
        wanted = self._scope.dtypes or op.dtypes
        return [dtype for dtype in op.dtypes if dtype in wanted and samples_in(op, dtype)]

    def __iter__(self) -> Iterator[Sketch]:
        while True:
            attempts = (self._sketch() for _ in range(_MOST_MISSES))
            if not (sketch := next(filter(None, attempts), None)):
                raise BadInput("these operators and dtypes make no graph of that size")
            yield sketch

    def _rarest[Choice](
        self, options: Sequence[Choice], feature: Callable[[Choice], Hashable], tries: int = 3
    ) -> Choice:
        drawn = (self._random.choice(options) for _ in range(tries))
        best = min(drawn, key=lambda option: self.covered[feature(option)])
        self.covered[feature(best)] += 1
        return best

    def _sketch(self) -> Sketch | None:
        op = self._rarest(list(self._dtypes), lambda op: ("focus", op.name), tries=8)
        dtype = min(
            self._dtypes[op],
            key=lambda d: (self.covered[op.name, d] + self._random.random()) / _WEIGHTS.get(d, 0.5),
        )
        self.covered[op.name, dtype] += 1
        size = (self._scope.size or self._random.choice(_SIZES)) if _chains(op) else 1
        kind = self._kind(op, dtype, 0.35 if size == 1 else 0.8)
        graph = _Graph()
        if not self._start(graph, op, dtype, kind, ahead=self._random.randrange(size)):
            return None
        for _ in range(3 * size):
            if len(graph.steps) < size:
                self._extend(graph, size)
        if self._scope.size not in (None, len(graph.steps)):
            return None
        return self._finished(graph, kind)

    def _kind(self, op: Op, dtype: str, ordinary: float) -> Kind:
        if self._random.random() < ordinary or dtype == "bool" or dtype in FLOAT8S:
            return data.ORDINARY
        kinds: Sequence[Kind] = data.WHOLE_NUMBERS
        if dtype in FLOATS:
            more = data.ELEMENTWISE if op.elementwise else data.ROW_WISE + data.SPECIALS
            kinds = data.MAGNITUDES + more
        usable = [kind for kind in kinds if kind.needs(domain_of(op, 0), dtype)]
        return self._rarest(usable, lambda kind: (op.name, "kind", kind.name))

    def _call(self, op: Op, dtype: str, first: tuple[int, ...] | None, wanted: int) -> Call | None:
        """Of a few valid calls, the one whose attributes have been seen least."""
        calls: list[Call] = []
        for _ in range(_ATTEMPTS):
            if len(calls) < wanted and (call := varied(self._random, op, dtype, first)):
                calls.append(call)
        if len(calls) < 2:
            return calls[0] if calls else None
        return self._rarest(calls, lambda call: (op.name, repr(unusual(op.name, call.attrs))))

    def _start(self, graph: _Graph, op: Op, dtype: str, kind: Kind, ahead: int) -> bool:
        """Adds the operator in focus, behind up to `ahead` elementwise steps."""
        call = self._call(op, dtype, None, 3 if op.defaults else 1)
        if not call:
            return False
        shape = next((x for x in call.operands if isinstance(x, tuple)), None)
        takers = [other for other in self._takers.get(dtype, ()) if other.elementwise]
        value = None
        if shape is not None and takers and domain_of(op, 0).low == -math.inf:
            for _ in range(min(ahead, 2)):
                before = self._call(self._random.choice(takers), dtype, shape, 1)
                if before and before.results == ((shape, dtype),) and _takes_any(before):
                    value = self._add(graph, before, dtype, data.ORDINARY if value else kind, value)
        self._add(graph, call, dtype, data.ORDINARY if value else kind, value)
        return True

    def _extend(self, graph: _Graph, size: int) -> None:
        made = [y for step in graph.steps for y in step.results]
        floats = [y for y in made if graph.specs[y][1] in FLOATS]
        value = made[-1]
        if self._random.random() < (0.15 if value in floats else 0.6):
            value = self._random.choice(floats or made)
        shape, dtype = graph.specs[value]
        if 0 in shape or not self._takers.get(dtype):  # nothing more can go wrong with no data
            return
        op = self._rarest(self._takers[dtype], lambda op: ("inside", op.name), tries=2)
        if not (call := self._call(op, dtype, shape, 1)):
            return
        if not _takes_any(call):
            guard = _guard(domain_of(op, _first_free(call)))
            if dtype not in FLOATS or guard not in self._scope.ops or len(graph.steps) + 2 > size:
                return
            step = Call(PUBLIC[guard], (shape,), {}, ((shape, dtype),))
            value = self._add(graph, step, dtype, data.ORDINARY, value)
        self._add(graph, call, dtype, data.ORDINARY, value)

    def _add(self, graph: _Graph, call: Call, dtype: str, kind: Kind, value: str | None) -> str:
        """`value` is its first free operand; the others are earlier values or new inputs."""
        op, operands, first = call.op, [], _first_free(call)
        for position, given in enumerate(call.operands):
            domain = domain_of(op, position)
            if isinstance(given, tuple) and value:
                alike = [name for name, spec in graph.specs.items() if spec == (given, dtype)]
                shares = alike and domain == ANY and self._random.random() < 0.4
                if position == first or shares:
                    operands.append(value if position == first else self._random.choice(alike))
                    continue
            name = f"x{len(graph.inputs) + 1}"
            if isinstance(given, tuple):
                draw = Draw(self._numbers, given, dtype, domain)
                takes_it = kind.every_operand or op.elementwise or position == first
                fill = kind.fill if takes_it and kind.needs(domain, dtype) else Draw.ordinary
                array = narrow(np.asarray(fill(draw)), dtype)
            else:
                array = narrow(given, dtype) if given.dtype.kind == "f" else given
            if position != first and self._random.random() < (0.4 if graph.steps else 0.15):
                graph.constants.add(name)
                if array.size == 1 and domain == ANY and isinstance(given, tuple):
                    # The numbers that optimisers look for.
                    array = narrow(np.full(given, self._random.choice([0, 1, 1, 2])), dtype)
            graph.inputs[name] = np.asarray(array)
            graph.specs[name] = array.shape, dtype if isinstance(given, tuple) else ""
            operands.append(name)
        count = sum(len(step.results) for step in graph.steps)
        results = tuple(f"y{count + n + 1}" for n in range(len(call.results)))
        graph.specs.update(zip(results, call.results, strict=True))
        graph.steps.append(Step(results, op.name, tuple(operands), unusual(op.name, call.attrs)))
        return results[0]

    def _finished(self, graph: _Graph, kind: Kind) -> Sketch:
        used = {x for step in graph.steps for x in step.operands}
        made = [y for step in graph.steps for y in step.results]
        outputs = tuple(y for y in made if y not in used or self._random.random() < 0.05)
        sketch = Sketch(tuple(graph.steps), graph.inputs, outputs, frozenset(graph.constants))
        ops = [PUBLIC[name] for name in sketch.ops]
        most = min(kind.order, *(1 if op.derivative is flat else op.checked_order for op in ops))
        orders = (0, 1, 1, 2) if len(graph.steps) == 1 else (0, 0, 0, 0, 0, 1, 1, 1, 1, 2)
        y, specs = outputs[-1] if len(graph.steps) > 1 else outputs[0], dict(graph.specs)
        for _ in range(min(most, self._random.choice(orders), 2 if len(ops) <= 3 else 1)):
            shape, dtype = specs[y]
            xs = sketch.only([y]).variables
            if dtype not in FLOATS or DYNAMIC in shape or not xs:
                break
            draw = Draw(self._numbers, shape, dtype, _COTANGENT)
            sketch = sketch.with_gradient(y, xs, narrow(draw.signed(draw.ordinary()), dtype))
            y = sketch.steps[-1].results[0]
            specs[y] = sketch.inputs[xs[0]].shape, sketch.inputs[xs[0]].dtype.name
        return sketch


def _chains(op: Op) -> bool:
    """Random operators and those whose length depends on the data stand alone."""
    return op.replay is None and op.checked_order > 0


def _has_free(sample: Sample) -> bool:
    return any(isinstance(x, tuple) for x in sample.operands)


def _first_free(call: Call) -> int:
    return next((n for n, x in enumerate(call.operands) if isinstance(x, tuple)), -1)


def _takes_any(call: Call) -> bool:
    domain = domain_of(call.op, _first_free(call))
    return domain.low == -math.inf and domain.high == math.inf and not domain.integers


def _guard(domain: Domain) -> str:
    """An operator whose results lie in the domain."""
    if domain.high < math.inf:
        return "sigmoid"
    return "abs" if domain.low <= 0 else "cosh"
