"""What every runtime that reads ONNX shares: lowering, the choice of opset, and reuse."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import onnx

from conformance.adapter.base import Adapter
from conformance.adapters.onnx_graph import Table, input_name, output_name, to_model
from conformance.adapters.onnx_ops import FORMS, NEWEST_OPSET, OLDEST_OPSET, ops_in, opset_for
from conformance.dtypes import Array
from conformance.errors import BadInput, Unsupported, unknown
from conformance.program import OnnxSource, Program, Var

_KEPT_MODELS = 32
_LARGEST_KEPT_BYTES = 2**20


class OnnxAdapter(Adapter):
    """Give `load_model`, `run_model` and the defaults of any `options`.

    The option `opset` is the newest that may be written.
    """

    float32_attributes = True
    reads_onnx = True
    native_forms = FORMS

    def __init__(self, **options: Any) -> None:
        valid = {*self.options, "opset"}
        for name in options.keys() - valid:
            raise unknown("option", name, valid)
        super().__init__(**options)
        opset = self.options["opset"] if "opset" in self.options else self._newest_opset()
        if type(opset) is not int or not OLDEST_OPSET <= opset <= NEWEST_OPSET:
            raise BadInput(f"`opset` must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset!r}")
        self.options = {**self.options, "opset": opset}
        self.ops = self.table(opset)  # type: ignore[assignment]
        # Neighbouring cases often differ only in their data.
        self._lowered = lru_cache(_KEPT_MODELS)(lambda program: self._source(program, {}))
        self._kept = lru_cache(_KEPT_MODELS)(self._load)

    def load_model(self, model: onnx.ModelProto) -> Any:
        """Whatever `run_model` needs. Raises Unsupported where the runtime has no kernel."""
        raise NotImplementedError

    def load_unoptimised(self, model: onnx.ModelProto) -> Any:
        """Only a runtime that sets `optimises` needs this."""
        return self.load_model(model)

    def run_model(self, loaded: Any, feeds: dict[str, Array]) -> list[Array]:
        """The model's outputs, in its order."""
        raise NotImplementedError

    def table(self, opset: int) -> Table:
        """The operators that the runtime has of its own."""
        return ops_in(opset)

    def model_for(self, program: Program, constants: Mapping[str, Array]) -> onnx.ModelProto:
        return to_model(program, constants, self.ops, opset_for(program, self.options["opset"]))

    def source_for(self, program: Program, inputs: Mapping[str, Array]) -> OnnxSource:
        """The model that `run` runs, with its names for the inputs it is fed and the outputs."""
        if program.onnx:
            return program.onnx
        constants = {name: inputs[name] for name in program.constants}
        return self._source(program, constants) if constants else self._lowered(program)

    def arguments_for(self, program: Program, inputs: Mapping[str, Array]) -> dict[str, Any]:
        """Plain data for a standalone script: the model, its feeds and the outputs to fetch."""
        source = self.source_for(program, inputs)
        return {
            "model": source.model,
            "feeds": {theirs: inputs[ours] for ours, theirs in source.inputs.items()},
            "outputs": [source.outputs[name] for name in program.outputs],
        }

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        model, feeds, outputs = self.arguments_for(program, inputs).values()
        load = self._kept if len(model) <= _LARGEST_KEPT_BYTES else self._load
        found = load(model, program.optimise)
        if isinstance(found, str):
            raise Unsupported(found)
        loaded, order = found
        results = dict(zip(order, self.run_model(loaded, feeds), strict=True))
        return {ours: results[y] for ours, y in zip(program.outputs, outputs, strict=True)}

    def _source(self, program: Program, constants: Mapping[str, Array]) -> OnnxSource:
        model = self.model_for(program, constants)
        declared = {x.name for x in model.graph.input}
        return OnnxSource(
            model.SerializeToString(),
            {name: input_name(name) for name in program.inputs if input_name(name) in declared},
            {name: output_name(name) for name in program.outputs},
        )

    def _load(self, serialised: bytes, optimise: bool) -> tuple[Any, list[str]] | str:
        """The loaded model and the names of its outputs, or why it is unsupported."""
        model = onnx.ModelProto.FromString(serialised)
        load = self.load_model if optimise else self.load_unoptimised
        try:
            return load(model), [y.name for y in model.graph.output]
        except Unsupported as why:
            return str(why)

    def _newest_opset(self) -> int:
        x = Var((), "float32")
        for opset in range(min(NEWEST_OPSET, onnx.defs.onnx_opset_version()), OLDEST_OPSET, -1):
            try:
                self.load_model(to_model(Program({"x": x}, (), {"y": x}), {}, {}, opset))
            except Exception:  # a runtime's errors share no base class
                continue
            return opset
        return OLDEST_OPSET
