"""PyTorch's own operator for each of ours that it has."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from conformance.adapters.support import needs
from conformance.ops.axes import axes_of, reduced, with_length
from conformance.ops.geometry import transposed_window, window_on
from conformance.ops.ordering import lowest
from conformance.ops.shapes import slices, split_sizes

__all__ = ["NATIVE_FORMS", "OPS", "torch"]

_REDUCTIONS = {"none": "none", "weighted_sum": "sum", "weighted_mean": "mean"}
_PAD_MODES = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_NEAREST = {
    ("asymmetric", "floor"): "nearest",
    ("half_pixel", "round_prefer_ceil"): "nearest-exact",
}


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: Any, keepdims: bool, **attrs: Any) -> Any:
        needs(axis != (), "reduction over no axes")  # torch would read that as all of them
        return function(x, dim=axes_of(x.ndim, axis) or 0, keepdim=keepdims, **attrs)

    return call


def _prod(x: Any, *, axis: Any, keepdims: bool) -> Any:
    needs(not isinstance(axis, tuple), "product over several axes")
    if axis is None:
        return torch.prod(x, dtype=x.dtype).reshape([1] * x.ndim * keepdims)
    return torch.prod(x, axis, keepdims, dtype=x.dtype)


def _count_nonzero(x: Any, *, axis: Any, keepdims: bool) -> Any:
    needs(axis != (), "reduction over no axes")
    return torch.count_nonzero(x, axis).reshape(reduced(tuple(x.shape), axis, keepdims))


def _running(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *, axis: int | None, include_initial: bool) -> Any:
        needs(not include_initial, "initial value")
        return function(x, axis or 0, dtype=x.dtype)

    return call


def _segment_max(x: Any, ids: Any, *, segments: int) -> Any:
    empty = x.new_full((segments, *x.shape[1:]), lowest(str(x.dtype).removeprefix("torch.")))
    ids = ids.reshape([len(ids)] + [1] * (x.ndim - 1)).expand_as(x)
    return torch.scatter_reduce(empty, 0, ids, x, "amax", include_self=False)


def _scatter_add(x: Any, indices: Any, updates: Any, *, axis: int) -> Any:
    needs(not (indices < 0).any(), "negative indices in index_add")
    rows = updates.reshape(with_length(tuple(x.shape), axis % x.ndim, indices.numel()))
    return torch.index_add(x, axis, indices.flatten(), rows)


def _slice(x: Any, *, starts: Any, stops: Any, steps: Any) -> Any:
    needs(min(steps or [1]) > 0, "negative steps")
    return x[slices(starts, stops, steps)]


def _roll(x: Any, *, shift: Any, axis: Any) -> Any:
    if axis is None:
        return torch.roll(x, shift)
    shared = isinstance(axis, tuple) and isinstance(shift, int)
    return torch.roll(x, [shift] * len(axis) if shared else shift, axis)


def _last_first(widths: Any) -> list[int]:
    return [n for pair in reversed(widths) for n in pair]


def _pad(x: Any, *, widths: Any, mode: str, value: float) -> Any:
    if mode == "constant":
        return functional.pad(x, _last_first(widths), value=value)
    needs(1 <= x.ndim <= 3, f"{mode} padding of more than three axes")
    excess = max(max(pair) - length for pair, length in zip(widths, x.shape, strict=True))
    needs(mode == "edge" or excess < (mode == "wrap"), "padding wider than the tensor")
    return functional.pad(x[None, None], _last_first(widths), _PAD_MODES[mode])[0, 0]


def _depth_to_space(x: Any, *, block: int, mode: str) -> Any:
    needs(mode == "CRD", "DCR order")
    return functional.pixel_shuffle(x, block)


def _prelu(x: Any, slope: Any) -> Any:
    """Every element is given a channel of its own, which is torch's way to vary the slope."""
    x, slope = torch.broadcast_tensors(x, slope)
    return functional.prelu(x.reshape(1, x.numel()), slope.flatten()).reshape(x.shape)


def _conv(x: Any, weight: Any, bias: Any = None, *, groups: int, **geometry: Any) -> Any:
    at = window_on(tuple(x.shape[2:]), tuple(weight.shape[2:]), **geometry)
    before, after = zip(*at.pads, strict=True)
    if before != after:
        x, before = functional.pad(x, _last_first(at.pads)), (0,) * len(before)
    kernel = getattr(functional, f"conv{x.ndim - 2}d")
    return kernel(x, weight, bias, at.strides, before, at.dilations, groups)


