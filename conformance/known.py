"""Known discrepancies: each entry excuses one verdict with one cause, in the cases it names."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from conformance import tomlfile
from conformance.errors import BadInput, unknown
from conformance.results import DISCREPANCIES, KINDS, NOT_JUDGED, Row
from conformance.tomlfile import NUMBER, Schema, Table, checked, within

FORMAT = 1

_KEYS: Schema = {
    "target": str,
    "cases": list,
    "outputs": list,
    "kinds": list,
    "verdict": str,
    "cause": str,
    "max_error": NUMBER,
    "intermittent": bool,
    "versions": list,
    "reason": str,
    "link": str,
}


@dataclass(frozen=True)
class Entry:
    place: str  # its file and number
    target: str  # empty for any
    cases: tuple[str, ...]  # ids, in which * stands for any text
    outputs: tuple[str, ...]  # empty for any, as with the kinds
    kinds: tuple[str, ...]
    verdict: str
    cause: str
    max_error: float
    versions: tuple[str, ...]
    reason: str
    link: str
    intermittent: bool = False  # it shows only on some CPUs or runs, so its absence proves nothing

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return _pattern(self.cases)

    @cached_property
    def _ids(self) -> frozenset[str]:
        return frozenset(self.cases)

    def names(self, row: Row) -> bool:
        return (
            self.target in ("", row.target)
            and (row.case in self._ids or self._pattern.fullmatch(row.case) is not None)
            and (not self.outputs or row.output in self.outputs)
            and (not self.kinds or row.kind in self.kinds)
        )

    def is_its_fault(self, row: Row) -> bool:
        return (row.verdict, row.cause) == (self.verdict, self.cause)

    def excuses(self, row: Row) -> bool:
        return self.is_its_fault(row) and self.names(row) and row.error <= self.max_error

    def stored(self) -> Table:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @classmethod
    def from_stored(cls, table: Table) -> Entry:
        parts: Table = {key: tuple(x) if isinstance(x, list) else x for key, x in table.items()}
        return cls(**parts)

    def describe(self) -> str:
        cases = self.cases[0] + (f" and {len(self.cases) - 1} more" if len(self.cases) > 1 else "")
        fault = f"{self.verdict} {self.cause}".strip()
        return f"{self.place}: {self.target or 'any target'}, {cases}: {fault}"


def read_entries(path: Path, target: str = "") -> list[Entry]:
    """An adapter's own file is read for the target that uses the adapter."""
    with within(path):
        file = checked(tomlfile.read(path), {"format": int, "known": list})
        tomlfile.check_format(file, FORMAT)
        entries = []
        for position, table in enumerate(file.get("known", []), 1):
            with within(f"entry {position}"):
                checked(table, _KEYS, ("cases", "verdict", "reason"))
                entries.append(_entry(table, f"{path.name} entry {position}", target))
        return entries


def _entry(table: Table, place: str, target: str) -> Entry:
    cases, outputs, kinds, versions = (
        tuple(tomlfile.texts(table, key)) for key in ("cases", "outputs", "kinds", "versions")
    )
    verdict, cause = table["verdict"], table.get("cause", "")
    if verdict not in DISCREPANCIES:
        raise unknown("verdict of a discrepancy", verdict, DISCREPANCIES)
    for kind in set(kinds).difference(KINDS):
        raise unknown("kind", kind, KINDS)
    if not cases or not table["reason"].strip():
        raise BadInput("`cases` and `reason` cannot be empty")
    if not table.get("max_error", 0) >= 0:
        raise BadInput("`max_error` must be 0 or more")
    if not cause and any("*" in case for case in cases):
        raise BadInput("an entry without a `cause` must list exact case ids, with no *")
    if not cause and verdict in ("wrong", "imprecise") and "max_error" not in table:
        raise BadInput("an entry without a `cause` needs `max_error`, the largest relative error")
    return Entry(
        place,
        target or table.get("target", ""),
        cases,
        outputs,
        kinds,
        verdict,
        cause,
        table.get("max_error", float("inf")),
        versions,
        table["reason"],
        table.get("link", ""),
        table.get("intermittent", False),
    )


class Known:
    """Marks rows as known, and notices the entries that no longer apply."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self._by_fault: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._used: set[int] = set()
        self.add(entries)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.entries.append(entry)
            self._by_fault[entry.verdict, entry.cause].append(entry)

    def mark(self, row: Row) -> Row:
        if not row.is_discrepancy:
            return row
        excusing = [entry for entry in self._by_fault[row.verdict, row.cause] if entry.excuses(row)]
        self._used.update(map(id, excusing))
        if not excusing:
            return row
        return row._replace(known=True, reason=excusing[0].reason, link=excusing[0].link)

    def unused(self) -> list[Entry]:
        return [entry for entry in self.entries if id(entry) not in self._used]

    def fixed(self, rows: Sequence[Row], *, whole_suites: bool) -> list[Entry]:
        """Entries whose cases all ran and no longer show the discrepancy.

        After a filtered run, cases that were left out may still need an entry with a pattern.
        """
        unused = self.unused()
        if not unused:
            return []
        judged = Judged(rows)
        return [
            entry
            for entry in dict.fromkeys(unused)
            if all(judged.clears(entry, case, whole_suites=whole_suites) for case in entry.cases)
        ]


class Judged:
    """The rows that were judged, by case."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._by_case: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if row.verdict not in NOT_JUDGED:
                self._by_case[row.case].append(row)
        self._ids = sorted(self._by_case)

    def named(self, entry: Entry, case: str) -> list[Row]:
        """The rows that one of an entry's ids or patterns stands for."""
        ids = [case]
        if "*" in case:
            start = case.partition("*")[0]
            first, last = (bisect_left(self._ids, text) for text in (start, start + "\U0010ffff"))
            ids = list(filter(_pattern([case]).fullmatch, self._ids[first:last]))
        return [row for id_ in ids for row in self._by_case.get(id_, ()) if entry.names(row)]

    def clears(self, entry: Entry, case: str, *, whole_suites: bool) -> bool:
        if entry.intermittent or ("*" in case and not whole_suites):
            return False
        rows = self.named(entry, case)
        return bool(rows) and not any(map(entry.is_its_fault, rows))


def _pattern(cases: Iterable[str]) -> re.Pattern[str]:
    # Each atomic group commits to the first match, so that many stars cannot take long.
    def expression(pattern: str) -> str:
        first, *middle, last = map(re.escape, pattern.split("*"))
        return first + "".join(f"(?>.*?{part})" for part in middle) + f".*{last}"

    return re.compile("|".join(expression(case) for case in cases if "*" in case) or "(?!)")
