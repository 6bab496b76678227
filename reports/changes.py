"""What changed between two runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from conformance.errors import BadInput
from conformance.results import NOT_JUDGED, Row, Run

# In the order in which they are shown. The first four are regressions.
FAILING, WORSE, UNSUPPORTED, NOT_RUN, CHANGED, FIXED, SUPPORTED = HEADINGS = (
    "newly failing",
    "changed for the worse",
    "no longer supported",
    "no longer run",
    "changed in verdict",
    "fixed",
    "newly supported",
)
REGRESSIONS = HEADINGS[:4]

# An error moves a little with the order of a sum. Tenfold is another fault.
_MUCH_LARGER = 10


class Change(NamedTuple):
    heading: str
    old: Row | None
    new: Row | None

    @property
    def row(self) -> Row:
        row = self.new or self.old
        assert row
        return row

    @property
    def step(self) -> str:
        """What it was and what it is."""
        old, new = self.old, self.new
        if not (old and new):
            return f"{old.outcome if old else 'not run'} → {new.outcome if new else 'not run'}"
        if old.outcome != new.outcome:
            rerouted = old.route != new.route and "unsupported" not in (old.verdict, new.verdict)
            routes = f", and {old.route} → {new.route}" * rerouted
            return f"{old.outcome} → {new.outcome}{routes}"
        if self.heading == WORSE:
            return f"{old.outcome}, with over {_MUCH_LARGER} times the error"
        return f"{old.route} → {new.route}"


@dataclass
class Comparison:
    changes: list[Change]
    compared: list[Row]  # the new run's
    notes: list[str]  # how the targets and machines differ

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.heading in REGRESSIONS]

    @property
    def headline(self) -> str:
        bad = len(self.regressions)
        return (
            f"{len(self.compared):,} outputs compared: {bad:,} regression{'s' * (bad != 1)}, "
            f"{len(self.changes) - bad:,} other changes."
        )

    def groups(self) -> Iterator[tuple[str, list[list[Change]]]]:
        """Under each heading, the changes that are alike, with those on ordinary inputs first."""
        for heading in HEADINGS:
            alike = defaultdict(list)
            for change in self.changes:
                if change.heading == heading:
                    row = change.row
                    alike[row.target, row.op, row.kind, change.step].append(change)
            groups = [sorted(group, key=lambda c: not c.row.ordinary) for group in alike.values()]
            if groups:
                yield heading, sorted(groups, key=lambda g: (not g[0].row.ordinary, -len(g)))


def compare(old: Run, new: Run, *, common: bool = False) -> Comparison:
    """With `common`, what only one of them ran is left out."""
    names = _new_names(old, new)
    before = {(row.case, names.get(row.target, row.target), row.output): row for row in old.rows}
    pairs = [(before.pop((row.case, row.target, row.output), None), row) for row in new.rows]
    if not any(was and {was.verdict, row.verdict} - {*NOT_JUDGED} for was, row in pairs):
        raise BadInput("the two runs have no judged case and target in common")
    if common:
        pairs, before = [(was, row) for was, row in pairs if was], {}
    changes = [Change(heading, was, row) for was, row in pairs if (heading := _heading(was, row))]
    changes += [Change(NOT_RUN, x, None) for x in before.values() if x.verdict not in NOT_JUDGED]
    return Comparison(changes, [row for _, row in pairs], list(_notes(old, new, names)))


def _new_names(old: Run, new: Run) -> dict[str, str]:
    """Targets pair by name. If one is left on each side, as with ort-old and ort-new, they pair."""
    gone = [name for name in old.targets if name not in new.targets]
    come = [name for name in new.targets if name not in old.targets]
    names = {name: name for name in old.targets if name in new.targets}
    return {**names, gone[0]: come[0]} if len(gone) == len(come) == 1 else names


def _heading(old: Row | None, new: Row) -> str:
    if old is None:
        return FAILING if new.is_new else ""
    if new.verdict == "unsupported":
        return UNSUPPORTED if old.verdict != "unsupported" else ""
    if new.is_discrepancy and not old.is_discrepancy:
        return FAILING
    if new.is_discrepancy and _is_worse(old, new):
        return WORSE
    if old.verdict == "unsupported":
        return SUPPORTED
    if old.route == "native" and new.route != "native":
        return UNSUPPORTED
    if old.is_discrepancy and new.verdict in ("pass", "convention"):
        return FIXED
    return CHANGED if old.outcome != new.outcome else ""


def _is_worse(old: Row, new: Row) -> bool:
    if old.verdict == new.verdict:
        return new.error > _MUCH_LARGER * old.error > 0
    survives = new.verdict == "error" and old.verdict in ("crash", "timeout")
    return not survives and new.verdict != "imprecise"


def _notes(old: Run, new: Run, names: dict[str, str]) -> Iterator[str]:
    for was, name in names.items():
        before, after = (
            {**about["versions"], **about["settings"]}
            for about in (old.targets[was], new.targets[name])
        )
        moved = [
            f"{key} {before.get(key, 'none')} → {after.get(key, 'none')}"
            for key in {**before, **after}
            if before.get(key) != after.get(key)
        ]
        label = name if was == name else f"{was} → {name}"
        yield f"{label}: {', '.join(moved) or 'the same versions and settings'}"
    for key in ("cpu", "tensor-conformance"):
        if old.about.get(key) != new.about.get(key):
            yield f"{key}: {old.about.get(key)} → {new.about.get(key)}"
