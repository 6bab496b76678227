"""The node tests of the installed onnx package, read through the importer."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from conformance.suites.case import Contents, Expected
from conformance.suites.onnx_nodes.graphs import Reader, array_of, supported
from conformance.suites.onnx_nodes.rules import NotImported
from conformance.suites.onnx_nodes.translate import translate


def plain_tests() -> Iterator[tuple[str, Contents | NotImported]]:
    """The others repeat these, with each operator replaced by its definition."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # they are computed on loading, overflows included
        tests = load_model_tests(kind="node")
    for test in tests:
        if "_expanded" not in test.name:
            try:
                yield test.name.removeprefix("test_"), _contents(test)
            except NotImported as why:
                yield test.name.removeprefix("test_"), why


def _value(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return array_of(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _contents(test: Any) -> Contents:
    graph, (inputs, outputs) = test.model.graph, test.data_sets[0]
    if not all(x.type.HasField("tensor_type") for x in (*graph.input, *graph.output)):
        raise NotImported("no operator for a value that is not a tensor")
    weights = {x.name: array_of(x) for x in graph.initializer}
    values = {x.name: _value(value) for x, value in zip(graph.input, inputs, strict=True)}
    expected = {y.name: supported(_value(v)) for y, v in zip(graph.output, outputs, strict=True)}
    found = translate(Reader.of(test.model), graph.node, weights | values, list(expected), weights)
    expect = {
        ours: Expected(expected[theirs], test.rtol, test.atol)
        for ours, theirs in found.outputs.items()
    }
    return replace(found.contents, expect=expect, onnx=found.source(test.model.SerializeToString()))
