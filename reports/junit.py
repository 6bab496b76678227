"""JUnit XML: a test for each case and target, as in pytest."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from conformance.reports.changes import Comparison
from conformance.reports.terminal import explain, one_line, why_skipped
from conformance.results import Row, Run

# XML 1.0 cannot hold these, even escaped.
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Test(NamedTuple):
    target: str
    case: str
    result: str = ""  # failure, error or skipped; empty for a pass
    text: str = ""


def of_run(run: Run, *, strict: bool) -> bytes:
    tests = []
    for (target, case), rows in _by_test(run.rows).items():
        if new := [row for row in rows if row.is_new]:
            tests.append(_Test(target, case, "failure", explain(new, run.exhibits.get(case))))
        else:
            why = why_skipped(rows)
            tests.append(_Test(target, case, "skipped" if why else "", why))
    tests += [_Test("run", "is complete", "error", gap) for gap in run.gaps]
    if strict:
        tests += [_Test("known", entry, "failure", "This entry is stale.") for entry in run.fixed]
    return _document(tests)


def of_comparison(comparison: Comparison) -> bytes:
    failures = defaultdict(list)
    for change in comparison.regressions:
        row = change.row
        failures[row.target, row.case].append(
            one_line(f"{row.output} is {change.heading}: {change.step}. {row.detail}", 400)
        )
    skipped = {key: why_skipped(rows) for key, rows in _by_test(comparison.compared).items()}
    tests = []
    for key in {**skipped, **failures}:
        if key in failures:
            tests.append(_Test(*key, "failure", "\n".join(failures[key])))
        else:
            tests.append(_Test(*key, "skipped" if skipped[key] else "", skipped[key]))
    return _document(tests)


def _by_test(rows: Iterable[Row]) -> dict[tuple[str, str], list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.target, row.case].append(row)
    return grouped


def _document(tests: Sequence[_Test]) -> bytes:
    by_target = defaultdict(list)
    for test in tests:
        by_target[test.target].append(test)
    root = Element("testsuites", _counts(tests), name="conformance")
    for target, own in by_target.items():
        suite = SubElement(root, "testsuite", _counts(own), name=target)
        for test in own:
            element = SubElement(suite, "testcase", classname=target, name=test.case)
            if test.result:
                result = SubElement(element, test.result, message=test.text.partition("\n")[0])
                result.text = None if test.result == "skipped" else test.text
    text = _ILLEGAL.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def _counts(tests: Sequence[_Test]) -> dict[str, str]:
    results = [test.result for test in tests]
    names = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    return {"tests": str(len(tests)), **{key: str(results.count(x)) for key, x in names.items()}}
