"""A model's inputs: those that the user gives, and seeded ones for the rest."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from conformance import limits
from conformance.dtypes import ALL, FORMATS, Array, name_of, narrow
from conformance.errors import BadInput, unknown
from conformance.models.network import Network
from conformance.program import Shape
from conformance.suites.onnx_nodes.rules import dtype_named
from conformance.tomlfile import within

_BATCH, _OTHER_LENGTH = 1, 32  # for symbolic dimensions that nothing sets
_KEEP_VALUES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def inputs_for(
    network: Network, file: Path | None, lengths: Mapping[str, int], seed: int
) -> tuple[dict[str, Array], list[str]]:
    """The inputs, and a note on each one that was made up."""
    dims = {name: _dims(x) for name, x in network.inputs.items()}
    symbols = {n for shape in dims.values() for n in shape or () if isinstance(n, str)}
    for name in lengths.keys() - symbols:
        raise unknown("symbolic dimension", name, symbols)
    lengths, inputs, notes = dict(lengths), _read(file) if file else {}, []
    for name in inputs.keys() - dims.keys():
        raise BadInput(f"{file}: {unknown('input', name, dims)}")
    random = np.random.default_rng(seed)
    for name in dict.fromkeys([*inputs, *dims]):  # given ones first, since they set dimensions
        with within(f"input {name!r}"):
            declared = network.inputs[name].type
            if not declared.HasField("tensor_type"):
                raise BadInput("is not a tensor")
            dtype = dtype_named(declared.tensor_type.elem_type)
            if name in inputs:
                _fit(inputs[name].shape, dims[name], lengths)
                inputs[name] = _converted(inputs[name], dtype)
                continue
            shape = _chosen(dims[name], lengths)
            inputs[name], how = _made_up(network, name, shape, dtype, random)
            axes = [f"{n}={lengths[n]}" if isinstance(n, str) else str(n) for n in dims[name] or ()]
            notes.append(f"{name} is {dtype}[{', '.join(axes)}], {how}")
    return inputs, notes


def _dims(declared: onnx.ValueInfoProto) -> list[int | str] | None:
    tensor = declared.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [
        d.dim_value
        if d.HasField("dim_value") and d.dim_value >= 0
        else d.dim_param.strip("?") or f"{declared.name}.{axis}"
        for axis, d in enumerate(tensor.shape.dim)
    ]


def _read(file: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(file) as archive:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
    except (
        OSError,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise BadInput(f"{file}: is not an .npz file of numbers ({error})") from None


def _fit(shape: Shape, dims: list[int | str] | None, lengths: dict[str, int]) -> None:
    if dims is not None:
        wanted = [
            lengths.setdefault(d, n) if isinstance(d, str) else d
            for d, n in zip(dims, shape, strict=False)
        ]
        if len(dims) != len(shape) or wanted != list(shape):
            needed = [lengths.get(d, d) if isinstance(d, str) else d for d in dims]
            raise BadInput(f"has shape {list(shape)}, but must have {needed}")


def _converted(array: Array, dtype: str) -> Array:
    if name_of(array) not in ALL:
        raise BadInput(f"holds {array.dtype}; save a narrow float as float32")
    with np.errstate(invalid="ignore"):
        converted = narrow(array, dtype)
    if dtype not in FORMATS and not np.array_equal(converted, array):
        raise BadInput(f"has values that do not fit {dtype}")
    return converted


def _chosen(dims: list[int | str] | None, lengths: dict[str, int]) -> Shape:
    if dims is None:
        raise BadInput("the model does not say its rank, so give it with --inputs")
    shape = tuple(
        lengths.setdefault(n, _OTHER_LENGTH if axis else _BATCH) if isinstance(n, str) else n
        for axis, n in enumerate(dims)
    )
    limits.check_shape(shape)
    return shape


def seeded(shape: Shape, dtype: str, random: np.random.Generator) -> Array:
    return narrow(random.standard_normal(shape) if dtype in FORMATS else np.ones(shape), dtype)


def _made_up(
    network: Network, name: str, shape: Shape, dtype: str, random: np.random.Generator
) -> tuple[Array, str]:
    if "mask" in name.lower():
        return narrow(np.ones(shape), dtype), "all ones"
    if dtype in FORMATS:
        return seeded(shape, dtype, random), "seeded normal noise"
    if rows := 2 if dtype == "bool" else min(_rows_indexed(network, name), default=0):
        return narrow(np.asarray(random.integers(rows, size=shape)), dtype), f"seeded below {rows}"
    return seeded(shape, dtype, random), "all ones"


def _rows_indexed(network: Network, name: str) -> list[int]:
    """The length of each table of weights that this input looks things up in."""
    copies, found = {name}, list[int]()
    for node in network.nodes.values():
        if node.op_type in _KEEP_VALUES and copies.intersection(node.input[:1]):
            copies.update(node.output)
        elif node.op_type == "Gather" and copies.intersection(node.input[1:]):
            table = network.weights.get(node.input[0])
            axis = next((a.i for a in node.attribute if a.name == "axis"), 0)
            found += table.dims[axis:][:1] if table else []
    return found
