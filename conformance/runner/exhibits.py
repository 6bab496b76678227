"""Describing a case for whoever reads about its discrepancies."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from conformance.dtypes import FORMATS, Array, name_of, widen
from conformance.judge.evidence import number
from conformance.judge.trial import Truth, outline
from conformance.judge.verdicts import Finding
from conformance.ops import OPS
from conformance.program import Program, upstream
from conformance.results import Element, Exhibit, Picture
from conformance.runner import pictures
from conformance.suites.case import Case, Contents

_SHOWN_ELEMENTS = 24
_MOST_CURVES = 4
_ORDINARY_SIZE = 1e3

# By target and then output: an array, or why there is none.
Outcomes = Mapping[str, Mapping[str, Any]]


def exhibit(
    case: Case,
    contents: Contents,
    findings: Mapping[str, Mapping[str, Finding]],
    outcomes: Outcomes | None = None,
) -> Exhibit:
    results = _arrays(outcomes or {})
    elementwise = all(op in OPS and OPS[op].elementwise for op in case.op.split("+"))
    operands = contents.inputs if elementwise else {}
    worst: dict[str, dict[str, list[Element]]] = {}
    drawn: dict[str, dict[str, Picture]] = {}
    for target, found in findings.items():
        for name, finding in found.items():
            if finding.worst:
                elements = _with_others(finding, target, name, results)
                worst.setdefault(target, {})[name] = with_own_inputs(
                    elements, contents.program, name
                )
            if picture := _picture(finding, operands):
                drawn.setdefault(target, {})[name] = picture
    return Exhibit(
        program=textwrap.dedent(contents.text).strip(),
        source=case.source,
        file=case.file,
        inputs={name: preview(x) for name, x in contents.inputs.items()},
        worst=worst,
        pictures=drawn,
        curves=list(_curves(contents, results)),
    )


def _arrays(outcomes: Outcomes) -> dict[str, dict[str, Array]]:
    """By output and then target."""
    arrays: dict[str, dict[str, Array]] = {}
    for target, outcome in outcomes.items():
        for name, result in outcome.items():
            if isinstance(result, np.ndarray):
                arrays.setdefault(name, {})[target] = result
    return arrays


def _picture(finding: Finding, operands: Mapping[str, Array]) -> Picture | None:
    if finding.values is None or finding.outside is None:
        return None
    return pictures.picture(*finding.values, finding.outside, operands)


def _with_others(
    finding: Finding, target: str, name: str, results: Mapping[str, Mapping[str, Array]]
) -> list[Element]:
    given = results.get(name, {})
    # A fault in the steps of a loop is indexed by step, which the outputs are not.
    if target not in given or not finding.values or finding.values[1].shape != given[target].shape:
        return finding.worst
    others = {
        key: x for key, x in given.items() if key != target and x.shape == given[target].shape
    }
    if not others:
        return finding.worst

    def at(index: list[int]) -> dict[str, str]:
        return {key: number(x[tuple(index)], name_of(x)) for key, x in others.items()}

    return [{**element, "others": at(element["index"])} for element in finding.worst]


def with_own_inputs(elements: list[Element], program: Program, output: str) -> list[Element]:
    """Without the inputs that the output does not depend on, such as another's cotangent."""
    y = program.outputs[output]
    used = {y, *(x for node in upstream(program.nodes, [y]) for x in node.inputs)}
    names = {name for name, x in program.inputs.items() if x in used}
    return [
        {**element, "inputs": {key: x for key, x in element["inputs"].items() if key in names}}
        for element in elements
    ]


def _curves(contents: Contents, results: Mapping[str, Mapping[str, Array]]) -> Iterator[Picture]:
    """Each number that a loop records, such as its loss, by the reference and on every target."""
    program = contents.program
    stacked = {
        y
        for node in program.nodes
        if node.op == "scan"
        for y in node.outputs[node.attrs["carries"] :]
        if y.ndim == 1 and y.shape[0] > 1
    }
    names = [name for name, y in program.outputs.items() if y in stacked and name in results]
    if not names:
        return
    part = program.only(names[:_MOST_CURVES])
    # With random draws each target takes its own path, and the reference has none.
    with np.errstate(all="ignore"):
        exact = None if outline(part).draws else Truth(part, contents.inputs).under().outputs
    for name, y in part.outputs.items():
        named = {"expected": exact[name].mid} if exact else {}
        named.update((target, x) for target, x in results[name].items() if x.shape == y.shape)
        if named:
            yield pictures.curves(name, named)


def preview(array: Array) -> str:
    dtype = name_of(array)
    shown = [number(value, dtype) for value in widen(array.ravel()[:_SHOWN_ELEMENTS]).tolist()]
    more = ", …" if array.size > _SHOWN_ELEMENTS else ""
    return f"{dtype}{list(array.shape)} [{', '.join(shown)}{more}]"


def are_ordinary(inputs: Mapping[str, Array]) -> bool:
    """Everyday numbers: each input's largest is finite, and neither huge nor tiny."""
    for array in inputs.values():
        if array.size and array.dtype != bool:
            with np.errstate(invalid="ignore"):
                largest = np.abs(array.astype(np.float64)).max()
            tiny = name_of(array) in FORMATS and 0 < largest < 1 / _ORDINARY_SIZE
            if tiny or not largest <= _ORDINARY_SIZE:
                return False
    return True
