"""A case: listed cheaply, and built only when it is run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from conformance.dtypes import FORMATS, Array, name_of
from conformance.language.parser import parse
from conformance.ops import OPS
from conformance.program import OnnxSource, Program


class Expected(NamedTuple):
    values: Array
    rtol: float = 0.0
    atol: float = 0.0


@dataclass(frozen=True)
class Contents:
    text: str
    inputs: Mapping[str, Array]
    constants: frozenset[str] = frozenset()
    expect: Mapping[str, Expected] = field(default_factory=dict)
    onnx: OnnxSource | None = None

    @property
    def program(self) -> Program:
        specs = tuple([(name, (x.shape, name_of(x))) for name, x in self.inputs.items()])
        return parse(self.text, specs, self.constants)


class Case(NamedTuple):
    id: str
    suite: str
    op: str
    dtype: str
    build: Callable[[], Contents]  # can be pickled
    source: str = ""
    file: str = ""  # empty for a built-in case
    published: bool = False  # it has numbers for the `reference` target


def operators_of(program: Program) -> str:
    return "+".join(dict.fromkeys(node.op for node in program.walk() if node.op in OPS))


def dtype_of(program: Program) -> str:
    """The first floating-point input's dtype, or else the first that the program has."""
    dtypes = [x.dtype for x in program.inputs.values()] or [
        y.dtype for y in program.outputs.values()
    ]
    return next((dtype for dtype in dtypes if dtype in FORMATS), dtypes[0])
