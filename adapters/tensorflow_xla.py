"""TensorFlow with each program compiled by XLA as one function."""

from collections.abc import Mapping
from typing import Any

from conformance.adapters.compiling import CompilingAdapter, Function
from conformance.adapters.support import known_file
from conformance.adapters.tensorflow import TensorFlow
from conformance.adapters.tensorflow_ops import OPS, tf
from conformance.dtypes import Array
from conformance.errors import Unsupported
from conformance.program import Program


def _from_zero(indices: Any, lengths: Any) -> Any:
    """TensorFlow has no negative indices. Eagerly it refuses them, but XLA would clamp them."""
    return tf.where(indices < 0, indices + tf.constant(lengths, indices.dtype), indices)


class TensorFlowXla(TensorFlow, CompilingAdapter):
    name = "tensorflow-xla"
    ops = {
        **OPS,
        "gather_nd": lambda x, at: tf.gather_nd(x, _from_zero(at, list(x.shape[: at.shape[-1]]))),
        "scatter_add": lambda x, at, updates, axis: OPS["scatter_add"](
            x, _from_zero(at, x.shape[axis]), updates, axis=axis
        ),
        "take": lambda x, at, axis: tf.gather(
            x, _from_zero(at, x.shape[axis or 0]), axis=axis or 0
        ),
    }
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