def _conv_transpose(
    x: Any, weight: Any, bias: Any = None, *, groups: int, output_padding: Any, **geometry: Any
) -> Any:
    at = transposed_window(
        tuple(x.shape[2:]), tuple(weight.shape[2:]), extra=output_padding, **geometry
    )
    # torch trims both ends alike, so the far end is then extended or cut to fit.
    extra = [max(n + a - b, 0) for n, (a, b) in zip(at.leftover, at.pads, strict=True)]
    kernel = getattr(functional, f"conv_transpose{x.ndim - 2}d")
    y = kernel(x, weight, bias, at.strides, [a for a, _ in at.pads], extra, groups, at.dilations)
    return y[(..., *map(slice, at.image))]


def _pool(kind: str, x: Any, *, window: Any, count_padding: bool = False, **geometry: Any) -> Any:
    at = window_on(tuple(x.shape[2:]), window, **geometry)
    before, after = zip(*at.pads, strict=True)
    small = all(2 * pad <= size for pad, size in zip(before, at.size, strict=True))
    needs(before == after and small, "padding that is uneven or over half the window")
    needs(x.shape[1], "pooling of no channels")
    kernel = getattr(functional, f"{kind}_pool{x.ndim - 2}d")
    if kind == "max":
        return kernel(x, at.size, at.strides, before, at.dilations, geometry["ceil_mode"])
    needs(max(at.dilations) == 1, "dilated average pooling")
    return kernel(x, at.size, at.strides, before, geometry["ceil_mode"], count_padding)


def _resize(x: Any, *, size: Any, mode: str, coordinates: str, rounding: str, **cubic: Any) -> Any:
    needs(x.ndim == len(size) + 2 <= 5, "resize of other than one to three spatial axes")
    if coordinates == "pytorch_half_pixel" and min(size) > 1:
        coordinates = "half_pixel"  # ONNX's two differ only at a length of 1
    if mode == "nearest":
        needs((coordinates, rounding) in _NEAREST, "such rounding")
        return functional.interpolate(x, size, mode=_NEAREST[coordinates, rounding])
    needs(coordinates in ("half_pixel", "align_corners"), f"{coordinates} coordinates")
    if mode == "cubic":
        usual = cubic == {"cubic_coefficient": -0.75, "exclude_outside": False}
        needs(usual and len(size) == 2, "such a cubic")
    name = "bicubic" if mode == "cubic" else ("linear", "bilinear", "trilinear")[len(size) - 1]
    return functional.interpolate(x, size, mode=name, align_corners=coordinates == "align_corners")


def _attention(q: Any, k: Any, v: Any, mask: Any = None, *, causal: bool, scale: Any) -> Any:
    needs(mask is None or not causal, "mask in causal attention")
    return functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale)


def _over_last_axes(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *affine: Any, axis: int, epsilon: float) -> Any:
        shape = x.shape[axis:]
        needs(all(p.ndim <= len(shape) for p in affine), "scale or bias that varies between rows")
        return function(x, shape, *(p.expand(shape) for p in affine), eps=epsilon)

    return call


def _batch_norm(
    x: Any, scale: Any, bias: Any, *moments: Any, epsilon: float, training: bool
) -> Any:
    mean, variance = moments or (None, None)
    return functional.batch_norm(x, mean, variance, scale, bias, training, eps=epsilon)


def _local_response_norm(x: Any, *, size: int, alpha: float, beta: float, bias: float) -> Any:
    # An even window has its extra channel on the other side from ONNX's.
    needs(size % 2 and x.ndim >= 3, "even window, or rank below 3")
    return functional.local_response_norm(x, size, alpha, beta, bias)


def _quantize(x: Any, scale: Any, zero_point: Any, *, axis: int) -> Any:
    kind = {torch.int8: torch.qint8, torch.uint8: torch.quint8}.get(zero_point.dtype)
    needs(kind and x.dtype == torch.float32, "quantisation but from float32 to 8 bits")
    if scale.ndim == zero_point.ndim == 0:
        return torch.quantize_per_tensor(x, scale.item(), zero_point.item(), kind).int_repr()
    scale, zero_point = torch.broadcast_tensors(scale, zero_point)
    return torch.quantize_per_channel(x, scale, zero_point, axis % x.ndim, kind).int_repr()


