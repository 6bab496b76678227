"""report.html: one self-contained page.

The scoreboard and the record of the run are plain HTML. The rest is drawn in the browser from an
index of every row and, unpacked only when a case is opened, the details of the discrepancies.
"""

import base64
import hashlib
import json
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib import resources
from itertools import chain
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from conformance.reports.faults import GRAVEST_FIRST, Fault, faults
from conformance.results import DISCREPANCIES, NOT_JUDGED, ROUTES, VERDICTS, Row, Run

_LIBRARIES = ("vendor/htm-preact.min.js", "vendor/uplot.min.js")
_SCRIPTS = ("data", "parts", "pictures", "case", "views", "app")
_STYLES = ("vendor/uplot.min.css", "templates/report.css")

# What the index and the details may take together, which leaves a page under 10 MB.
DATA_BYTES = 9_000_000
_CASES_IN_A_PACKET = 64
_FAULTS_WITHOUT_SCRIPTING = 50


def _compiled_template() -> Template:
    environment = Environment(
        loader=PackageLoader("conformance.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["grouped"] = "{:,}".format
    return environment.get_template("report.html")


_TEMPLATE = _compiled_template()  # on import, which a run does while its frameworks load


def render(rows: pd.DataFrame, run: Run) -> str:
    found = faults(run.rows)
    index = _index(run, found)
    packed_index = _packed(index)
    packets, places = _details(run, found, DATA_BYTES - len(packed_index))
    script = _read(*_LIBRARIES, *(f"templates/{name}.js" for name in _SCRIPTS))
    return _TEMPLATE.render(
        run=run,
        verdicts=[verdict for verdict in VERDICTS if verdict in index["verdicts"]],
        scores=list(_scores(rows, run, found)),
        cases=len(index["cases"]),
        new=sum(not fault.example.known for fault in found),
        faults=found,
        listed=_FAULTS_WITHOUT_SCRIPTING,
        failing=DISCREPANCIES,
        index=packed_index,
        packets=packets,
        places=_packed(places),
        style=_read(*_STYLES),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        licences=_read("vendor/LICENSES.txt"),
    )


def _read(*names: str) -> str:
    folder = resources.files("conformance.reports")
    return "\n".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names)


def _packed(data: object) -> str:
    """As base64, in which no user's text can end the element that holds it."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(text.encode(), 2)).decode()


def _scores(rows: pd.DataFrame, run: Run, found: Sequence[Fault]) -> Iterator[dict[str, Any]]:
    counts = rows.value_counts(["target", "route", "verdict"]).to_dict()
    groups = Counter((fault.example.target, fault.example.known) for fault in found)
    for target, about in run.targets.items():
        routes = []
        for route in ROUTES:
            own = {verdict: counts.get((target, route, verdict), 0) for verdict in VERDICTS}
            if total := sum(own.values()):
                good = own["pass"] + own["convention"]
                idle = sum(own[verdict] for verdict in NOT_JUDGED)
                bar = {"good": good, "bad": total - good - idle, "idle": idle}
                # Rounded down, so that 100% means all.
                share = good * 1000 // total / 10
                routes.append({"name": route, "counts": own, "bar": bar, "share": share})
        yield {
            "name": target,
            "version": next(iter(about["versions"].values()), ""),
            "routes": routes,
            "new": groups[target, False],
            "known": groups[target, True],
        }


def _index(run: Run, found: Sequence[Fault]) -> dict[str, Any]:
    """Most cases come out like many others, so each refers to a shared list of outcomes."""
    fault_of = {id(row): number for number, fault in enumerate(found) for row in fault.rows}
    outcomes: dict[tuple[Any, ...], int] = {}
    by_case: dict[str, list[int]] = defaultdict(list)
    first: dict[str, Row] = {}
    for row in run.rows:
        fault = fault_of.get(id(row), -1)
        # From `target` to `known`. A discrepancy's own sentence is among the details.
        key = (*row[4:11], fault, row.detail if fault < 0 else "")
        by_case[row.case].append(outcomes.setdefault(key, len(outcomes)))
        first.setdefault(row.case, row)
    lists: dict[tuple[int, ...], int] = {}
    kinds: dict[tuple[str, ...], int] = {}
    cases = {
        "cases": list(first),
        "listOf": [lists.setdefault(tuple(own), len(lists)) for own in by_case.values()],
        "familyOf": [kinds.setdefault(row[1:4], len(kinds)) for row in first.values()],
    }
    return {
        **cases,
        "lists": list(lists),
        "families": list(kinds),
        "outcomes": list(outcomes),
        "faults": [_fault(fault) for fault in found],
        "targets": list(run.targets),
        "verdicts": [v for v in VERDICTS if any(outcome[4] == v for outcome in outcomes)],
        "gravestFirst": GRAVEST_FIRST,
        "conventions": run.conventions,
        "selectors": run.selectors,
    }


def _fault(fault: Fault) -> dict[str, Any]:
    row = fault.example
    return {**row._asdict(), "error": f"{row.error:.2g}"}


def _details(run: Run, found: Sequence[Fault], room: int) -> tuple[list[str], list[list[str]]]:
    """Packets of cases, and the cases in each. Every fault's example comes before any other."""
    rows_of = defaultdict(list)
    for row in chain.from_iterable(fault.rows for fault in found):
        rows_of[row.case].append([row.target, row.output, row.detail, row.reason, row.link])
    cases = list(dict.fromkeys(chain((fault.example.case for fault in found), rows_of)))
    packets, places = [], []
    for start in range(0, len(cases), _CASES_IN_A_PACKET):
        names = cases[start : start + _CASES_IN_A_PACKET]
        packet = _packed([{**run.exhibits.get(name, {}), "rows": rows_of[name]} for name in names])
        room -= len(packet) + sum(map(len, names))
        if room < 0:
            break
        packets.append(packet)
        places.append(names)
    return packets, places
