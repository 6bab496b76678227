"""Running a model untouched, so that the target may fuse nodes, and locating what that changes."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.models.bench import Bench, Examined, is_tensor, types_of
from conformance.models.network import Piece
from conformance.models.stepwise import Stepwise, gaps
from conformance.runner.serve import Failure, Outcome
from conformance.suites.onnx_nodes.rules import NotImported

# Two runs may lie at opposite ends of each bound, and a fused kernel is a rewrite of its nodes.
_MARGIN = 2 * allowances.REWRITE
_MOST_DROPPED_SINGLY = 64
UNTOUCHED = "untouched"


class Fusion:
    """Drift only says where to look. A discrepancy needs the bound of the nodes that are found."""

    def __init__(self, bench: Bench, steps: Stepwise) -> None:
        self._bench, self._network, self._steps = bench, bench.network, steps
        self._values = steps.values
        self._parted = cache(lambda piece: self._parted_in(self._run(piece)))

    def __iter__(self) -> Iterator[Examined]:
        network = self._network
        outputs = tuple(name for name in network.outputs if is_tensor(self._values.get(name)))
        whole = Piece(tuple(network.nodes), outputs or network.outputs)
        outcome = self._untouched(whole, known=bool(outputs))
        findings = {name: self._finding(name, got) for name, got in outcome.items()}
        if parted := self._parted_in(outcome):
            piece = self._narrowed(network.upstream(whole.nodes, parted))
            examined = self._together(piece) if len(piece.nodes) > 1 else None
            if examined and any(row.is_discrepancy for row in examined.rows):
                yield examined
                findings = {name: found for name, found in findings.items() if name not in parted}
            else:
                for name in parted:
                    verdict, detail = findings[name]
                    where = f"That starts in {self._bench.case_id(piece)}."
                    findings[name] = Failure(verdict, f"{detail} {where}")
        if findings:
            yield self._bench.unjudged(whole, self._values, findings, UNTOUCHED)

    def _declined(self, piece: Piece, why: object) -> Outcome:
        return dict.fromkeys(piece.outputs, Failure("undecided", f"Not judged: {why}."))

    def _untouched(self, whole: Piece, *, known: bool) -> Outcome:
        comparable = known and not self._steps.invented
        declined = self._declined(whole, "the run node by node is not complete")
        if not self._bench.reads_onnx:
            return self._run(whole) if comparable else declined
        feeds = {name: self._values[name] for name in self._network.inputs}
        outcome = self._bench.run_model(self._network.model, whole.outputs, feeds)[0]
        if comparable:
            return outcome
        # With nothing to compare, it is still worth knowing that the target refuses the model.
        return declined | {
            name: Failure("undecided", f"The target does not run this model: {got.detail}")
            for name, got in outcome.items()
            if isinstance(got, Failure)
        }

    def _run(self, piece: Piece) -> Outcome:
        bench, values = self._bench, self._values
        if not piece.outputs or not all(is_tensor(values[x]) for x in self._network.feeds(piece)):
            return self._declined(piece, "an input is not a tensor")
        if bench.reads_onnx:
            return bench.run_piece(piece, types_of({y: values[y] for y in piece.outputs}), values)[
                0
            ]
        found = bench.translated(piece, values)
        return (
            self._declined(piece, found)
            if isinstance(found, NotImported)
            else bench.run(piece, found, values)[0]
        )

    def _gap(self, name: str, got: Any) -> float:
        own = self._values[name]
        return float(gaps(own, got).max(initial=0)) if got.shape == own.shape else np.inf

    def _allowed(self, name: str) -> float:
        return _MARGIN * self._steps.drift[name]

    def _parted_in(self, outcome: Outcome) -> tuple[str, ...]:
        def has_parted(name: str, got: Any) -> bool:
            if isinstance(got, Failure):
                return got.verdict in ("error", "crash")  # a hang would take too long to narrow
            return self._gap(name, got) > self._allowed(name)

        return tuple(name for name, got in outcome.items() if has_parted(name, got))

    def _finding(self, name: str, got: Any) -> Failure:
        if isinstance(got, Failure):
            return got
        gap, allowed = self._gap(name, got), self._allowed(name)
        apart = f"It differs from the run node by node by {gap:.1e}"
        if allowed >= 1 / 2:
            return Failure("undecided", f"{apart}, but here rounding explains almost anything.")
        detail = f"{apart}; rounding explains {allowed:.1e}."
        return Failure("pass" if gap <= allowed else "undecided", detail)

    def _narrowed(self, piece: Piece) -> Piece:
        """The last node that the difference needs, then the first, then those between."""
        upstream, nodes = self._network.upstream, piece.nodes
        shortest = bisect_left(
            range(len(nodes)), True, 1, key=lambda n: bool(self._parted(self._start(piece, n)))
        )
        if shortest < len(nodes):
            piece = self._start(piece, shortest)
            alone = (upstream(piece.nodes, [name]) for name in self._parted(piece)[::-1])
            piece = next(filter(self._parted, alone), piece)
        nodes, outputs = piece
        lost = bisect_left(
            range(len(nodes)), True, 1, key=lambda n: not self._parted(upstream(nodes[n:], outputs))
        )
        piece = upstream(nodes[lost - 1 :], outputs)
        for dropped in piece.nodes if len(piece.nodes) <= _MOST_DROPPED_SINGLY else ():
            smaller = upstream([n for n in piece.nodes if n != dropped], outputs)
            piece = smaller if self._parted(smaller) else piece
        return piece

    def _start(self, piece: Piece, count: int) -> Piece:
        """The first nodes, with what the others read of them as outputs."""
        network, nodes = self._network, piece.nodes[:count]
        wanted = {*piece.outputs, *(name for n in piece.nodes[count:] for name in network.reads[n])}
        made = (name for n in nodes for name in network.gives[n])
        return Piece(nodes, tuple(y for y in made if y in wanted and is_tensor(self._values[y])))

    def _together(self, piece: Piece) -> Examined | None:
        found = self._bench.translated(piece, self._values)
        if isinstance(found, NotImported):
            return None
        examined, _ = self._bench.judge(
            piece, found, self._bench.run(piece, found, self._values)[0]
        )
        names = ", ".join(self._network.nodes[n].op_type for n in piece.nodes[:12])
        note = f"With {names}{', …' * (len(piece.nodes) > 12)} run together: "
        return examined._replace(
            rows=[row._replace(detail=note + row.detail) for row in examined.rows]
        )
