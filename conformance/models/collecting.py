"""Judging what a runtime left in exported folders."""

import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from conformance import tomlfile
from conformance.dtypes import Array
from conformance.errors import BadInput, Unsupported
from conformance.judge.verdicts import Judge
from conformance.known import Known
from conformance.models.exporting import CONTENTS, DATA, FORMAT, INDEX, Exporter
from conformance.results import Row, Run
from conformance.runner.outcomes import Checked, as_rows, judged
from conformance.runner.run import about_this_machine
from conformance.runner.serve import Failure, Outcome
from conformance.suites.case import Case, Contents
from conformance.suites.onnx_nodes.graphs import array_of, supported
from conformance.suites.packing import unpack
from conformance.tomlfile import checked, within

_NOTES = ("unsupported", "crash", "timeout", "error")  # each as a .txt file that says why
_NOTE_LENGTH = 600
_CASE_KEYS = ("folder", "id", "suite", "op", "dtype", "source", "file")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Index(NamedTuple):
    opset: int
    folders: dict[Path, Case]


def read_index(root: Path) -> Index:
    with within(root / INDEX):
        try:
            stored = json.loads((root / INDEX).read_bytes())
        except OSError as error:
            raise BadInput(
                f"{error.strerror}; name a folder that `conformance export` wrote"
            ) from None
        except _MALFORMED as error:
            raise BadInput(f"is not JSON: {error}") from None
        keys: tomlfile.Schema = {
            "format": int,
            "tensor-conformance": str,
            "opset": int,
            "cases": list,
        }
        tomlfile.check_format(checked(stored, keys, tuple(keys)), FORMAT)
        folders = {}
        for entry in stored["cases"]:
            about = dict(checked(entry, dict.fromkeys(_CASE_KEYS, str), _CASE_KEYS))
            folder = root / Path(about.pop("folder")).name
            folders[folder] = Case(build=partial(_contents, folder), **about)
    if not any(_was_run(folder / DATA) for folder in folders):
        raise BadInput(f"{root}: no runtime has left a {DATA}/result_0.pb in any of its folders")
    return Index(stored["opset"], folders)


def _was_run(data: Path) -> bool:
    return any((data / name).exists() for name in ("result_0.pb", *(f"{n}.txt" for n in _NOTES)))


def _contents(folder: Path) -> Contents:
    try:
        return unpack((folder / CONTENTS).read_bytes())
    except _MALFORMED as error:
        raise BadInput(f"{CONTENTS} is damaged ({error})") from None


def _result(path: Path) -> Array | Failure:
    if not path.exists():
        return Failure("error", f"The runtime left no {path.name}, and no note of why.")
    try:
        tensor = onnx.TensorProto.FromString(path.read_bytes())
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError("its data is in another file")
        return supported(array_of(tensor))
    except (DecodeError, *_MALFORMED) as error:
        return Failure("error", f"{path.name} is not a TensorProto of numbers: {error}")


def _outcome(data: Path, outputs: Sequence[str]) -> Outcome:
    for verdict in _NOTES:
        if (note := data / f"{verdict}.txt").exists():
            words = " ".join(note.read_bytes()[:_NOTE_LENGTH].decode(errors="replace").split())
            return dict.fromkeys(
                outputs, Failure(verdict, words or f"The runtime left {note.name}.")
            )
    return {name: _result(data / f"result_{number}.pb") for number, name in enumerate(outputs)}


def _checked(exporter: Exporter, folder: Path, case: Case, target: str) -> Checked:
    with within(folder):
        try:
            contents = case.build()
            plan, files, outputs = exporter.export(contents)
            for name in (
                name for name, data in files.items() if (folder / name).read_bytes() != data
            ):
                raise BadInput(f"{name} is not what this release exports; export and run it again")
            outcome = _outcome(folder / DATA, outputs)
        except OSError as error:
            raise BadInput(f"{Path(error.filename).name}: {error.strerror}") from None
        except Unsupported as why:
            raise BadInput(f"this release does not export it: {why}") from None
        findings = judged(Judge(contents.inputs), plan, outcome)
    return as_rows(case, contents, {target: plan}, {target: findings})


def judge(index: Index, target: str, known: Known, on_case: Callable[[Sequence[Row]], None]) -> Run:
    """After Ctrl-C, returns what was finished."""
    about = {"adapter": "exported", "versions": {}, "settings": {"opset": str(index.opset)}}
    run, started = Run(about=about_this_machine(), targets={target: about}), time.monotonic()
    exporter = Exporter(opset=index.opset)
    try:
        for folder, case in index.folders.items():
            _, rows, exhibit = _checked(exporter, folder, case, target)
            rows = [known.mark(row) for row in rows]
            run.rows += rows
            if exhibit:
                run.exhibits[case.id] = exhibit
            on_case(rows)
    except KeyboardInterrupt:
        run.interrupted = True
    run.about.update(seconds=round(time.monotonic() - started, 1))
    return run
