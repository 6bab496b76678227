"""ONNX's quantisation, and its products of quantised tensors."""

from typing import Any

from conformance.ops.axes import reshaped
from conformance.ops.tracing import Tensor, full, xp
from conformance.suites.onnx_nodes.rules import as_dtype, dtype_named, expressible, rule
from conformance.suites.onnx_nodes.windows import convolved


def _grid(scale: Tensor, zero: Tensor | None, dtype: str, block_size: int = 0) -> list[Tensor]:
    expressible(not block_size, "quantisation by blocks")
    shape = () if scale.size == 1 else scale.shape
    return [
        reshaped(scale, shape),
        full(0, dtype, shape) if zero is None else reshaped(zero, shape),
    ]


@rule("QuantizeLinear")
def _quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    expressible(not precision or dtype_named(precision) == x.dtype, "a division in another dtype")
    dtype = dtype_named(output_dtype) if output_dtype else "uint8"
    return xp.quantize(x, *_grid(scale, zero, dtype, block_size), axis=axis)


@rule("DequantizeLinear")
def _dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    scale = as_dtype(scale, dtype_named(output_dtype)) if output_dtype else scale
    return xp.dequantize(x, *_grid(scale, zero, x.dtype, block_size), axis=axis)


def _centred(x: Tensor, zero: Tensor | None, dtype: str, trailing: int = 0) -> Tensor:
    """`trailing` is how many axes follow the one that a vector of zero points runs along."""
    if zero is None:
        return as_dtype(x, dtype)
    shape = (zero.size,) + (1,) * trailing if zero.ndim == 1 and zero.size > 1 else zero.shape
    return as_dtype(x, dtype) - reshaped(as_dtype(zero, dtype), shape)


@rule("MatMulInteger")
def _matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Any:
    return _centred(a, a_zero, "int32", 1) @ _centred(b, b_zero, "int32")


@rule("ConvInteger")
def _conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attrs: Any
) -> Any:
    # `conv` has no integers, but float64 holds these sums exactly.
    y = convolved(
        _centred(x, x_zero, "float64"), _centred(w, w_zero, "float64", w.ndim - 1), **attrs
    )
    return as_dtype(xp.round(y), "int32")


def _requantised(total: Tensor, scales: list[Tensor], y_scale: Tensor, y_zero: Tensor) -> Any:
    a, b, y = (as_dtype(scale, "float32") for scale in (*scales, y_scale))
    return xp.quantize(as_dtype(total, "float32") * a * b, *_grid(y, y_zero, y_zero.dtype))


@rule("QLinearMatMul")
def _quantised_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    *y: Tensor,
) -> Any:
    by_row = reshaped(a_scale, (a_scale.size, 1)) if a_scale.ndim == 1 else a_scale
    return _requantised(_matmul_integer(a, b, a_zero, b_zero), [by_row, b_scale], *y)


@rule("QLinearConv")
def _quantised_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    **attrs: Any,
) -> Any:
    def by_channel(v: Tensor) -> Tensor:
        return reshaped(v, (v.size,) + (1,) * (x.ndim - 2))

    total = _conv_integer(x, w, x_zero, w_zero, **attrs)
    total = total if bias is None else total + by_channel(bias)
    return _requantised(total, [x_scale, by_channel(w_scale)], y_scale, y_zero)
