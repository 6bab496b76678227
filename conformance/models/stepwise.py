"""Judging a model node by node, each on what the target itself gave the node."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from conformance.bounds.ball import Ball
from conformance.dtypes import FORMATS, Array, name_of, narrow, widen
from conformance.models import stand_ins
from conformance.models.bench import Bench, Examined, is_tensor
from conformance.models.network import Piece, Values
from conformance.runner.serve import Failure, Outcome
from conformance.suites.onnx_nodes.rules import NotImported
from conformance.suites.onnx_nodes.translate import Translation


def gaps(a: Array, b: Array) -> Array:
    """How far each element of b is from a's, relative to its own size and the usual one."""
    a, b = widen(a) * 1.0, widen(b) * 1.0
    sizes = np.abs(a[np.isfinite(a) & (a != 0)])
    usual = np.median(sizes[:: sizes.size // 4093 + 1]) if sizes.size else 1.0
    with np.errstate(all="ignore"):
        found = np.nan_to_num(np.abs(b - a) / (np.abs(a) + usual), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | np.isnan(a) & np.isnan(b), 0.0, found)


class Stepwise:
    """Alongside goes a shaken run, in which every result is moved to one end of its bound.

    How far that run drifts is how much difference rounding explains. The bounds themselves cannot
    say: carried through a deep model, they admit anything.
    """

    def __init__(self, bench: Bench, inputs: Values) -> None:
        self._bench, self._network = bench, bench.network
        self._random = np.random.default_rng(0)
        self._shaken = dict(inputs)
        self._astray = False  # some node's result is wrong
        self.values = dict(inputs)
        self.drift: dict[str, float] = {}
        self.invented = False  # some node's result is made up, or missing

    def __iter__(self) -> Iterator[Examined]:
        network = self._network
        for position in network.nodes:
            piece = Piece((position,), network.gives[position])
            if absent := [x for x in network.feeds(piece) if x not in self.values]:
                why = Failure(
                    "undecided", f"Not judged: nothing could compute its input {absent[0]}."
                )
                yield self._bench.unjudged(piece, self.values, dict.fromkeys(piece.outputs, why))
                continue
            found = self._bench.translated(piece, self.values)
            yield (
                self._passed_over(piece, found)
                if isinstance(found, NotImported)
                else self._judged(piece, found)
            )
            for name in (*network.reads[position], *piece.outputs):
                if network.last_read.get(name, position) == position:
                    self._shaken.pop(name, None)

    def _judged(self, piece: Piece, translation: Translation) -> Examined:
        moved = any(self._shaken[x] is not self.values[x] for x in self._network.feeds(piece))
        outcomes = self._bench.run(piece, translation, self.values, *[self._shaken] * moved)
        examined, balls = self._bench.judge(piece, translation, outcomes[0])
        for ours, name in translation.outputs.items():
            y, got = translation.contents.program.outputs[ours], outcomes[0][name]
            # Where the target has nothing usable, the reference's result lets the rest go on.
            if not isinstance(got, np.ndarray) or got.shape != y.shape:
                got = np.asarray(balls[name].mid)
            value = got if name_of(got) == y.dtype else narrow(got, y.dtype)
            self._keep(name, value, outcomes[-1], balls[name])
        self._astray |= any(row.verdict == "wrong" for row in examined.rows)
        return examined

    def _passed_over(self, piece: Piece, why: NotImported) -> Examined:
        bench, detail = self._bench, f"Not judged: {why}."
        types, misfit = stand_ins.inferred(self._network, piece, self.values)
        outcomes: list[Outcome] = [{}]
        if bench.reads_onnx and self._only_tensors(piece, types):
            outcomes = bench.run_piece(piece, types, self.values, self._shaken)
        results: dict[str, Any] = {name: y for name, y in outcomes[0].items() if is_tensor(y)}
        if len(results) < len(piece.outputs):
            results = stand_ins.evaluated(self._network, piece, self.values)
        if not results:
            if misfit and not (self._astray or self.invented):  # so the model itself is at fault
                raise misfit
            self.invented = True
            results = stand_ins.invented(self._network, piece, types, self._random)
            if results:
                detail += " The nodes after it get seeded numbers in place of its result."
        for name, value in results.items():
            self._keep(name, value, outcomes[-1], None)
        findings = dict.fromkeys(piece.outputs, Failure("undecided", detail))
        for name, failure in outcomes[0].items():
            if isinstance(failure, Failure) and failure.verdict in ("crash", "timeout"):
                findings[name] = failure
            elif isinstance(failure, Failure):
                findings[name] = Failure("undecided", f"{detail} The target said: {failure.detail}")
        return bench.unjudged(piece, self.values, findings)

    def _only_tensors(self, piece: Piece, types: dict[str, onnx.TypeProto]) -> bool:
        given = (self.values[name] for name in self._network.feeds(piece))
        return all(map(is_tensor, given)) and all(t.HasField("tensor_type") for t in types.values())

    def _keep(self, name: str, value: Any, shaken_run: Outcome, ball: Ball | None) -> None:
        self.values[name] = self._shaken[name] = value
        if not is_tensor(value):
            return
        shaken: Any = shaken_run.get(name)
        if not (is_tensor(shaken) and shaken.shape == value.shape and shaken.dtype == value.dtype):
            shaken = value
        if ball and ball.rad is not None and name_of(value) in FORMATS:
            up = self._random.random(value.shape, np.float32) < 0.5
            with np.errstate(all="ignore"):
                pushed = np.where(up, ball.rad, -ball.rad) + widen(shaken)
                pushed = np.asarray(pushed).astype(value.dtype)
                shaken = np.where(np.isfinite(pushed), pushed, shaken)
        self.drift[name] = 0.0
        if shaken is not value and not np.array_equal(shaken, value):
            self._shaken[name] = shaken
            self.drift[name] = float(gaps(value, shaken).max())
