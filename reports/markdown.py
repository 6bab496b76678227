"""A Markdown summary, short enough for a job's summary or a pull request's comment."""

import re
from collections.abc import Sequence

from conformance.reports.changes import Comparison
from conformance.reports.faults import faults
from conformance.reports.terminal import headline, one_line, scoreboard
from conformance.results import Run

_MOST_LINES = 30


def of_run(run: Run) -> bytes:
    header, *counts = scoreboard(run)
    blocks = [f"## Conformance: {headline(run)}"]
    blocks += [f"**Incomplete:** {_code(gap)}" for gap in run.gaps]
    blocks.append(_table(header, [[_code(name), *cells] for name, *cells in counts]))
    new = [
        [
            *map(_code, (row.target, row.op, row.kind, row.outcome)),
            f"{fault.cases:,}",
            *map(_code, (row.case, row.detail)),
        ]
        for fault in faults(run.rows)
        if not (row := fault.example).known
    ]
    if new:
        columns = ["target", "operator", "kind", "verdict", "cases", "example", "detail"]
        blocks += ["### New faults", _table(columns, new)]
    if run.fixed:
        blocks += ["### Stale known entries", _table(["entry"], [[_code(x)] for x in run.fixed])]
    versions = [
        [_code(name), _code(", ".join(f"{key} {x}" for key, x in about["versions"].items()))]
        for name, about in run.targets.items()
    ]
    blocks += [_table(["target", "versions"], versions), f"CPU: {_code(run.about.get('cpu', ''))}"]
    return _document(blocks)


def of_comparison(comparison: Comparison) -> bytes:
    blocks = [f"## Conformance: {comparison.headline}"]
    blocks.append("\n".join(f"- {_code(note, in_table=False)}" for note in comparison.notes))
    for heading, groups in comparison.groups():
        lines = []
        for group in groups:
            row = group[0].row
            named = map(_code, (row.target, row.op, row.kind, group[0].step))
            lines.append([*named, f"{len(group):,}", _code(row.case)])
        blocks.append(f"### {heading.capitalize()} ({sum(map(len, groups)):,})")
        blocks.append(_table(["target", "operator", "kind", "change", "outputs", "example"], lines))
    return _document(blocks)


def _code(text: str, *, in_table: bool = True) -> str:
    """A code span, the one place where neither markup, links nor @mentions are read."""
    text = one_line(text).strip()
    if in_table:
        # A backslash before the pipe's own would undo it in some renderers.
        text = re.sub(r"\\(?=\|)", r"\\ ", text).replace("|", r"\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " * ("`" in text)
    return text and f"{fence}{pad}{text}{pad}{fence}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    shown = [header, ["---"] * len(header), *rows[:_MOST_LINES]]
    more = f"\n\n… and {len(rows) - _MOST_LINES:,} more." if len(rows) > _MOST_LINES else ""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in shown) + more


def _document(blocks: Sequence[str]) -> bytes:
    return ("\n\n".join(blocks) + "\n").encode()
