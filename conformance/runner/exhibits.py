"""Describing a case for whoever reads about its discrepancies."""

import textwrap
from collections.abc import Mapping

import numpy as np

from conformance.dtypes import FORMATS, Array, name_of, widen
from conformance.judge.evidence import number
from conformance.judge.verdicts import Finding
from conformance.results import Exhibit
from conformance.suites.case import Case, Contents

_SHOWN_ELEMENTS = 24
_ORDINARY_SIZE = 1e3


def exhibit(
    case: Case,
    contents: Contents,
    findings: Mapping[str, Mapping[str, Finding]],
    outcomes: object = None,
) -> Exhibit:
    return Exhibit(
        program=textwrap.dedent(contents.text).strip(),
        source=case.source,
        file=case.file,
        inputs={name: preview(x) for name, x in contents.inputs.items()},
        worst={
            target: worst
            for target, found in findings.items()
            if (worst := {name: finding.worst for name, finding in found.items() if finding.worst})
        },
    )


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
