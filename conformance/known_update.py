"""Bringing a known file up to date with a run, and leaving the rest of it as it was written."""

import math
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, Context
from pathlib import Path
from typing import Any

import tomlkit

from conformance.errors import BadInput
from conformance.known import FORMAT, Entry, Judged, read_entries
from conformance.results import Row, Run

UNTRIAGED = "Not yet triaged."

_ROUNDED_UP = Context(prec=2, rounding=ROUND_CEILING)


def update(path: Path, run: Run, *, whole_suites: bool) -> list[str]:
    """Adds the run's new discrepancies and drops what is fixed. Says what it changed."""
    before = path.read_bytes().decode() if path.exists() else f"format = {FORMAT}\n"
    entries = read_entries(path) if path.exists() else []
    document = tomlkit.parse(before.removeprefix("\ufeff").replace("\r\n", "\n"))
    tables = document.get("known", [])
    judged, new = Judged(run.rows), dict.fromkeys(row for row in run.rows if row.is_new)
    changes, fixed = [], []
    for position, (entry, table) in enumerate(zip(entries, tables, strict=True)):
        gone = [c for c in entry.cases if judged.clears(entry, c, whole_suites=whole_suites)]
        if len(gone) == len(entry.cases):
            fixed.append(position)
            changes.append(f"removed {entry.describe()} ({entry.reason})")
            continue
        for case in gone:
            table["cases"].remove(case)
            changes.append(f"removed {case} from {entry.place}")
        seen = [r for c in entry.cases for r in judged.named(entry, c) if entry.is_its_fault(r)]
        changes += _refresh(entry, table, seen, run)
        for row in seen:
            new.pop(row, None)
    added = [_table(rows, run) for rows in _alike(list(new))]
    if added:
        count = f"{len(added):,} entr{'y' if len(added) == 1 else 'ies'}"
        changes.append(f'added {count}; replace each reason "{UNTRIAGED}"')
    after = _rewritten(document, fixed, added)
    if "\r\n" in before:
        after = after.replace("\n", "\r\n")
    if changes or not path.exists() or after != before.removeprefix("\ufeff"):
        _replace(path, "\ufeff" * before.startswith("\ufeff") + after)
    return changes


def _refresh(entry: Entry, table: Any, seen: Sequence[Row], run: Run) -> Iterator[str]:
    for version in _versions(seen, run):
        if version not in entry.versions:
            if "versions" not in table:
                table["versions"] = []
            table["versions"].append(version)
    if (largest := max((row.error for row in seen), default=0)) > entry.max_error:
        table["max_error"] = _limit(largest)
        yield f"raised max_error from {entry.max_error:g} to {_limit(largest):g} in {entry.place}"


def _alike(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows that one entry can name without excusing any other output, or a far larger error."""
    by_case = defaultdict(list)
    for row in rows:
        if "*" not in row.case:  # it would be read as a pattern
            size = 0 if row.cause or not row.error else math.log10(min(row.error, 1e300)) // 1
            by_case[row.case, row.target, row.op, row.verdict, row.cause, size].append(row)
    groups: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for (_, *fault), found in by_case.items():
        groups[(*fault, *(row.output for row in found))] += found
    return list(groups.values())


def _table(rows: Sequence[Row], run: Run) -> dict[str, Any]:
    first = rows[0]
    cases = tomlkit.array()
    cases.extend(dict.fromkeys(row.case for row in rows))
    table: dict[str, Any] = {
        "target": first.target,
        "cases": cases.multiline(len(cases) > 1),
        "outputs": list(dict.fromkeys(row.output for row in rows)),
        "verdict": first.verdict,
    }
    if first.cause:
        table["cause"] = first.cause
    elif first.verdict in ("wrong", "imprecise"):
        table["max_error"] = _limit(max(row.error for row in rows))
    seen = "".join(c if c.isprintable() else " " for c in first.detail[:200])
    return {**table, "versions": _versions(rows, run), "reason": f"{UNTRIAGED} {seen}".strip()}


def _limit(error: float) -> float:
    return float(_ROUNDED_UP.create_decimal(repr(float(error))))


def _versions(rows: Sequence[Row], run: Run) -> list[str]:
    """A target lists its framework's version first."""
    described = (run.targets[name]["versions"] for name in sorted({row.target for row in rows}))
    return list(dict.fromkeys(str(next(iter(v.values()))) for v in described if v))


def _rewritten(document: Any, fixed: Sequence[int], added: Sequence[dict[str, Any]]) -> str:
    tables = document.get("known")
    if isinstance(tables, tomlkit.items.Array):  # known = [{...}]
        for position in reversed(fixed):
            del tables[position]
        tables.extend(added)
        return tomlkit.dumps(document)
    # To tomlkit the comments above an entry end the one before it, so entries are cut as text.
    for position in fixed:
        tables[position].trivia.indent = "\0"
        tables[position].trivia.comment = ""
    text = tomlkit.dumps(document)
    for position in fixed:
        above, _, below = text.partition("\0")
        body = tables[position].as_string()
        below = _closing_remarks(body) + below.partition("\n")[2].removeprefix(body)
        text = _without_last_comment(above) + below.lstrip("\n")
    new = [tomlkit.dumps({"known": [table]}) for table in added]
    return "\n".join([text.rstrip("\n") + "\n", *new])


def _closing_remarks(body: str) -> str:
    """The comments and blank lines after an entry's last key."""
    lines = body.splitlines(keepends=True)
    while lines and lines[-1].lstrip()[:1] in ("", "#"):
        lines.pop()
    return body[sum(map(len, lines)) :]


def _without_last_comment(text: str) -> str:
    """A comment directly above an entry is about it, and goes with it."""
    lines = text.splitlines(keepends=True)
    while lines and lines[-1].lstrip().startswith("#"):
        lines.pop()
    return "".join(lines)


def _replace(path: Path, text: str) -> None:
    """The file is replaced only by one that reads back."""
    real = path.resolve()
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=real.parent, prefix=".writing-") as staging:
            draft = Path(staging, real.name)
            draft.write_bytes(text.encode(errors="replace"))
            read_entries(draft)
            if real.exists():
                shutil.copymode(real, draft)
            os.replace(draft, real)
    except OSError as error:
        raise BadInput(f"--update-known {path}: cannot be written: {error.strerror}") from None
