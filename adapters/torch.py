"""PyTorch in eager mode: its own operators and autograd."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from conformance.adapter.base import Adapter, Pullback
from conformance.adapters.support import known_file
from conformance.adapters.torch_ops import NATIVE_FORMS, OPS, torch
from conformance.dtypes import NUMPY, Array
from conformance.errors import Unsupported
from conformance.program import Program

# How torch words a missing kernel, dtype, form or derivative, whatever the exception's class.
_DECLINED = re.compile(
    r"\"[^\"]+\" not implemented for '\w+'"
    r"|\S+ Expected a floating point or complex tensor as input. Got \w+"
    r"|Expected more than 1 (?:value per channel|spatial element)"
    r"|derivative for \S+ is not implemented"
    r"|The function '\w+' is not differentiable with respect to argument '\w+'"
)


class Torch(Adapter):
    name = "torch"
    ops = OPS
    native_forms = NATIVE_FORMS
    options: Mapping[str, Any] = {"device": "cpu"}
    known = known_file("torch")
    # How many derivatives are being taken of whatever runs now.
    _depth = 0

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, cpu_capability=torch.backends.cpu.get_cpu_capability())
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)
        torch.manual_seed(0)
        if self.options["device"] != "cpu":  # a default device slows every call
            torch.set_default_device(self.options["device"])
        torch.zeros(1).cpu()  # a device that is not there fails now, not in every case

    def versions(self) -> Mapping[str, str]:
        return {"torch": torch.__version__}

    def to_native(self, array: Array) -> Any:
        # As bits, because torch does not read NumPy's bfloat16 or float8.
        bits = torch.from_numpy(array.copy().view(f"i{array.itemsize}"))
        return bits.view(getattr(torch, array.dtype.name)).to(self.options["device"])

    def to_numpy(self, tensor: Any) -> Array:
        # Autograd may give zeros without storage, which only a copy can read.
        stored = torch.empty_like(tensor, device="cpu").copy_(tensor.detach())
        bits = stored.view(getattr(torch, f"int{8 * tensor.element_size()}"))
        return np.asarray(bits.numpy()).view(NUMPY[str(tensor.dtype).removeprefix("torch.")])

    def vjp(self, fn: Callable[..., Any], *primals: Any) -> tuple[Any, Pullback]:
        # Fresh tensors, or autograd would also follow other uses of the same ones.
        xs = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in primals]
        self._depth += 1
        try:
            y = fn(*xs)
        finally:
            self._depth -= 1

        def pullback(cotangent: Any) -> Sequence[Any]:
            if not y.requires_grad:
                return [None] * len(xs)
            # With `create_graph` torch swaps its backward kernels for differentiable formulas.
            gradients: Sequence[Any] = torch.autograd.grad(
                y, xs, cotangent, retain_graph=True, create_graph=self._depth > 0, allow_unused=True
            )
            return gradients

        return y, pullback

    def run(self, program: Program, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        try:
            return super().run(program, inputs)
        except (RuntimeError, ValueError) as error:
            if declined := _DECLINED.search(str(error)):
                raise Unsupported(declined.group()) from None
            raise
