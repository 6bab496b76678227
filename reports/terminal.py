"""Progress and summaries in the terminal."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from conformance.results import VERDICTS, Exhibit, Row, Run

_FAULTS_SHOWN = 10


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

    def __enter__(self) -> "Progress":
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
    lines = [*_scoreboard(run), *_new_faults(run)]
    lines += [
        f"fixed, so it can be removed: {one_line(entry)}" for entry in run.fixed[:_FAULTS_SHOWN]
    ]
    if len(run.fixed) > _FAULTS_SHOWN:
        lines.append(f"… and {len(run.fixed) - _FAULTS_SHOWN} more fixed entries")
    found = [row for row in run.rows if row.is_discrepancy]
    new = sum(not row.known for row in found)
    cases = len({row.case for row in run.rows})
    ending = "Interrupted after " if run.interrupted else ""
    lines.append(f"{ending}{cases:,} cases: {new:,} new discrepancies, {len(found) - new:,} known.")
    return "\n".join(lines)


def _scoreboard(run: Run) -> list[str]:
    counts = Counter((row.target, row.verdict) for row in run.rows)
    verdicts = [v for v in VERDICTS if any(verdict == v for _, verdict in counts)]
    table = [["outputs", *verdicts]]
    table += [
        [one_line(target), *(f"{counts[target, v]:,}" for v in verdicts)] for target in run.targets
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in table * bool(counts)
    ]


def _new_faults(run: Run) -> list[str]:
    faults = defaultdict(list)
    for row in run.rows:
        if row.is_new:
            faults[row.target, row.op, row.kind, row.verdict, row.cause].append(row)
    ranked = sorted(faults.values(), key=lambda rows: not any(row.ordinary for row in rows))
    lines = []
    for rows in ranked[:_FAULTS_SHOWN]:
        row = next((row for row in rows if row.ordinary), rows[0])
        more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        lines.append(
            one_line(
                f"{row.target}: {row.op} {row.kind} is {_verdict(row)} in {row.case} ({row.output}){more}"
            )
        )
        lines.append(f"    {one_line(row.detail)}")
    if len(ranked) > _FAULTS_SHOWN:
        lines.append(f"… and {len(ranked) - _FAULTS_SHOWN} more new faults")
    return lines


def _verdict(row: Row) -> str:
    return f"{row.verdict} ({row.cause})" if row.cause else row.verdict


def why_not_judged(run: Run) -> str:
    reasons = Counter(f"{row.verdict} ({row.detail})" for row in run.rows)
    if not reasons:
        return "the reference target judges only cases that have `expect`; name another --target"
    return "; ".join(f"{count} {one_line(reason)}" for reason, count in reasons.most_common(3))


def explain(rows: Sequence[Row], exhibit: Exhibit) -> str:
    """One case's discrepancies on one target, in under twenty lines."""
    sections = (
        ([f"{row.output} is {_verdict(row)} on {row.target}: {row.detail}" for row in rows], 4),
        ([f"    {line}" for line in exhibit["program"].splitlines()], 7),
        ([f"    {name} = {values}" for name, values in exhibit["inputs"].items()], 4),
    )
    lines = [
        line for all_, most in sections for line in all_[:most] + ["    …"] * (len(all_) > most)
    ]
    return "\n".join(one_line(line, 400) for line in lines)
