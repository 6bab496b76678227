"""Making a case smaller while it goes on failing in the same way.

One case is simpler than another if it has fewer steps; then more stand-ins among them; then fewer
outputs; then fewer elements, inputs and axes; then fewer and smaller attributes; then numbers that
take fewer digits to write.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.dtypes import FORMATS, Array, name_of, narrow, widen
from conformance.errors import BadInput
from conformance.ops import PUBLIC
from conformance.ops.operator import REQUIRED
from conformance.program import Spec
from conformance.search.sketch import Sketch, Step, uneven, unusual
from conformance.suites.case import Contents
from conformance.suites.writer import number_texts

Move = Callable[[Sketch], Iterator[Sketch]]

# Where a fault needs some operator but no particular one, the first of these that fits is put.
STAND_INS = ("negative", "bitwise_invert", "logical_not")

_ONE_BY_ONE = 16  # up to this many, elements are simplified singly


def simplifications(sketch: Sketch, still_fails: Callable[[Contents], bool]) -> Iterator[Sketch]:
    """Each improvement as it is found, so that the caller can stop at any time."""
    tried = set()

    def improved(best: Sketch, move: Move) -> Sketch | None:
        cost = _cost(best)
        for candidate in move(best):
            try:
                candidate = _with_fitting_cotangents(candidate.only(candidate.outputs))
                contents = candidate.contents()
                data = tuple((x.shape, x.tobytes()) for x in contents.inputs.values())
                key = hash((contents.text, contents.constants, data))
                if key in tried or _cost(candidate) >= cost or not contents.program.outputs:
                    continue
            except BadInput:
                continue
            tried.add(key)
            if still_fails(contents):
                return candidate
        return None

    progress = True
    while progress:
        progress = False
        for move in (_outputs, _steps, _stand_ins, _operands, _shapes, _attributes, _values):
            while better := improved(sketch, move):
                sketch, progress = better, True
                yield sketch


def _cost(sketch: Sketch) -> tuple[float, ...]:
    arrays = sketch.inputs.values()
    attrs = [value for step in sketch.steps for value in step.attrs.values()]
    return (
        len(sketch.steps),
        sum(step.op not in STAND_INS for step in sketch.steps),
        len(sketch.outputs),
        sum(max(x.size, 1) for x in arrays),
        sum(len(step.operands) for step in sketch.steps) + len(sketch.constants),
        sum(x.ndim + sum(x.shape) for x in arrays),
        len(attrs),
        sum(map(_magnitude, attrs)),
        sum(map(_digits, arrays)),
    )


def _magnitude(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_magnitude, value)) + len(value)
    return abs(value) if type(value) is int else 0


def _digits(array: Array) -> int:
    texts = number_texts(array.ravel()[:: array.size // 64 + 1])
    return sum(0 if text in ("1", "1.0") else len(text) for text in texts)


def _with_fitting_cotangents(sketch: Sketch) -> Sketch:
    """A change of shape upstream leaves a cotangent with the old one."""
    for position, step in enumerate(sketch.steps):
        if step.op == "grad" and step.operands[1] in sketch.inputs:
            y, name = step.operands[:2]
            before = replace(sketch, steps=sketch.steps[:position])
            if y in sketch.inputs:
                raise BadInput("nothing is left to differentiate")
            fitted = _cropped(sketch.inputs[name], before.specs()[y])
            sketch = replace(sketch, inputs={**sketch.inputs, name: fitted})
    return sketch


def _cropped(array: Array, spec: Spec) -> Array:
    shape, dtype = spec
    if (array.shape, name_of(array)) == spec:
        return array
    if dtype not in FORMATS or min(shape, default=0) < 0:
        raise BadInput("it has no gradient")
    if array.ndim == len(shape):
        array = np.asarray(array[tuple(map(slice, shape))])
    return narrow(np.resize(widen(array), shape), dtype) if array.size else uneven(spec)


def _outputs(sketch: Sketch) -> Iterator[Sketch]:
    for name in sketch.outputs:
        yield sketch.only([name])
    for name in sketch.outputs[: len(sketch.outputs) * (len(sketch.outputs) > 2)]:
        yield sketch.only(other for other in sketch.outputs if other != name)


def _steps(sketch: Sketch) -> Iterator[Sketch]:
    for step in sketch.steps[:-1]:
        yield sketch.only(step.results)
    values, specs = sketch.values(), sketch.specs()
    for step in reversed(sketch.steps):
        rest = tuple(other for other in sketch.steps if other is not step)
        if set(step.results).isdisjoint(sketch.outputs) and step.op != "grad":
            # What it computes becomes an input, and gradients stop there.
            given = {y: values[y] for y in step.results}
            cut = replace(sketch, steps=rest, inputs={**sketch.inputs, **given})
            yield cut
            upstream = sketch.only(step.results).inputs
            yield _rewired(cut, dict.fromkeys(upstream, step.results[0]), slice(2, None), "grad")
        for operand in step.operands:
            # The step is passed over; only a gradient's cotangent can follow a change of shape.
            result = step.results[0]
            hidden = len(step.results) == 1 and result not in sketch.outputs
            if hidden and specs[operand][1] == specs[result][1]:
                yield _rewired(replace(sketch, steps=rest), {result: operand}, slice(None))
                yield from _pulled_back(sketch, step, operand)


def _pulled_back(sketch: Sketch, last: Step, operand: str) -> Iterator[Sketch]:
    """Without the last step before a gradient, which starts from what that step passed back."""
    for position, step in enumerate(sketch.steps):
        y, name = step.operands[:2] if step.op == "grad" else ("", "")
        if y == last.results[0] and name in sketch.inputs:
            inner = Step(("passed",), "grad", (y, name, operand), {})
            try:
                passed = replace(sketch, steps=(*sketch.steps[:position], inner)).values()["passed"]
            except BadInput:
                return
            moved = _rewired(sketch, {y: operand}, slice(1), "grad")
            yield replace(moved, inputs={**sketch.inputs, name: passed})


def _rewired(sketch: Sketch, new: Mapping[str, str], places: slice, op: str = "") -> Sketch:
    def changed(step: Step) -> Step:
        operands = list(step.operands)
        operands[places] = [new.get(x, x) for x in operands[places]]
        return step._replace(operands=tuple(operands)) if op in ("", step.op) else step

    return replace(sketch, steps=tuple(map(changed, sketch.steps)))


def _with_step(sketch: Sketch, old: Step, new: Step) -> Sketch:
    return replace(sketch, steps=tuple(new if step is old else step for step in sketch.steps))


def _stand_ins(sketch: Sketch) -> Iterator[Sketch]:
    if len(sketch.ops) < 2:
        return
    specs, values, name = sketch.specs(), sketch.values(), sketch.fresh("x")
    for step in sketch.steps:
        result = step.results[0]
        op = next((op for op in STAND_INS if specs[result][1] in PUBLIC[op].dtypes), None)
        if op and step.op != "grad" and len(step.results) == 1:
            operand = next((x for x in step.operands if specs[x] == specs[result]), name)
            grown = replace(sketch, inputs={**sketch.inputs, name: values[result]})
            yield _with_step(grown, step, Step(step.results, op, (operand,), {}))


def _operands(sketch: Sketch) -> Iterator[Sketch]:
    for step in sketch.steps:
        if step.op != "grad" and len(step.operands) > PUBLIC[step.op].required:
            for count in range(PUBLIC[step.op].required, len(step.operands)):
                yield _with_step(sketch, step, step._replace(operands=step.operands[:count]))
    for name in sorted(sketch.constants):
        yield replace(sketch, constants=sketch.constants - {name})


def _parts(length: int) -> list[slice]:
    """Ever larger parts of an axis."""
    half = (length + 1) // 2
    singles = [slice(n, n + 1) for n in range(length if length <= 4 else 1)]
    halves = [slice(half), slice(length - half, None)]
    return [*singles, slice(2), *halves, slice(length - 1), slice(1, None)]


def _shapes(sketch: Sketch) -> Iterator[Sketch]:
    # Axes that must agree are of one length; they may be in one place from the end, too.
    axes = [(name, a) for name, x in sketch.inputs.items() for a in range(-x.ndim, 0)]
    for length in sorted({sketch.inputs[name].shape[a] for name, a in axes} - {0, 1}, reverse=True):
        alike = [(name, a) for name, a in axes if sketch.inputs[name].shape[a] == length]
        groups = [
            alike,
            *([x for x in alike if x[1] == a] for _, a in alike),
            *([x] for x in alike),
        ]
        for group in dict.fromkeys(map(tuple, groups)):
            for part in _parts(length):
                inputs = dict(sketch.inputs)
                for name, a in group:
                    inputs[name] = inputs[name].take(np.arange(length)[part], a)
                yield replace(sketch, inputs=inputs)
                yield _with_length(replace(sketch, inputs=inputs), length, len(range(length)[part]))
    for axis in (0, -1):
        thin = [name for name, x in sketch.inputs.items() if x.ndim > 1 and x.shape[axis] == 1]
        for names in (thin, *([name] for name in thin)):
            squeezed = {name: sketch.inputs[name].squeeze(axis) for name in names}
            yield replace(sketch, inputs={**sketch.inputs, **squeezed})


def _with_length(sketch: Sketch, old: int, new: int) -> Sketch:
    def changed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        return new if type(value) is int and value == old else value

    steps = (s._replace(attrs={k: changed(x) for k, x in s.attrs.items()}) for s in sketch.steps)
    return replace(sketch, steps=tuple(steps))


def _smaller(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for position, item in enumerate(value):
            yield (*value[:position], *value[position + 1 :])
            for other in _smaller(item):
                yield (*value[:position], other, *value[position + 1 :])
    elif type(value) is int and value:
        yield from dict.fromkeys([0, 1, value // 2, value - int(math.copysign(1, value))])


def _attributes(sketch: Sketch) -> Iterator[Sketch]:
    for step in sketch.steps:
        for key, value in step.attrs.items():
            default = PUBLIC[step.op].defaults[key]
            for other in (*[default] * (default is not REQUIRED), *_smaller(value)):
                attrs = unusual(step.op, {**step.attrs, key: other})
                yield _with_step(sketch, step, step._replace(attrs=attrs))


def _simpler(array: Array) -> list[Array]:
    """Ones, zeros, and the numbers rounded to a few digits."""
    dtype = name_of(array)
    plain = [np.ones_like(array), np.zeros_like(array)]
    if dtype not in FORMATS:
        return plain if dtype == "bool" else [*plain, array // 2]
    values = widen(array)
    short = np.vectorize(lambda x, digits: float(f"{x:.{digits}g}"), otypes=[float])
    rounded = [np.rint(values), *(short(values, digits) for digits in (1, 2, 4))]
    found = [np.asarray(narrow(np.asarray(x), dtype)) for x in rounded]
    return [*plain, *(np.where(np.isinf(widen(x)), array, x) for x in found)]


def _values(sketch: Sketch) -> Iterator[Sketch]:
    options = {name: _simpler(x) for name, x in sketch.inputs.items() if x.size}
    for name, simpler in options.items():
        for array in simpler:
            yield replace(sketch, inputs={**sketch.inputs, name: np.asarray(array)})
    for name, simpler in options.items():
        old = sketch.inputs[name]
        for index in np.ndindex(old.shape) if 1 < old.size <= _ONE_BY_ONE else ():
            for array in simpler:
                new = old.copy()
                new[index] = array[index]
                yield replace(sketch, inputs={**sketch.inputs, name: new})
