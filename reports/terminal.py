"""Progress and summaries in the terminal."""

import sys
import time
from collections import Counter
from collections.abc import Sequence

from conformance.reports.changes import Comparison
from conformance.reports.faults import Fault, faults
from conformance.results import NOT_JUDGED, ROUTES, VERDICTS, Element, Exhibit, Row, Run

_SHOWN = 10


def one_line(text: str, width: int = 240) -> str:
    """Users' and frameworks' text, which must not move the cursor or fill the screen."""
    text = "".join(c if c.isprintable() else " " for c in text[: width + 1])
    return text if len(text) <= width else text[: width - 1] + "…"


class Progress:
    """A line that rewrites itself on a terminal, and a line every few seconds in a log."""

    def __init__(self, total: int) -> None:
        self._total, self._done, self._new = total, 0, 0
        self._live = sys.stderr.isatty()
        self._shown = time.monotonic()

    def __enter__(self) -> Progress:
        self._show()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

    def advance(self, rows: Sequence[Row]) -> None:
        self._done += 1
        self._new += sum(row.is_new for row in rows)
        if time.monotonic() - self._shown > (0.1 if self._live else 10):
            self._show()

    def _show(self) -> None:
        self._shown = time.monotonic()
        line = f"{self._done:,}/{self._total:,} cases, {self._new:,} new discrepancies"
        print(f"\r{line}\033[K" if self._live else line + "\n", end="", file=sys.stderr, flush=True)


def summary(run: Run) -> str:
    table = scoreboard(run) if run.rows else []
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])
        for name, *cells in table
    ]
    new = faults(row for row in run.rows if row.is_new)
    lines += first_few([_describe(fault) for fault in new], "new faults")
    fixed = [f"fixed, so it can be removed: {one_line(entry)}" for entry in run.fixed]
    return "\n".join([*lines, *first_few(fixed, "fixed entries"), headline(run)])


def headline(run: Run) -> str:
    found = [row for row in run.rows if row.is_discrepancy]
    new = sum(not row.known for row in found)
    cases = len({row.case for row in run.rows})
    ending = "Interrupted after " if run.interrupted else ""
    counted = f"{cases:,} case{'s' * (cases != 1)}"
    fresh = f"{new:,} new discrepanc{'y' if new == 1 else 'ies'}"
    return f"{ending}{counted}: {fresh}, {len(found) - new:,} known."


def scoreboard(run: Run) -> list[list[str]]:
    """A header, then a line for each target and route."""
    counts = Counter((row.target, row.route, row.verdict) for row in run.rows)
    verdicts = [v for v in VERDICTS if any(key[2] == v for key in counts)]
    used = {key[:2] for key in counts}
    return [["outputs", *verdicts]] + [
        [
            one_line(target) + ("" if route == "native" else f", {route}"),
            *(f"{counts[target, route, v]:,}" for v in verdicts),
        ]
        for target in run.targets
        for route in ROUTES
        if (target, route) in used
    ]


def first_few(items: Sequence[str], what: str, most: int = _SHOWN) -> list[str]:
    return [*items[:most], *[f"… and {len(items) - most:,} more {what}"] * (len(items) > most)]


def _describe(fault: Fault) -> str:
    row = fault.example
    what = f"{row.target}: {one_line(row.op, 60)} {row.kind} is {row.outcome}"
    return _with_example(what, row, len(fault.rows))


def _with_example(what: str, row: Row, count: int) -> str:
    more = f" and {count - 1:,} more" if count > 1 else ""
    line = one_line(f"{what} in {row.case} ({row.output}){more}", 300)
    return f"{line}\n    {one_line(row.detail)}" if row.detail else line


def changes(comparison: Comparison, *, everything: bool) -> str:
    lines = [one_line(note) for note in comparison.notes]
    for heading, groups in comparison.groups():
        lines += ["", f"{heading.capitalize()} ({sum(map(len, groups)):,})"]
        described = []
        singly = [[change] for alike in groups for change in alike]
        for group in singly if everything else groups:
            change = group[0]
            row = change.row if change.new else change.row._replace(detail="")
            known = ", a known fault," * (row.known and change.new is not None)
            what = f"  {row.target}: {one_line(row.op, 60)} {row.kind}: {change.step}{known}"
            described.append(_with_example(what, row, len(group)))
        lines += described if everything else first_few(described, "(--all lists them)", 20)
    return "\n".join([*lines, "", comparison.headline])


def why_not_judged(run: Run) -> str:
    reasons = Counter(f"{row.verdict} ({row.detail})" for row in run.rows)
    if not reasons:
        return "the reference target judges only cases that have `expect`; name another --target"
    return "; ".join(f"{count} {one_line(reason)}" for reason, count in reasons.most_common(3))


def why_skipped(rows: Sequence[Row]) -> str:
    """Why one case on one target does not count as passing, if it does not."""
    if failing := next((row for row in rows if row.is_discrepancy), None):
        label = "known" if failing.known else "as before"
        return one_line(f"{label}: {failing.outcome}: {failing.reason or failing.detail}")
    if all(row.verdict in NOT_JUDGED for row in rows):
        return one_line(f"{rows[0].verdict}: {rows[0].detail}")
    return ""


def explain(rows: Sequence[Row], exhibit: Exhibit | None) -> str:
    """One case's discrepancies on one target, in under twenty lines."""
    first = rows[0]
    found = [f"{row.output} is {row.outcome} on {row.target}: {row.detail}" for row in rows]
    lines = first_few(found, "outputs", 3)
    if exhibit:
        worst = exhibit["worst"].get(first.target, {}).get(first.output, [])
        lines += [f"    {element_line(first.output, element)}" for element in worst[:3]]
        program = exhibit["program"].splitlines()
        inputs = [one_line(f"{name} = {text}", 140) for name, text in exhibit["inputs"].items()]
        shown = first_few(program, "lines", 5) + first_few(inputs, "inputs", 3)
        lines += [f"  {line}" for line in shown]
    return "\n".join(one_line(line, 400) for line in lines)


def element_line(output: str, element: Element) -> str:
    given = ", ".join(f"{name} = {x}" for name, x in element["inputs"].items())
    return (
        f"{output}{element['index'] or ''}: got {element['got']}, "
        f"expected {element['expected']} ± {element['bound']}{given and f' where {given}'}"
    )
