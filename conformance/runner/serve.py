"""The worker's side: load one adapter, then run programs until the parent hangs up."""

import contextlib
import os
import pickle
import platform
import traceback
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from conformance.adapter.base import Adapter, overrides
from conformance.adapter.validation import check_class, check_instance
from conformance.dtypes import NUMPY, Array, name_of
from conformance.errors import BadInput, Unsupported
from conformance.ops import OPS
from conformance.program import Program, Var, gradient_orders
from conformance.runner import wire
from conformance.transforms.lower import Abilities
from conformance.transforms.observe import HIDDEN

_MESSAGE_LENGTH = 600


class Failure(NamedTuple):
    verdict: str
    detail: str


# None is a gradient that the framework did not give.
Outcome = dict[str, Array | Failure | None]


class Greeting(NamedTuple):
    name: str
    abilities: Abilities
    known: str | None
    about: dict[str, Any]
    cases_per_process: int | None


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    location, options = pickle.loads(wire.receive(requests) or b"")
    try:
        adapter = check_class(location.load())(**options)
        check_instance(adapter)
        wire.send(replies, _greeting(adapter))
    except Exception as error:
        wire.send(
            replies, Failure("error", str(error) if isinstance(error, BadInput) else _told(error))
        )
        return
    np.seterr(all="ignore")
    while (request := wire.receive(requests)) is not None:
        for program, inputs in pickle.loads(request):
            wire.send(replies, _outcome(adapter, program, inputs))
    os._exit(0)  # frameworks take seconds to shut down, and nothing is left to save


def abilities_of(adapter: Adapter) -> Abilities:
    return Abilities(
        ops=frozenset(adapter.ops or OPS),
        forms=tuple(
            (op, name, values and tuple(values))
            for op, form in adapter.native_forms.items()
            for name, values in form.items()
        ),
        autodiff=overrides(type(adapter), "vjp") or adapter.own_gradients,
        float32_attributes=adapter.float32_attributes,
        reads_onnx=adapter.reads_onnx,
        optimises=adapter.optimises,
    )


def _greeting(adapter: Adapter) -> Greeting:
    versions = {**adapter.versions(), "numpy": np.__version__, "python": platform.python_version()}
    about = {
        "adapter": adapter.name,
        "versions": {str(name): str(version) for name, version in versions.items()},
        "settings": {str(name): str(value) for name, value in adapter.options.items()},
    }
    known = str(adapter.known) if adapter.known else None
    return Greeting(adapter.name, abilities_of(adapter), known, about, adapter.cases_per_process)


def _outcome(adapter: Adapter, program: Program, inputs: Mapping[str, Array]) -> Outcome:
    try:
        return _attempt(adapter, program, inputs)
    except Exception as error:
        failure = _failure(error)
    # One output's trouble, such as a missing gradient, should not cost the others.
    outcome: Outcome = dict.fromkeys(program.outputs, failure)
    if any(name.startswith(HIDDEN) for name in program.outputs):
        # Draws and steps must come from one execution, so the values can only go together.
        orders = gradient_orders(program.nodes, {})
        hidden = [name for name in program.outputs if name.startswith(HIDDEN)]
        values = [name for name, y in program.outputs.items() if not orders.get(y)]
        if set(hidden) < set(values) < set(program.outputs):
            with contextlib.suppress(Exception):
                outcome.update(_attempt(adapter, program.only(values), inputs))
        return outcome
    if len(outcome) == 1:
        return outcome
    failed: list[tuple[set[Var], Failure]] = []
    for name, part, nodes in _each_output(program):
        if inherited := next((why for culprit, why in failed if culprit <= nodes), None):
            outcome[name] = inherited
            continue
        try:
            outcome.update(_attempt(adapter, part, inputs))
        except Exception as error:
            outcome[name] = why = _failure(error)
            failed += [(nodes, why)] * bool(nodes)
    each_works = not any(isinstance(result, Failure) for result in outcome.values())
    return (
        dict.fromkeys(program.outputs, failure)
        if each_works and failure.verdict == "error"
        else outcome
    )


@lru_cache(maxsize=8)
def _each_output(program: Program) -> list[tuple[str, Program, set[Var]]]:
    """The same parts for each case of one program, so that an adapter can reuse what it built."""
    parts = {name: program.only([name]) for name in program.outputs}
    return [
        (name, part, {y for node in part.nodes for y in node.outputs})
        for name, part in parts.items()
    ]


def _attempt(adapter: Adapter, program: Program, inputs: Mapping[str, Array]) -> Outcome:
    results = adapter.run(program, {name: x.copy() for name, x in inputs.items()})
    if not isinstance(results, Mapping):
        raise TypeError(f"`run` must return the outputs by name, not {type(results).__name__}")
    wanted = [name for name in program.outputs if name in results or not name.startswith(HIDDEN)]
    return {name: _checked(results, name, program) for name in wanted}


def _checked(results: Mapping[str, Any], name: str, program: Program) -> Array | Failure | None:
    if name not in results:
        return Failure("error", "The adapter did not return this output.")
    if results[name] is None and gradient_orders(program.nodes, {}).get(program.outputs[name]):
        return None
    array = np.asarray(results[name])
    if name_of(array) not in NUMPY and array.dtype.kind != "c":
        return Failure("error", f"The adapter returned {repr(results[name])[:100]}, not a tensor.")
    return np.array(array, NUMPY.get(name_of(array)))


def _failure(error: Exception) -> Failure:
    if isinstance(error, Unsupported):
        return Failure("unsupported", _shortened(str(error)) or "The adapter declined.")
    return Failure("error", _told(error))


def _told(error: Exception) -> str:
    """The error, and the last line of the user's own code that it passed through."""
    library = (str(Path(__file__).parents[1]), str(Path(os.__file__).parent), "<")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(library) and "site-packages" not in frame.filename
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return _shortened(f"{type(error).__name__}: {error}") + place


def _shortened(text: str) -> str:
    text = " ".join(text.encode(errors="replace").decode().split())
    return text if len(text) <= _MESSAGE_LENGTH else text[:_MESSAGE_LENGTH] + "…"
