"""Running pieces of a model on one target, and judging them."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import EncodeError

from conformance.bounds.ball import Ball
from conformance.dtypes import NUMPY, Array, name_of
from conformance.judge.verdicts import Judge
from conformance.models.network import Network, Piece, Values
from conformance.program import OnnxSource, Program, Var
from conformance.results import Exhibit, Row
from conformance.runner.exhibits import exhibit
from conformance.runner.outcomes import as_rows, judged
from conformance.runner.serve import Failure, Outcome
from conformance.runner.worker import Task, Worker
from conformance.suites.case import Case, Contents, dtype_of, operators_of
from conformance.suites.onnx_nodes.graphs import type_of
from conformance.suites.onnx_nodes.rules import NotImported
from conformance.suites.onnx_nodes.translate import Translation, translate
from conformance.transforms.lower import Lowered, lower

SUITE = "model"
_NODES_NAMED = 20

Types = Mapping[str, onnx.TypeProto]


class Examined(NamedTuple):
    """One piece on one target."""

    piece: Piece
    rows: list[Row]
    exhibit: Exhibit | None = None
    translation: Translation | None = None  # kept for a discrepancy, to be saved as a case


def is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) and name_of(value) in NUMPY


def types_of(tensors: Mapping[str, Array | Var]) -> Types:
    """Without lengths, which are for the target to get right."""
    return {name: type_of(x.dtype, [None] * x.ndim) for name, x in tensors.items()}


class Bench:
    """Values and outcomes go by the model's own names."""

    def __init__(self, network: Network, title: str, target: str, worker: Worker) -> None:
        self.network, self.target = network, target
        self._title, self._worker = title, worker
        self._abilities = worker.greeting().abilities
        self.reads_onnx = self._abilities.reads_onnx

    def case_id(self, piece: Piece) -> str:
        width = len(str(len(self.network.model.graph.node)))
        first, last = piece.nodes[0], piece.nodes[-1]
        node = self.network.nodes[last]
        if len(piece.nodes) > 1:
            return self.named(f"{first:0{width}}-{last:0{width}}-together")
        return self.named(
            f"{last:0{width}}-{node.op_type}-{(node.name or piece.outputs[0]).strip('/')}"
        )

    def named(self, part: str) -> str:
        return "".join(c if c.isprintable() else "?" for c in f"{SUITE}/{self._title}/{part}")[:400]

    def translated(self, piece: Piece, values: Values) -> Translation | NotImported:
        network = self.network
        nodes, operands = [network.nodes[n] for n in piece.nodes], network.operands(piece, values)
        try:
            return translate(network.reader, nodes, operands, piece.outputs, network.weights)
        except NotImported as why:
            return why.with_traceback(None)

    def run_model(
        self, model: onnx.ModelProto, outputs: tuple[str, ...], *feeds: Values
    ) -> list[Outcome]:
        """On a target that reads ONNX: once for each set of inputs."""
        try:
            serialised = model.SerializeToString()
        except EncodeError, ValueError:
            failure = Failure("undecided", "Not judged: it is past ONNX's limit of 2 GiB.")
            return [dict.fromkeys(outputs, failure) for _ in feeds]
        ins, outs = (
            {f"{side}{n}": x for n, x in enumerate(xs)}
            for side, xs in (("x", feeds[0]), ("y", outputs))
        )
        # The target runs the model, so the program need only name its inputs and outputs.
        program = Program(
            {ours: Var(feeds[0][x].shape, name_of(feeds[0][x])) for ours, x in ins.items()},
            (),
            {ours: Var((), "float32") for ours in outs},
            onnx=OnnxSource(serialised, ins, outs),
        )
        return self._outcomes(
            [(program, {ours: f[x] for ours, x in ins.items()}) for f in feeds], outs
        )

    def run_piece(self, piece: Piece, types: Types, *runs: Values) -> list[Outcome]:
        """Likewise."""
        feeds = [{name: values[name] for name in self.network.feeds(piece)} for values in runs]
        return self.run_model(self.network.cut(piece, runs[0], types), piece.outputs, *feeds)

    def run(self, piece: Piece, translation: Translation, *runs: Values) -> list[Outcome]:
        """On any target."""
        contents, inputs, outputs = translation
        if self.reads_onnx:
            types = types_of({y: contents.program.outputs[ours] for ours, y in outputs.items()})
            return self.run_piece(piece, types, *runs)
        plan = self._plan(contents)
        lacking = {outputs[ours]: Failure("unsupported", why) for ours, why in plan.missing.items()}
        if not plan.program.outputs:
            return [dict(lacking) for _ in runs]
        feeds = [{ours: values[x] for ours, x in inputs.items()} for values in runs]
        found = self._outcomes([(plan.program, {**contents.inputs, **f}) for f in feeds], outputs)
        return [outcome | lacking for outcome in found]

    def _outcomes(self, tasks: list[Task], names: Mapping[str, str]) -> list[Outcome]:
        self._worker.submit(tasks)
        return [{names[ours]: y for ours, y in self._worker.take().items()} for _ in tasks]

    def _plan(self, contents: Contents) -> Lowered:
        program = contents.program
        if self.reads_onnx:
            return Lowered(program, dict.fromkeys(program.outputs, "native"), {})
        return lower(program, self._abilities)

    def judge(
        self, piece: Piece, translation: Translation, outcome: Outcome
    ) -> tuple[Examined, dict[str, Ball]]:
        """The verdicts, and what the reference makes of each output."""
        contents, _, outputs = translation
        program, plan, judge = contents.program, self._plan(contents), Judge(contents.inputs)
        findings = judged(
            judge, plan, {ours: outcome[outputs[ours]] for ours in plan.program.outputs}
        )
        case = self._case(piece, operators_of(program), dtype_of(program), contents)
        _, rows, shown = as_rows(case, contents, {self.target: plan}, {self.target: findings})
        balls = judge.truth(program if plan.missing else plan.program).under().outputs
        examined = Examined(piece, rows, shown, translation if shown else None)
        return examined, {theirs: balls[ours] for ours, theirs in outputs.items()}

    def unjudged(
        self, piece: Piece, values: Values, findings: Mapping[str, Failure], name: str = ""
    ) -> Examined:
        """Rows that the reference has no part in."""
        nodes = [self.network.nodes[n] for n in piece.nodes]
        inputs = {x: values[x] for x in self.network.feeds(piece) if is_tensor(values.get(x))}
        tensors = [values[y] for y in findings if is_tensor(values.get(y))] or list(inputs.values())
        dtype = name_of(tensors[0]) if tensors else ""
        lines = (f"# {', '.join(n.output)} = {n.op_type}({', '.join(n.input)})" for n in nodes)
        text = "\n".join(islice(lines, _NODES_NAMED))
        contents = Contents(text, inputs)
        case = self._case(piece, nodes[0].op_type if len(nodes) == 1 else SUITE, dtype, contents)
        case = case._replace(id=self.named(name)) if name else case
        rows = [
            Row(*case[:4], self.target, output, "value", "native", verdict, detail=detail)
            for output, (verdict, detail) in findings.items()
        ]
        faulty = any(row.is_discrepancy for row in rows)
        return Examined(piece, rows, exhibit(case, contents, {}) if faulty else None)

    def _case(self, piece: Piece, op: str, dtype: str, contents: Contents) -> Case:
        nodes = ", ".join(
            f"{n} ({self.network.nodes[n].op_type})" for n in piece.nodes[:_NODES_NAMED]
        )
        source = f"{self._title}, node{'s' * (len(piece.nodes) > 1)} {nodes}"
        return Case(self.case_id(piece), SUITE, op, dtype, lambda: contents, source)
