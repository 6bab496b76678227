"""Reading `*.cases.toml` files."""

import keyword
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from conformance import limits, tomlfile
from conformance.dtypes import FLOATS
from conformance.errors import BadInput, unknown
from conformance.language.parser import parse
from conformance.program import DYNAMIC, Program
from conformance.suites import tensors
from conformance.suites.case import Case, Contents, Expected, dtype_of, operators_of
from conformance.suites.tensors import Written
from conformance.tomlfile import NUMBER, Table, checked, within
from conformance.transforms.observe import draw_names, observe

FORMAT = 1
SUFFIX = ".cases.toml"

_CASE_KEYS = {
    "id": str,
    "source": str,
    "program": str,
    "inputs": dict,
    "expect": dict,
    "also": list,
}


@dataclass(frozen=True)
class _Stored:
    """A case as its file has it."""

    text: str
    inputs: Mapping[str, Written]
    constants: frozenset[str]
    expect: Mapping[str, tuple[Written, float, float]]

    def program(self) -> Program:
        specs = tuple((name, (x.shape, x.dtype)) for name, x in self.inputs.items())
        program = parse(self.text, specs, self.constants)
        values = [*program.inputs.values(), *(y for node in program.walk() for y in node.outputs)]
        if sum(abs(math.prod(x.shape)) for x in values) > limits.CASE_ELEMENTS:
            raise BadInput(
                f"its tensors are past the limit of {limits.CASE_ELEMENTS:,} elements in all"
            )
        return program

    def __call__(self) -> Contents:
        inputs = {name: x.array() for name, x in self.inputs.items()}
        expect = {name: Expected(x.array(), *rest) for name, (x, *rest) in self.expect.items()}
        return Contents(self.text, inputs, self.constants, expect)


def read_cases(path: Path, suite: str | None = None) -> list[Case]:
    """A built-in suite gives its name; a user's file is a suite named after itself."""
    with within(path):
        file = checked(tomlfile.read(path), {"format": int, "case": list})
        tomlfile.check_format(file, FORMAT)
        cases: dict[str, Case] = {}
        for position, table in enumerate(file.get("case", []), 1):
            name = table.get("id") if isinstance(table, dict) else None
            with within(f"case {name[:200]!r}" if isinstance(name, str) else f"case {position}"):
                for case in _variants(checked(table, _CASE_KEYS, ("id", "program")), path, suite):
                    if case.id in cases:
                        raise BadInput(f"duplicate id {case.id!r}")
                    cases[case.id] = case
        return list(cases.values())


def _variants(table: Table, path: Path, suite: str | None) -> Iterator[Case]:
    if not (table["id"].strip() and table["id"].isprintable() and len(table["id"]) <= 500):
        raise BadInput("`id` must be one line of up to 500 characters")

    def listed(name: str, stored: _Stored) -> Case:
        program = stored.program()
        return Case(
            id=name,
            suite=suite or path.name.removesuffix(SUFFIX),
            op=operators_of(program),
            dtype=dtype_of(program),
            build=stored,
            source=table.get("source", ""),
            file="" if suite else str(path),
            published=bool(stored.expect),
        )

    inputs, constants = _inputs(table.get("inputs", {}), path.parent)
    stored = _Stored(table["program"], inputs, constants, {})
    expect = _expect(table.get("expect", {}), stored.program(), path.parent)
    yield listed(table["id"], replace(stored, expect=expect))
    for dtype in tomlfile.texts(table, "also"):
        with within(f"also {dtype[:40]!r}"):
            if dtype not in FLOATS:
                raise unknown("floating-point dtype", dtype, FLOATS)
            recast = {
                k: replace(x, dtype=dtype) if x.dtype in FLOATS else x for k, x in inputs.items()
            }
            variant = listed(f"{table['id']}@{dtype}", replace(stored, inputs=recast))
        yield variant


def _inputs(tables: Table, folder: Path) -> tuple[dict[str, Written], frozenset[str]]:
    inputs = {}
    for name, table in tables.items():
        with within(f"inputs.{name[:100]}"):
            if not name.isidentifier() or keyword.iskeyword(name):
                raise BadInput("is not a name that a program can use")
            inputs[name] = tensors.read(checked(table, {**tensors.KEYS, "constant": bool}), folder)
    return inputs, frozenset(name for name, table in tables.items() if table.get("constant"))


def _expect(
    tables: Table, program: Program, folder: Path
) -> dict[str, tuple[Written, float, float]]:
    expect = {}
    for name, table in tables.items():
        with within(f"expect.{name[:100]}"):
            if name not in program.outputs:
                raise unknown("output", name, program.outputs)
            checked(table, {**tensors.KEYS, "rtol": NUMBER, "atol": NUMBER})
            y = program.outputs[name]
            written = tensors.read(table, folder, y.dtype, None if DYNAMIC in y.shape else y.shape)
            if written.dtype != y.dtype or (written.shape != y.shape and DYNAMIC not in y.shape):
                raise BadInput(f"is {written.dtype}{list(written.shape)}, but the output is {y}")
            rtol, atol = table.get("rtol", 0), table.get("atol", 0)
            if not (0 <= rtol < 1e300 and 0 <= atol < 1e300):
                raise BadInput("`rtol` and `atol` must be finite and not negative")
            expect[name] = written, float(rtol), float(atol)
    if expect:
        observed = observe(program.only(expect))
        given = {observed.outputs[name] for name in expect}
        if any(observed.outputs[name] not in given for name in draw_names(observed)):
            raise BadInput("`expect` depends on random draws, so it must give those draws too")
    return expect