def _loss(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, labels, reduction, **attrs: function(
        x, labels, reduction=_REDUCTIONS[reduction], **attrs
    )


def _cross_entropy(logits: Any, labels: Any, *, axis: int, **attrs: Any) -> Any:
    classes = min(logits.ndim - 1, 1)
    labels = labels.movedim(axis, classes) if labels.is_floating_point() else labels
    return functional.cross_entropy(logits.movedim(axis, classes), labels, **attrs)


OPS: dict[str, Callable[..., Any]] = {
    "abs": torch.abs,
    "acos": torch.acos,
    "acosh": torch.acosh,
    "add": torch.add,
    "asin": torch.asin,
    "asinh": torch.asinh,
    "atan": torch.atan,
    "atan2": torch.atan2,
    "atanh": torch.atanh,
    "bitwise_and": torch.bitwise_and,
    "bitwise_invert": torch.bitwise_not,
    "bitwise_left_shift": torch.bitwise_left_shift,
    "bitwise_or": torch.bitwise_or,
    "bitwise_right_shift": torch.bitwise_right_shift,
    "bitwise_xor": torch.bitwise_xor,
    "ceil": torch.ceil,
    "clip": torch.clamp,
    "copysign": torch.copysign,
    "cos": torch.cos,
    "cosh": torch.cosh,
    "digamma": torch.digamma,
    "divide": torch.divide,
    "equal": torch.eq,
    "erf": torch.erf,
    "erfc": torch.erfc,
    "exp": torch.exp,
    "exp2": torch.exp2,
    "expm1": torch.expm1,
    "floor": torch.floor,
    "floor_divide": torch.floor_divide,
    "fmod": torch.fmod,
    "greater": torch.greater,
    "greater_equal": torch.greater_equal,
    "hypot": torch.hypot,
    "isfinite": torch.isfinite,
    "isinf": torch.isinf,
    "isnan": torch.isnan,
    "less": torch.less,
    "less_equal": torch.less_equal,
    "lgamma": torch.lgamma,
    "log": torch.log,
    "log10": torch.log10,
    "log1p": torch.log1p,
    "log2": torch.log2,
    "logaddexp": torch.logaddexp,
    "logical_and": torch.logical_and,
    "logical_not": torch.logical_not,
    "logical_or": torch.logical_or,
    "logical_xor": torch.logical_xor,
    "logit": torch.logit,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "multiply": torch.multiply,
    "negative": torch.negative,
    "not_equal": torch.not_equal,
    "pow": torch.pow,
    "reciprocal": torch.reciprocal,
    "remainder": torch.remainder,
    "round": torch.round,
    "rsqrt": torch.rsqrt,
    "sign": torch.sign,
    "sin": torch.sin,
    "sinc": torch.sinc,
    "sinh": torch.sinh,
    "sqrt": torch.sqrt,
    "square": torch.square,
    "subtract": torch.subtract,
    "tan": torch.tan,
    "tanh": torch.tanh,
    "trunc": torch.trunc,
    "trunc_divide": lambda x1, x2: torch.div(x1, x2, rounding_mode="trunc"),
    "xlogy": torch.xlogy,
    # Activations
    "celu": functional.celu,
    "elu": functional.elu,
    "gelu": lambda x, approximate: functional.gelu(
        x, approximate="tanh" if approximate else "none"
    ),
    "hardsigmoid": functional.hardsigmoid,
    "hardswish": functional.hardswish,
    "leaky_relu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "log_sigmoid": functional.logsigmoid,
    "log_softmax": lambda x, axis: torch.log_softmax(x, axis),
    "mish": functional.mish,
    "prelu": _prelu,
    "relu": torch.relu,
    "relu6": functional.relu6,
    "selu": torch.selu,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "softmax": lambda x, axis: torch.softmax(x, axis),
    "softplus": functional.softplus,
    "softsign": functional.softsign,
    # Reductions. `all` and `any` are documented to answer in uint8 when given it.
    "all": _reduction(lambda x, **attrs: torch.all(x, **attrs).bool()),
    "any": _reduction(lambda x, **attrs: torch.any(x, **attrs).bool()),
    "argmax": lambda x, axis, keepdims: torch.argmax(x, axis, keepdims),
    "argmin": lambda x, axis, keepdims: torch.argmin(x, axis, keepdims),
    "count_nonzero": _count_nonzero,
    "cumulative_logsumexp": lambda x, axis: torch.logcumsumexp(x, axis),
    "cumulative_prod": _running(torch.cumprod),
    "cumulative_sum": _running(torch.cumsum),
    "logsumexp": _reduction(torch.logsumexp),
    "max": _reduction(torch.amax),
    "mean": _reduction(torch.mean),
    "min": _reduction(torch.amin),
    "prod": _prod,
    "segment_max": _segment_max,
    "std": _reduction(torch.std),
    "sum": _reduction(lambda x, **attrs: torch.sum(x, dtype=x.dtype, **attrs)),
    "top_k": lambda x, k, axis: torch.topk(x, k, axis),
    "var": _reduction(torch.var),
    "vector_norm": _reduction(torch.linalg.vector_norm),
    # Products
    "einsum": lambda *xs, equation: torch.einsum(equation, *xs),
    "linear": functional.linear,
    "matmul": torch.matmul,
    "tensordot": lambda x1, x2, axes: torch.tensordot(x1, x2, axes),
    "vecdot": lambda x1, x2, axis: torch.linalg.vecdot(x1, x2, dim=axis),
    # Shape and indexing
    "argsort": lambda x, axis, **order: torch.argsort(x, dim=axis, **order),
    "astype": lambda x, dtype: x.to(getattr(torch, dtype)),
    "broadcast_to": lambda x, shape: torch.broadcast_to(x, shape),
    "concat": lambda *xs, axis: torch.cat(xs, axis),
    "copy": torch.clone,
    "depth_to_space": _depth_to_space,
    "expand_dims": lambda x, axis: torch.unsqueeze(x, axis),
    "flip": lambda x, axis: torch.flip(x, axes_of(x.ndim, axis)),
    "gather_nd": lambda x, indices: x[indices.unbind(-1)],
    "one_hot": lambda x, depth, dtype: functional.one_hot(x, depth).to(getattr(torch, dtype)),
    "pad": _pad,
    "permute_dims": lambda x, axes: torch.permute(x, axes),
    "repeat": lambda x, repeats, axis: torch.repeat_interleave(x, torch.tensor(repeats), axis),
    "reshape": lambda x, shape: torch.reshape(x, shape),
    "roll": _roll,
    "scatter_add": _scatter_add,
    "searchsorted": torch.searchsorted,
    "slice": _slice,
    "sort": lambda x, axis, **order: torch.sort(x, dim=axis, **order).values,
    "split": lambda x, sections, axis: torch.split(x, split_sizes(x.shape[axis], sections), axis),
    "squeeze": lambda x, axis: torch.squeeze(x, axis),
    "stack": lambda *xs, axis: torch.stack(xs, axis),
    "stop_gradient": torch.detach,
    "take": lambda x, indices, axis: x[(slice(None),) * ((axis or 0) % x.ndim) + (indices,)],
    "take_along_axis": lambda x, indices, axis: torch.take_along_dim(x, indices, axis),
    "tile": lambda x, repetitions: torch.tile(x, repetitions),
    "tril": lambda x, k: torch.tril(x, k),
    "triu": lambda x, k: torch.triu(x, k),
    "true_positions": lambda x: torch.nonzero(x.flatten())[:, 0],
    "where": torch.where,
    # Layers
    "attention": _attention,
    "avg_pool": lambda x, **attrs: _pool("avg", x, **attrs),
    "batch_norm": _batch_norm,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "group_norm": lambda x, scale=None, bias=None, *, groups, epsilon: functional.group_norm(
        x, groups, scale, bias, eps=epsilon
    ),
    "instance_norm": lambda x, scale=None, bias=None, *, epsilon: functional.instance_norm(
        x, weight=scale, bias=bias, eps=epsilon
    ),
    "layer_norm": _over_last_axes(functional.layer_norm),
    "local_response_norm": _local_response_norm,
    "max_pool": lambda x, **attrs: _pool("max", x, **attrs),
    "normalize": lambda x, axis, ord, epsilon: functional.normalize(x, ord, axis, epsilon),
    "quantize": _quantize,
    "resize": _resize,
    "rms_norm": _over_last_axes(functional.rms_norm),
    # Random
    "dropout": lambda x, rate: functional.dropout(x, rate),
    "uniform": lambda shape, dtype, low, high: torch.empty(
        shape, dtype=getattr(torch, dtype)
    ).uniform_(low, high),
    # Losses
    "absolute_difference": _loss(functional.l1_loss),
    "huber_loss": _loss(functional.huber_loss),
    "mean_squared_error": _loss(functional.mse_loss),
    "sigmoid_cross_entropy": lambda x, labels, label_smoothing, reduction: (
        functional.binary_cross_entropy_with_logits(x, labels, reduction=_REDUCTIONS[reduction])
    ),
    "softmax_cross_entropy": _loss(_cross_entropy),
    "sparse_softmax_cross_entropy": _loss(_cross_entropy),
}

# torch's losses have no weights of our kind, so weighted ones are composed.
_UNWEIGHTED = {"weights": None, "reduction": tuple(_REDUCTIONS)}
NATIVE_FORMS: dict[str, Any] = {
    "absolute_difference": _UNWEIGHTED,
    "huber_loss": _UNWEIGHTED,
    "mean_squared_error": _UNWEIGHTED,
    "sigmoid_cross_entropy": {**_UNWEIGHTED, "label_smoothing": (0,)},
    "softmax_cross_entropy": _UNWEIGHTED,
    "sparse_softmax_cross_entropy": _UNWEIGHTED,
}
