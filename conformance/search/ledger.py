"""Keeping one entry for each fault, and saving it as a case file."""

import re
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from conformance.errors import BadInput
from conformance.known import Known
from conformance.results import KINDS, Row, Run
from conformance.search.shrink import STAND_INS
from conformance.search.triage import SUITE, Fault, Symptom, Triage, case_of
from conformance.suites.casefile import SUFFIX
from conformance.suites.writer import case_file


class Key(NamedTuple):
    """One fault in three dtypes is one fault."""

    target: str
    ops: frozenset[str]
    symptom: Symptom

    @classmethod
    def of(cls, row: Row) -> Key:
        ops = frozenset(row.op.split("+"))
        return cls(row.target, ops.difference(STAND_INS) or ops, Symptom.of(row))

    def explains(self, other: Key) -> bool:
        """A fault shows in the graphs that hold its operators, and in their derivatives."""
        return (
            self.target == other.target
            and self.ops <= other.ops
            and self.symptom[1:] == other.symptom[1:]
            and KINDS.index(self.symptom.kind) <= KINDS.index(other.symptom.kind)
        )


class Ledger:
    def __init__(self, run: Run, known: Known, out: Path) -> None:
        self._run, self._known, self._out = run, known, out
        self._found: list[Key] = []
        self._passed_over: set[Key] = set()
        self.files: list[Path] = []
        self.counts: Counter[str] = Counter()

    def add(self, triage: Triage, fault: Fault, seconds: float) -> None:
        """Shrinks it for that long at most, unless it turns out to be nothing new."""
        if fault.row.cause and self._is_repeat(fault.row):  # without a cause, it takes isolation
            return
        fault = triage.on_plain_data(triage.isolated(fault))
        if self._is_repeat(fault.row) or self._is_known(fault):
            return
        contents = fault.contents
        try:
            for simpler in triage.shrinking(fault, seconds):
                contents = simpler
        except KeyboardInterrupt:  # the worker may be in mid-answer, so nothing more is asked
            self._save(Fault(contents, fault.row), "not fully shrunk")
            raise
        small = triage.fault_in(contents, Symptom.of(fault.row))
        if not small:
            self._save(fault, "it did not happen again when the case was run alone")
        elif not self._is_repeat(small.row) and not self._is_known(small):
            self._save(small)

    def _is_repeat(self, row: Row) -> bool:
        key = Key.of(row)
        repeats = any(found.explains(key) for found in self._found)
        self.counts["repeats"] += repeats
        return repeats

    def _is_known(self, fault: Fault) -> bool:
        """Entries name a suite's cases, so here they stand for their operator and dtype."""
        row = fault.row._replace(case=_name(fault))
        aliases = (
            row._replace(case=case, output=next(iter(entry.outputs), row.output))
            for entry in self._known.entries
            if entry.is_its_fault(row)
            for case in entry.cases
            if case.split("/")[1:3] == [row.op, row.dtype]
        )
        marked = map(self._known.mark, (row, *aliases))
        excused = next((found for found in marked if found.known), None)
        if excused:
            self.counts["known"] += 1
            if Key.of(row) not in self._passed_over:
                self._passed_over.add(Key.of(row))
                self._record(fault, excused._replace(case=row.case, output=row.output), "")
        return bool(excused)

    def _save(self, fault: Fault, caveat: str = "") -> None:
        case = case_of(_name(fault), fault.contents)
        row = fault.row._replace(case=case.id, op=case.op, dtype=case.dtype)
        path = self._out / (re.sub(r"[^\w+-]+", "-", case.id.partition("/")[2]) + SUFFIX)
        versions = self._run.targets[row.target]["versions"]
        seen = ", ".join(f"{name} {version}" for name, version in versions.items())
        source = f"found by `conformance search` on {seen}" + f"; {caveat}" * bool(caveat)
        comment = f"On {row.target}, {row.output} is {row.outcome}.\n{row.detail}"
        text = case_file([(case.id, fault.contents, source)], comment)
        try:
            self._out.mkdir(parents=True, exist_ok=True)
            # The name holds a checksum of the case, so a file of that name is this finding.
            with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise BadInput(f"--out {self._out}: cannot be written: {error.strerror}") from None
        self._found.append(Key.of(row))
        self.files.append(path)
        self._record(fault, row, str(path))

    def _record(self, fault: Fault, row: Row, file: str) -> None:
        self._run.rows.append(row)
        self._run.exhibits[row.case] = fault.exhibit_in(row, file)


def _name(fault: Fault) -> str:
    row, case = fault.row, case_of("", fault.contents)
    checksum = zlib.crc32(case_file([("", fault.contents, "")]).encode())
    what = (row.cause or row.verdict).removeprefix("gradient-")
    label = "-".join([row.target[:40], row.kind, what, f"{checksum:08x}"])
    return f"{SUITE}/{case.op[:80]}/{case.dtype}/{label}"
