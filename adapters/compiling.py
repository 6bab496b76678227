"""Running a whole program as one function that the framework traces and compiles."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from conformance.adapter.base import Adapter
from conformance.adapter.interpreter import Interpreter, Values
from conformance.dtypes import Array
from conformance.program import Program

Function = Callable[..., Sequence[Any]]

# Neighbouring cases share a program, which after a failure is run again an output at a time.
_KEPT = 32


class _Tracing(Interpreter):
    def outputs(self, program: Program, values: Values) -> list[Any]:
        self._run(program.nodes, values, program.nodes)
        return [None if y in self._absent else values[y] for y in program.outputs.values()]


class CompilingAdapter(Adapter):
    """For a framework with a table of operators, its own `scan` and a tracing compiler."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._functions: dict[object, Function] = {}

    def compiled(self, function: Function) -> Function:
        """The function under the framework's compiler. It takes tensors and gives a list."""
        raise NotImplementedError

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Any]:
        used = {x for node in program.nodes for x in node.inputs}.union(program.outputs.values())
        fixed = {x: inputs[name] for name, x in program.inputs.items() if name in program.constants}
        given = {x: inputs[name] for name, x in program.inputs.items() if x in used - fixed.keys()}

        def function(*tensors: Any) -> list[Any]:
            values = {x: self.to_native(array) for x, array in fixed.items()}
            values.update(zip(given, tensors, strict=True))
            return _Tracing(self, has_scan=True).outputs(program, values)

        # By content, as each batch of cases arrives with its own copy of a program.
        key = (pickle.dumps(program), *(x.tobytes() for x in fixed.values()))
        if key not in self._functions:
            if len(self._functions) == _KEPT:
                del self._functions[next(iter(self._functions))]
            self._functions[key] = self.compiled(function)
        results = self._functions[key](*map(self.to_native, given.values()))
        arrays = (y if y is None else self.to_numpy(y) for y in results)
        return dict(zip(program.outputs, arrays, strict=True))
