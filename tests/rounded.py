"""Adapters that are right by construction, so that whatever a search reports on them is false."""

import numpy as np

from conformance import Adapter
from conformance.dtypes import narrow, widen
from conformance.judge.trial import Truth
from conformance.ops import PUBLIC
from conformance.program import Node, Program, Var


def in_float64(node, operands):
    xs = {str(n): Var(*x.spec) for n, x in enumerate(node.inputs)}
    alone = Node(node.op, tuple(xs.values()), node.attrs, node.outputs)
    program = Program(xs, (alone,), {f"y{n}": y for n, y in enumerate(node.outputs)})
    balls = Truth(program, dict(zip(xs, operands, strict=True))).under().outputs
    return [ball.mid for ball in balls.values()]


class RoundsAtTheEnd(Adapter):
    name = "rounds-at-the-end"
    ops = {name: None for name, op in PUBLIC.items() if not op.replay}

    def stored(self, value, dtype):
        return value

    def run(self, program, inputs):
        values = {x: widen(inputs[name]) for name, x in program.inputs.items()}
        for node in program.nodes:
            results = in_float64(node, [np.asarray(values[x]) for x in node.inputs])
            for y, value in zip(node.outputs, results, strict=True):
                values[y] = self.stored(value, y.dtype)
        return {name: narrow(np.asarray(values[y]), y.dtype) for name, y in program.outputs.items()}


class RoundsEachStep(RoundsAtTheEnd):
    name = "rounds-each-step"

    def stored(self, value, dtype):
        return narrow(value, dtype)
