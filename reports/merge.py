"""Several runs as one: the shards of a run, or runs of other cases or targets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from conformance.errors import BadInput
from conformance.results import Exhibit, Row, Run

Parts = Sequence[tuple[Path, Run]]

_BY_TARGET = ("worst", "pictures", "scripts")
_INTERRUPTED = "a part was interrupted"


def merge(parts: Parts) -> Run:
    """Where two have run one case on one target, the later one counts."""
    runs = [run for _, run in parts]
    merged = Run(targets=_targets(parts))
    by_case: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for run in runs:
        own = defaultdict(list)
        for row in run.rows:
            own[row.case, row.target].append(row)
        for (case, target), rows in own.items():
            by_case[case][target] = rows
        for case, exhibit in run.exhibits.items():
            merged.exhibits[case] = _joined(merged.exhibits.get(case), exhibit, run)
        merged.unused += run.unused
        merged.conventions.update(run.conventions)
        merged.selectors.update(run.selectors)
    positions = _positions(parts)
    cases = sorted(by_case, key=lambda case: (case not in positions, positions.get(case, 0)))
    merged.rows = [
        row for case in cases for target in merged.targets for row in by_case[case].get(target, ())
    ]
    merged.about = _about(runs)
    if positions:
        merged.about["positions"] = [positions.get(case) for case in cases]
    return merged


def _targets(parts: Parts) -> dict[str, dict[str, Any]]:
    first: dict[str, tuple[Path, dict[str, Any]]] = {}
    for path, run in parts:
        for name, about in run.targets.items():
            other, described = first.setdefault(name, (path, about))
            if described != about:
                raise BadInput(
                    f"target {name!r} has other versions or settings in {path} than in {other}; "
                    "compare them with `conformance diff`, or name them apart in conformance.toml"
                )
    return {name: about for name, (_, about) in first.items()}


def _joined(earlier: Exhibit | None, later: Exhibit, run: Run) -> Exhibit:
    if not earlier:
        return later
    old: Mapping[str, Any] = earlier
    joined: Any = {**earlier, **later}
    for part in _BY_TARGET:
        kept = {name: x for name, x in old.get(part, {}).items() if name not in run.targets}
        new: Any = later.get(part, {})
        joined[part] = {**kept, **new}
    exhibit: Exhibit = joined
    return exhibit


def _positions(parts: Parts) -> dict[str, int]:
    """Each sharded case's place in the whole selection."""
    positions: dict[str, int] = {}
    holders: dict[tuple[str, int], str] = {}
    for path, run in parts:
        if "positions" not in run.about:
            continue
        cases = dict.fromkeys(row.case for row in run.rows)
        if len(cases) != len(run.about["positions"]):
            raise BadInput(f"{path}: does not say where each of its cases belongs")
        for case, position in zip(cases, run.about["positions"], strict=True):
            if position is None:
                continue
            positions.setdefault(case, position)
            if any(holders.setdefault((t, position), case) != case for t in run.targets):
                raise BadInput(f"{path}: is a shard of another selection of cases than the rest")
    return positions


def _about(runs: Sequence[Run]) -> dict[str, Any]:
    about: dict[str, Any] = {}
    for key in dict.fromkeys(key for run in runs for key in run.about):
        values = [run.about[key] for run in runs if key in run.about]
        if key not in ("shard", "shards", "positions", "missing"):
            texts = dict.fromkeys(map(str, values))
            about[key] = values[0] if len(texts) == 1 else "; ".join(texts)
    if started := [run.about["started"] for run in runs if "started" in run.about]:
        about["started"] = min(started)
    about["seconds"] = round(sum(run.about.get("seconds", 0) for run in runs), 1)
    about["whole_suites"] = all(run.about.get("whole_suites") for run in runs)
    cut_short = any(run.interrupted or _INTERRUPTED in run.gaps for run in runs)
    if shards := sorted({shard for run in runs for shard in _shards(run)}):
        about["shards"] = shards
    if missing := _missing(shards) + [_INTERRUPTED] * cut_short:
        about["missing"] = missing
    return about


def _shards(run: Run) -> list[tuple[str, int, int]]:
    """Each target and shard that a run holds. A merged run can be merged again."""
    if "shard" in run.about:
        index, count = run.about["shard"]
        return [(target, index, count) for target in run.targets]
    return [(target, index, count) for target, index, count in run.about.get("shards", ())]


def _missing(shards: Sequence[tuple[str, int, int]]) -> list[str]:
    lacking = defaultdict(list)
    for target, count in dict.fromkeys((target, count) for target, _, count in shards):
        for index in range(1, count + 1):
            if (target, index, count) not in shards:
                lacking[index, count].append(target)
    return [
        f"shard {index}/{count} is missing ({', '.join(targets)})"
        for (index, count), targets in sorted(lacking.items())
    ]
