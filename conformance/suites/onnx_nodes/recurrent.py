"""ONNX's recurrent layers, unrolled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from conformance.ops.axes import permuted
from conformance.ops.tracing import Tensor, full, xp
from conformance.suites.onnx_nodes.rules import expressible, ints, rule

LONGEST = 64  # steps; a bound carried through more says nothing

# (input, states, then by gate: input weights, state weights, input bias, state bias) -> states
Cell = Callable[..., Sequence[Tensor]]


def _unrolled(
    cell: Cell,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    *,
    direction: str,
    layout: int = 0,
    hidden_size: int = 0,
) -> Any:
    def time_first(v: Tensor) -> Tensor:
        return permuted(v, (1, 0, 2)) if layout else v

    def parts(v: Tensor, count: int = 0) -> list[Any]:
        pieces = xp.split(v, sections=count or v.shape[0])
        return list(pieces) if count else [xp.squeeze(piece, axis=0) for piece in pieces]

    x, (ways, rows, size) = time_first(x), r.shape
    (steps, batch, _), gates = x.shape, rows // size
    expressible(0 < steps <= LONGEST, f"a recurrence of {steps} steps")
    expressible(lengths is None or set(ints(lengths)) == {steps}, "sequences of unequal length")
    starts = [
        parts(full(0, x.dtype, (ways, batch, size)) if s is None else time_first(s))
        for s in initial
    ]
    biases, inputs = parts(full(0, x.dtype, (ways, 2 * rows)) if b is None else b), parts(x)
    sequences, finals = [], []
    for way, weights in enumerate(
        zip(parts(w), parts(r), *zip(*(parts(v, 2) for v in biases), strict=True), strict=True)
    ):
        by_gate = [parts(v, gates) for v in weights]
        order = -1 if way or direction == "reverse" else 1
        states: Sequence[Tensor] = [start[way] for start in starts]
        hidden = []
        for step in inputs[::order]:
            states = cell(step, states, *by_gate)
            hidden.append(states[0])
        sequences.append(xp.stack(*hidden[::order]))
        finals.append(states)
    y = xp.stack(*sequences, axis=1)
    last = [time_first(xp.stack(*state)) for state in zip(*finals, strict=True)]
    return permuted(y, (2, 0, 1, 3)) if layout else y, *last


def _gates(x: Tensor, h: Tensor, *weights: Sequence[Tensor]) -> list[Any]:
    return [
        xp.linear(x, w, wb) + xp.linear(h, r, rb) for w, r, wb, rb in zip(*weights, strict=True)
    ]


@rule("RNN")
def _rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    activations: Sequence[str],
    **attrs: Any,
) -> Any:
    expressible(set(activations) == {"Tanh"}, "RNN with these activations")

    def cell(step: Tensor, states: Sequence[Tensor], *weights: Any) -> Any:
        return [xp.tanh(*_gates(step, states[0], *weights))]

    return _unrolled(cell, x, w, r, b, lengths, [h], **attrs)


def _gru_cell(reset_last: int, x: Tensor, states: Sequence[Tensor], *weights: Any) -> Any:
    (h,), (w, r, wb, rb) = states, (gate[2] for gate in weights)
    update, reset = map(xp.sigmoid, _gates(x, h, *(gate[:2] for gate in weights)))
    recalled = reset * xp.linear(h, r, rb) if reset_last else xp.linear(reset * h, r, rb)
    return [(1 - update) * xp.tanh(xp.linear(x, w, wb) + recalled) + update * h]


@rule("GRU")
def _gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    linear_before_reset: int = 0,
    **attrs: Any,
) -> Any:
    return _unrolled(partial(_gru_cell, linear_before_reset), x, w, r, b, lengths, [h], **attrs)


def _lstm_cell(x: Tensor, states: Sequence[Tensor], *weights: Any) -> Any:
    admit, show, forget, new = _gates(x, states[0], *weights)
    c = xp.sigmoid(forget) * states[1] + xp.sigmoid(admit) * xp.tanh(new)
    return xp.sigmoid(show) * xp.tanh(c), c


@rule("LSTM")
def _lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    *,
    input_forget: int,
    **attrs: Any,
) -> Any:
    expressible(peepholes is None and not input_forget, "LSTM with peepholes or coupled gates")
    return _unrolled(_lstm_cell, x, w, r, b, lengths, [h, c], **attrs)
