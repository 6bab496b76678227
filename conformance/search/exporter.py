"""Asks a graph runtime's adapter for its model. That needs the framework, so it is a worker."""

import inspect
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from conformance.adapter.base import Adapter
from conformance.adapter.registry import Location
from conformance.dtypes import Array
from conformance.program import Program
from conformance.runner import wire


class Exporter(Adapter):
    """Gives as each output the pickled place of the function to call, and its arguments."""

    name = "exporter"

    def __init__(self, location: Any, options: Mapping[str, Any]) -> None:
        super().__init__()
        self._adapter = location.load()(**options)

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        function, arguments = self._adapter.standalone(program, inputs)
        from_file = function.__module__.startswith("_adapter_")
        home = inspect.getfile(function) if from_file else function.__module__
        message = io.BytesIO()
        wire.send(message, (Location(home, function.__name__), arguments))
        return dict.fromkeys(program.outputs, np.frombuffer(message.getvalue(), np.uint8))
