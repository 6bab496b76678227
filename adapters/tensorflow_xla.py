"""TensorFlow with each program compiled by XLA as one function."""

from conformance.adapters.compiling import CompilingAdapter, Function
from conformance.adapters.support import known_file
from conformance.adapters.tensorflow import TensorFlow
from conformance.adapters.tensorflow_ops import tf


class TensorFlowXla(TensorFlow, CompilingAdapter):
    name = "tensorflow-xla"
    known = known_file("tensorflow-xla")

    def compiled(self, function: Function) -> Function:
        jitted: Function = tf.function(function, jit_compile=True, autograph=False)
        return jitted
