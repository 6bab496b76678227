"""TensorFlow: its own operators, GradientTape, and its own loop under tf.function."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from conformance.adapter.base import Adapter, LoopBody, Pullback
from conformance.adapters.support import known_file
from conformance.adapters.tensorflow_ops import OPS, tf
from conformance.dtypes import Array
from conformance.errors import Unsupported
from conformance.program import Program

# How TensorFlow words a missing kernel, dtype or gradient, whatever the exception's class.
_DECLINED = re.compile(
    r"Could not find device for node: \{\{node \S+\}\} = \w+\[[^\]]*\]"
    r"|No (?:registered '\w+' )?OpKernel[^.]*"
    r"|Value for attr '\w+' of \w+ is not in the list of allowed values"
    r"|Value passed to parameter '\w+' has DataType \w+ not in list of allowed values"
    r"|(?:No gradient defined|gradient registry has no entry) for[^.]*"
    r"|Currently there is no way to take the second derivative of \w+"
    r"|Current CPU implementations do not yet support [^.]*"
    r"|Gradients for grouped convolutions are not supported on CPU"
    r"|indices\[[\d,]*\] = -\d+ is not in"
)


class TensorFlow(Adapter):
    name = "tensorflow"
    ops = OPS
    options: Mapping[str, Any] = {"device": "cpu"}
    known = known_file("tensorflow")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, onednn=os.environ["TF_ENABLE_ONEDNN_OPTS"])
        tf.config.set_soft_device_placement(False)
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.debugging.disable_traceback_filtering()
        with tf.device(self.options["device"]):
            tf.zeros(1) + 1  # a device that is not there fails now, not in every case

    def versions(self) -> Mapping[str, str]:
        return {"tensorflow": tf.__version__}

    def to_native(self, array: Array) -> Any:
        return tf.constant(array)

    def to_numpy(self, tensor: Any) -> Array:
        return np.asarray(tensor.numpy())

    def vjp(self, fn: Callable[..., Any], *primals: Any) -> tuple[Any, Pullback]:
        # Fresh tensors, or the tape would also follow other uses of the same ones.
        xs = [tf.identity(x) for x in primals]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(xs)
            y = fn(*xs)

        def pullback(cotangent: Any) -> list[Any]:
            # Some operators return float32 whatever they are given; that is judged in the value.
            gradients = tape.gradient(y, xs, tf.cast(cotangent, y.dtype))
            return [g if g is None else tf.convert_to_tensor(g) for g in gradients]

        return y, pullback

    def scan(
        self, body: LoopBody, carry: Sequence[Any], xs: Sequence[Any], length: int, reverse: bool
    ) -> tuple[Sequence[Any], Sequence[Any]]:
        def loop(carry: Any, xs: Any) -> Any:
            step = tf.function(body, autograph=False).get_concrete_function(
                carry, tuple(x[0] for x in xs)
            )
            arrays = [
                tf.TensorArray(y.dtype, length, element_shape=y.shape)
                for y in step.structured_outputs[1]
            ]

            def advance(count: Any, carry: Any, arrays: Any) -> Any:
                index = length - 1 - count if reverse else count
                carry, ys = body(carry, tuple(x[index] for x in xs))
                return (
                    count + 1,
                    carry,
                    [array.write(index, y) for array, y in zip(arrays, ys, strict=True)],
                )

            _, carry, arrays = tf.while_loop(
                lambda count, *_: count < length,
                advance,
                (0, carry, arrays),
                maximum_iterations=length,
            )
            return carry, [array.stack() for array in arrays]

        results: tuple[Sequence[Any], Sequence[Any]] = tf.function(loop, autograph=False)(carry, xs)
        return results

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        try:
            with tf.device(self.options["device"]):
                return super().run(program, inputs)
        except tf.errors.UnimplementedError as error:
            raise Unsupported(error.message) from None
        except Exception as error:
            if declined := _DECLINED.search(str(error)):
                raise Unsupported(declined.group()) from None
            raise
