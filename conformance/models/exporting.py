"""Cases as ONNX test folders, for a runtime in any language to run."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from conformance import __version__
from conformance.adapters.onnx_adapter import OnnxAdapter
from conformance.adapters.onnx_backend import require_types
from conformance.adapters.onnx_ops import NEWEST_OPSET
from conformance.dtypes import Array, narrow
from conformance.errors import BadInput, Unsupported
from conformance.judge.trial import outline
from conformance.judge.verdicts import Judge
from conformance.models.saving import folder_name
from conformance.runner.outcomes import lowered_for
from conformance.runner.serve import abilities_of
from conformance.suites.case import Case, Contents
from conformance.suites.packing import pack
from conformance.tomlfile import within
from conformance.transforms.lower import Lowered

FORMAT = 1
INDEX, CONTENTS, DATA = "cases.json", "case.bin", "test_data_set_0"


class Exported(NamedTuple):
    plan: Lowered
    files: dict[str, bytes]  # what the runtime reads
    outputs: list[str]  # the program's names, in the model's order


class Exporter(OnnxAdapter):
    """Writes the model that an ONNX runtime without autodiff would be given."""

    def __init__(self, opset: int) -> None:
        super().__init__(opset=opset)
        self._abilities = abilities_of(self)

    def export(self, contents: Contents) -> Exported:
        plan = lowered_for(contents, self._abilities)
        if not plan.program.outputs:
            raise Unsupported(next(iter(plan.missing.values())))
        source = self.source_for(plan.program, contents.inputs)
        model = onnx.ModelProto.FromString(source.model)
        require_types(model)
        fed, named = ({v: k for k, v in names.items()} for names in (source.inputs, source.outputs))
        inputs = {x.name: contents.inputs[fed[x.name]] for x in model.graph.input if x.name in fed}
        files = {"model.onnx": source.model, **dict(_numbered("input", inputs))}
        return Exported(plan, files, [named[y.name] for y in model.graph.output])


def _numbered(kind: str, arrays: dict[str, Array]) -> Iterator[tuple[str, bytes]]:
    for number, (name, array) in enumerate(arrays.items()):
        yield (
            f"{DATA}/{kind}_{number}.pb",
            onnx.numpy_helper.from_array(array, name).SerializeToString(),
        )


def _expected(contents: Contents, exported: Exported) -> Iterator[tuple[str, bytes]]:
    """For runners that compare by themselves. A program that draws has no one result."""
    program = exported.plan.program
    if not outline(program).draws:
        declared = onnx.ModelProto.FromString(exported.files["model.onnx"]).graph.output
        with np.errstate(all="ignore"):
            balls = Judge(contents.inputs).truth(program).under().outputs
            arrays = {
                y.name: narrow(np.asarray(balls[name].mid), program.outputs[name].dtype)
                for name, y in zip(exported.outputs, declared, strict=True)
            }
        yield from _numbered("output", arrays)


def export(
    cases: Sequence[Case], out: Path, opset: int | None, on_case: Callable[[], None]
) -> tuple[int, Counter[str]]:
    """How many were written, and why the others were not."""
    opset = min(NEWEST_OPSET, onnx.defs.onnx_opset_version()) if opset is None else opset
    exporter, left_out = Exporter(opset=opset), Counter[str]()
    listed: dict[str, dict[str, Any]] = {}
    try:
        if out.exists() and any(out.iterdir()):
            raise BadInput(
                f"--out {out}: is not empty, and earlier results would pass for new ones"
            )
        for case in cases:
            with within(f"{case.file or case.suite}: case {case.id!r}"):
                contents = case.build()
                try:
                    exported = exporter.export(contents)
                except Unsupported as why:
                    left_out[str(why)] += 1
                    continue
                finally:
                    on_case()
                files = {
                    **exported.files,
                    **dict(_expected(contents, exported)),
                    CONTENTS: pack(contents),
                }
            folder = f"test_{folder_name(case.id)}"
            while folder.lower() in listed:
                folder += "_"
            (out / folder / DATA).mkdir(parents=True)
            for name, data in files.items():
                (out / folder / name).write_bytes(data)
            about = {
                key: getattr(case, key) for key in ("id", "suite", "op", "dtype", "source", "file")
            }
            listed[folder.lower()] = {"folder": folder, **about}
        if listed:
            index = {"format": FORMAT, "tensor-conformance": __version__, "opset": opset}
            (out / INDEX).write_text(
                json.dumps({**index, "cases": list(listed.values())}, indent=1)
            )
    except OSError as error:
        raise BadInput(f"--out {out}: cannot be written: {error.strerror}") from None
    return len(listed), left_out
