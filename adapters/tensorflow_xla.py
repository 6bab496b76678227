"""TensorFlow with each program compiled by XLA as one function."""

from collections.abc import Mapping

from conformance.adapters.compiling import CompilingAdapter, Function
from conformance.adapters.support import known_file
from conformance.adapters.tensorflow import TensorFlow
from conformance.adapters.tensorflow_ops import tf
from conformance.dtypes import Array
from conformance.errors import Unsupported
from conformance.program import Program


class TensorFlowXla(TensorFlow, CompilingAdapter):
    name = "tensorflow-xla"
    known = known_file("tensorflow-xla")
    # TensorFlow never frees what XLA compiled, and would use up the process's memory maps.
    cases_per_process = 3000

    def compiled(self, function: Function) -> Function:
        jitted: Function = tf.function(function, jit_compile=True, autograph=False)
        return jitted

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        try:
            return super().run(program, inputs)
        except Unsupported as declined:
            # XLA follows its reason with the node and a Python stack.
            raise Unsupported(str(declined).partition(" compatible with node")[0]) from None
