"""Putting a standalone script together, from the adapter's own source."""

import ast
import io
import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from conformance.adapter.registry import Location
from conformance.dtypes import Array
from conformance.errors import BadInput
from conformance.program import Program
from conformance.runner import wire
from conformance.runner.serve import Failure
from conformance.runner.targets import Target
from conformance.runner.worker import Worker
from conformance.search.expectation import Check
from conformance.search.extract import Definition, Extract, definition_at, lineage, own_members
from conformance.search.listing import RESERVED, Listing, assignment, literal
from conformance.search.source import read

_HELPERS = ("array", "unpacked", "grad", "unrolled", "to_numpy", "differs")
_OWN_NAMES = {*RESERVED, "inputs", "results", "expected", "bound", "faults", "name", "got"}
_PHONE_HOME = {"onnxruntime", "openvino"}


def script(
    target: Target,
    program: Program,
    inputs: Mapping[str, Array],
    checks: Mapping[str, Check],
    heading: str,
    timeout: float,
) -> str:
    """`program` is the lowered one that the target ran."""
    assert target.location
    adapter, runtime = definition_at(target.location), read("conformance.search.runtime")
    extract = Extract(_OWN_NAMES - {*_HELPERS, "np"})
    extract.use(runtime, "np")
    extract.reserve(Definition(runtime, name) for name in _HELPERS)
    if "standalone" in own_members(adapter):
        main = _with_model(extract, target, program, inputs, timeout)
    else:
        main = _with_table(extract, adapter, target, program, inputs)
    main += ["faults = []"]
    for name, check in checks.items():
        dtype = f", {check.dtype!r}" * bool(check.dtype)
        main += [
            assignment("expected = ", check.expected),
            assignment("bound = ", check.bound),
            f"faults.append(differs({name!r}, results[{name!r}], expected, bound{dtype}))",
        ]
    body = "\n".join([*main, "raise SystemExit(any(faults))"])
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    for name in _HELPERS:
        if name in used:
            extract.use(runtime, name)
    if _PHONE_HOME.intersection(extract.packages):
        extract.before_imports(Definition(read("conformance.adapters.telemetry"), "switch_off"))
    numbers = "inf, nan = np.inf, np.nan\n" * bool(used & {"inf", "nan"})
    return f"{_commented(heading)}\n\n{extract.source()}\n\n\n{numbers}{body}\n"


def _commented(text: str) -> str:
    """A case's id and a framework's message must stay text, and not name an encoding either."""
    lines = ("".join(c if c.isprintable() else " " for c in line) for line in text.split("\n"))
    start = (
        "# Needs NumPy, ml_dtypes and the framework. Exits non-zero while the fault is there.\n#"
    )
    plain = (x.replace("±", "+-").encode("ascii", "backslashreplace").decode() for x in lines)
    return "\n".join([start, *(f"# {line}".rstrip() for line in plain)])


def _with_table(
    extract: Extract,
    adapter: Definition,
    target: Target,
    program: Program,
    inputs: Mapping[str, Array],
) -> list[str]:
    members = own_members(adapter)
    if "ops" not in members or ("run" in members and not _runs_its_table(adapter)):
        raise BadInput(
            f"{adapter.name} runs programs in its own way, so for a script it needs a method "
            "`standalone(program, inputs)` that returns a function and its arguments"
        )
    listing = Listing(program, inputs, has_scan="scan" in members)
    compiled = "compiled" in members
    kind = extract.adapter(adapter, [*listing.methods, *["compiled"] * compiled], listing.ops)
    options = f"**{literal(target.options)}" if target.options else ""
    function = "adapter.compiled(program)" if compiled else "program"
    return [
        listing.source,
        "\n",
        f"adapter = {kind}({options})",
        "ops = adapter.ops",
        'print(adapter.versions(), "numpy", np.__version__, flush=True)',
        "inputs = {}",
        *(assignment(f"inputs[{name!r}] = ", x) for name, x in listing.arguments.items()),
        f"got = {function}(*map(adapter.to_native, inputs.values()))",
        f"results = dict(zip({list(program.outputs)}, [to_numpy(adapter, y) for y in got]))",
    ]


def _runs_its_table(adapter: Definition) -> bool:
    source = "".join(ast.unparse(kind.statements[-1]) for kind in lineage(adapter)[:-1])
    return "super().run(" in source or "def compiled(" in source


def _with_model(
    extract: Extract, target: Target, program: Program, inputs: Mapping[str, Array], timeout: float
) -> list[str]:
    location, arguments = _exported(target, program, inputs, timeout)
    function = extract.define(definition_at(location))
    lines = [f"for name in {[*dict.fromkeys([*extract.packages, 'numpy'])]}:"]
    lines += ['    print(name, getattr(__import__(name), "__version__", ""), flush=True)']
    lines += ["inputs = {}"]
    lines += [assignment(f"inputs[{name!r}] = ", value) for name, value in arguments.items()]
    return [*lines, f"results = dict(zip({list(program.outputs)}, {function}(**inputs)))"]


def _exported(
    target: Target, program: Program, inputs: Mapping[str, Array], timeout: float
) -> tuple[Location, dict[str, Any]]:
    options = {"location": target.location, "options": target.options}
    exporter = Location("conformance.search.exporter", "Exporter")
    worker = Worker(replace(target, location=exporter, options=options), timeout)
    try:
        worker.greeting()
        worker.submit([(program, inputs)])
        reply = next(iter(worker.take().values()))
    finally:
        worker.close()
    if reply is None or isinstance(reply, Failure):
        raise BadInput(f"the adapter could not write its model: {reply and reply.detail}")
    found: tuple[Location, dict[str, Any]] = pickle.loads(
        wire.receive(io.BytesIO(reply.tobytes())) or b""
    )
    return found
