"""Saving each discrepancy of a model as a case, with its nodes as a model of their own."""

import re
import shutil
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from conformance.dtypes import FLOAT8S, Array, name_of
from conformance.errors import BadInput
from conformance.models.bench import Examined, types_of
from conformance.models.network import Network
from conformance.suites.writer import case_file

FOLDER = "model-cases"
_MARK = ".written-by-conformance"
_LARGEST_INLINE = 256


def folder_name(text: str) -> str:
    """Safe on any file system, and different for different texts."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", text.replace("/", "-")).strip("_-")[:100]
    return (
        safe
        if safe == text.replace("/", "-")
        else f"{safe}-{zlib.crc32(text.encode(errors='replace')):08x}"
    )


def check_replaceable(folder: Path) -> None:
    ours = not folder.is_symlink() and (folder / _MARK).exists()
    if not ours and folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise BadInput(f"{folder} was not written by this command; move it or choose another --out")


def emptied(folder: Path) -> None:
    """Makes a folder of ours empty, or a new one."""
    check_replaceable(folder)
    if (folder / _MARK).exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_text("The next run replaces this folder.\n")


def _portable(array: Array) -> Array:
    return array.astype(np.float32) if name_of(array) in ("bfloat16", *FLOAT8S) else array


def save(network: Network, examined: Examined, root: Path) -> Path:
    """Gives the case file."""
    assert examined.translation
    assert examined.exhibit
    (contents, inputs, outputs), row = examined.translation, examined.rows[0]
    folder = root / folder_name(row.target) / folder_name(row.case.split("/", 2)[2])
    folder.mkdir(parents=True)
    small = {name: x for name, x in contents.inputs.items() if x.size <= _LARGEST_INLINE}
    text = case_file([(row.case, replace(contents, inputs=small), examined.exhibit["source"])])
    for number, (name, x) in enumerate(contents.inputs.items()):
        if name not in small:
            np.save(folder / f"input_{number}.npy", _portable(x))
            constant = ", constant = true" * (name in contents.constants)
            fields = f'dtype = "{name_of(x)}", file = "input_{number}.npy"{constant}'
            text += f"inputs.{name} = {{ {fields} }}\n"
    feeds = {theirs: contents.inputs[ours] for ours, theirs in inputs.items()}
    types = types_of({y: contents.program.outputs[ours] for ours, y in outputs.items()})
    (folder / "nodes.onnx").write_bytes(
        network.cut(examined.piece, feeds, types).SerializeToString()
    )
    with zipfile.ZipFile(folder / "inputs.npz", "w") as archive:  # `savez` reserves some names
        for name, x in feeds.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, _portable(x))
    path = folder / "nodes.cases.toml"
    path.write_text(text, encoding="utf-8")
    return path
