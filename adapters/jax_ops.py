"""JAX's own operator for each of ours that it has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn
from jax.scipy import special

from conformance.adapters.support import needs
from conformance.ops.geometry import transposed_window, window_on
from conformance.ops.ordering import lowest
from conformance.ops.shapes import slices

__all__ = ["KEYS", "NATIVE_FORMS", "OPS", "jax", "jnp"]


class _Keys:
    """A key of its own for each draw, in each step of the loops around it, in each call."""

    def __init__(self) -> None:
        self._draws = 0
        self._numbers: list[Any] = []

    @contextmanager
    def within(self, number: Any) -> Iterator[None]:
        """Makes the draws inside depend on a traced number: the call's, or a loop step's."""
        self._numbers.append(number)
        try:
            yield
        finally:
            self._numbers.pop()

    def fresh(self) -> Any:
        self._draws += 1
        return reduce(jax.random.fold_in, self._numbers, jax.random.key(self._draws))


KEYS = _Keys()


def _in_own_dtype(function: Callable[..., Any]) -> Callable[..., Any]:
    """Unless told otherwise, sums and products widen small integers."""
    return lambda x, **attrs: function(x, dtype=x.dtype, **attrs)


def _trunc_divide(x1: Any, x2: Any) -> Any:
    needs(jnp.issubdtype(x1.dtype, jnp.integer), "truncating division of floats")
    return lax.div(*jnp.broadcast_arrays(x1, x2))


def _top_k(x: Any, *, k: int, axis: int) -> Any:
    values, indices = lax.top_k(jnp.moveaxis(x, axis, -1), k)
    return jnp.moveaxis(values, -1, axis), jnp.moveaxis(indices, -1, axis).astype(jnp.int64)


def _split(x: Any, *, sections: Any, axis: int) -> Any:
    cuts = sections if isinstance(sections, int) else list(accumulate(sections))[:-1]
    return jnp.split(x, cuts, axis)


def _pad(x: Any, *, widths: Any, mode: str, value: float) -> Any:
    if mode == "constant":
        return jnp.pad(x, widths, constant_values=value)
    return jnp.pad(x, widths, mode)


def _biased(y: Any, bias: Any) -> Any:
    return y if bias is None else y + bias.reshape(bias.shape + (1,) * (y.ndim - 2))


def _conv(x: Any, weight: Any, bias: Any = None, *, groups: int, **geometry: Any) -> Any:
    at = window_on(x.shape[2:], weight.shape[2:], **geometry)
    y = lax.conv_general_dilated(
        x, weight, at.strides, at.pads, rhs_dilation=at.dilations, feature_group_count=groups
    )
    return _biased(y, bias)


def _conv_transpose(
    x: Any, weight: Any, bias: Any = None, *, groups: int, output_padding: Any, **geometry: Any
) -> Any:
    needs(groups == 1, "groups in a transposed convolution")
    at = transposed_window(x.shape[2:], weight.shape[2:], extra=output_padding, **geometry)
    # JAX takes the padding of the equivalent convolution over the spread-out input.
    reaches = [(size - 1) * step for size, step in zip(at.size, at.dilations, strict=True)]
    pads = [
        (reach - before, reach - after + extra)
        for reach, (before, after), extra in zip(reaches, at.pads, at.leftover, strict=True)
    ]
    space = "DHW"[: x.ndim - 2]
    layout = (f"NC{space}", f"OI{space}", f"NC{space}")
    y = lax.conv_transpose(x, weight, at.strides, pads, at.dilations, layout, transpose_kernel=True)
    return _biased(y, bias)


def _max_pool(x: Any, *, window: Any, **geometry: Any) -> Any:
    at = window_on(x.shape[2:], window, **geometry)
    # In ceil mode the last window may reach past the padding.
    pads = [(a, b - min(n, 0)) for (a, b), n in zip(at.pads, at.leftover, strict=True)]
    return lax.reduce_window(
        x,
        np.array(lowest(x.dtype.name), x.dtype),
        lax.max,
        (1, 1, *at.size),
        (1, 1, *at.strides),
        [(0, 0), (0, 0), *pads],
        window_dilation=(1, 1, *at.dilations),
    )


def _resize(x: Any, *, size: Any, mode: str, coordinates: str, rounding: str, **cubic: Any) -> Any:
    centred = coordinates == "half_pixel" or (coordinates == "pytorch_half_pixel" and min(size) > 1)
    needs(centred, f"{coordinates} coordinates")
    needs(mode != "nearest" or rounding == "round_prefer_ceil", "such rounding")
    keys = cubic == {"cubic_coefficient": -0.5, "exclude_outside": True}
    needs(mode != "cubic" or keys, "such a cubic")
    return jax.image.resize(x, x.shape[: -len(size)] + size, mode, antialias=False)


def _attention(q: Any, k: Any, v: Any, mask: Any = None, *, causal: bool, scale: Any) -> Any:
    alike = q.shape[:-2] == k.shape[:-2] and k.shape == v.shape
    needs(q.ndim in (3, 4) and alike, "attention of such shapes")
    masks = {} if mask is None else {"mask" if mask.dtype == bool else "bias": mask}
    heads_second = (x.swapaxes(-3, -2) for x in (q, k, v))
    y = nn.dot_product_attention(*heads_second, scale=scale, is_causal=causal, **masks)
    return y.swapaxes(-3, -2)


def _standardize(x: Any, first: int, epsilon: float) -> Any:
    return nn.standardize(x, tuple(range(first % x.ndim, x.ndim)), epsilon=epsilon)


def _group_norm(x: Any, *, groups: int, epsilon: float) -> Any:
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    return _standardize(grouped, 2, epsilon).reshape(x.shape)


OPS: dict[str, Callable[..., Any]] = {
    "abs": jnp.abs,
    "acos": jnp.acos,
    "acosh": jnp.acosh,
    "add": jnp.add,
    "asin": jnp.asin,
    "asinh": jnp.asinh,
    "atan": jnp.atan,
    "atan2": jnp.atan2,
    "atanh": jnp.atanh,
    "bitwise_and": jnp.bitwise_and,
    "bitwise_invert": jnp.bitwise_invert,
    "bitwise_left_shift": jnp.bitwise_left_shift,
    "bitwise_or": jnp.bitwise_or,
    "bitwise_right_shift": jnp.bitwise_right_shift,
    "bitwise_xor": jnp.bitwise_xor,
    "ceil": jnp.ceil,
    "clip": jnp.clip,
    "copysign": jnp.copysign,
    "cos": jnp.cos,
    "cosh": jnp.cosh,
    "digamma": special.digamma,
    "divide": jnp.divide,
    "equal": jnp.equal,
    "erf": special.erf,
    "erfc": special.erfc,
    "exp": jnp.exp,
    "exp2": jnp.exp2,
    "expm1": jnp.expm1,
    "floor": jnp.floor,
    "floor_divide": jnp.floor_divide,
    "fmod": jnp.fmod,
    "greater": jnp.greater,
    "greater_equal": jnp.greater_equal,
    "hypot": jnp.hypot,
    "isfinite": jnp.isfinite,
    "isinf": jnp.isinf,
    "isnan": jnp.isnan,
    "less": jnp.less,
    "less_equal": jnp.less_equal,
    "lgamma": special.gammaln,
    "log": jnp.log,
    "log10": jnp.log10,
    "log1p": jnp.log1p,
    "log2": jnp.log2,
    "logaddexp": jnp.logaddexp,
    "logical_and": jnp.logical_and,
    "logical_not": jnp.logical_not,
    "logical_or": jnp.logical_or,
    "logical_xor": jnp.logical_xor,
    "logit": special.logit,
    "maximum": jnp.maximum,
    "minimum": jnp.minimum,
    "multiply": jnp.multiply,
    "negative": jnp.negative,
    "not_equal": jnp.not_equal,
    "pow": jnp.pow,
    "reciprocal": jnp.reciprocal,
    "remainder": jnp.remainder,
    "round": jnp.round,
    "rsqrt": lax.rsqrt,
    "sign": jnp.sign,
    "sin": jnp.sin,
    "sinc": jnp.sinc,
    "sinh": jnp.sinh,
    "sqrt": jnp.sqrt,
    "square": jnp.square,
    "subtract": jnp.subtract,
    "tan": jnp.tan,
    "tanh": jnp.tanh,
    "trunc": jnp.trunc,
    "trunc_divide": _trunc_divide,
    "xlogy": special.xlogy,
    # Activations
    "celu": nn.celu,
    "elu": nn.elu,
    "gelu": nn.gelu,
    "hardsigmoid": nn.hard_sigmoid,
    "hardswish": nn.hard_swish,
    "leaky_relu": lambda x, alpha: nn.leaky_relu(x, alpha),
    "log_sigmoid": nn.log_sigmoid,
    "log_softmax": nn.log_softmax,
    "mish": nn.mish,
    "prelu": nn.leaky_relu,
    "relu": nn.relu,
    "relu6": nn.relu6,
    "selu": nn.selu,
    "sigmoid": nn.sigmoid,
    "silu": nn.silu,
    "softmax": nn.softmax,
    "softplus": nn.softplus,
    "softsign": nn.soft_sign,
    # Reductions
    "all": jnp.all,
    "any": jnp.any,
    "argmax": jnp.argmax,
    "argmin": jnp.argmin,
    "count_nonzero": jnp.count_nonzero,
    "cumulative_logsumexp": lambda x, axis: lax.cumlogsumexp(x, axis % x.ndim),
    "cumulative_prod": _in_own_dtype(jnp.cumulative_prod),
    "cumulative_sum": _in_own_dtype(jnp.cumulative_sum),
    "logsumexp": nn.logsumexp,
    "max": jnp.max,
    "mean": jnp.mean,
    "min": jnp.min,
    "prod": lambda x, axis, keepdims: jnp.prod(x, axis, keepdims=keepdims, promote_integers=False),
    "segment_max": lambda x, ids, segments: jax.ops.segment_max(x, ids, segments),
    "segment_sum": lambda x, ids, segments: jax.ops.segment_sum(x, ids, segments),
    "std": jnp.std,
    "sum": lambda x, axis, keepdims: jnp.sum(x, axis, keepdims=keepdims, promote_integers=False),
    "top_k": _top_k,
    "var": jnp.var,
    "vector_norm": jnp.linalg.vector_norm,
    # Products
    "einsum": lambda *xs, equation: jnp.einsum(equation, *xs),
    "matmul": jnp.matmul,
    "tensordot": jnp.tensordot,
    "vecdot": jnp.vecdot,
    # Shape and indexing
    "argsort": lambda x, **attrs: jnp.argsort(x, **attrs).astype(jnp.int64),
    "astype": lambda x, dtype: x.astype(dtype),
    "broadcast_to": jnp.broadcast_to,
    "concat": lambda *xs, axis: jnp.concatenate(xs, axis),
    "copy": jnp.copy,
    "expand_dims": jnp.expand_dims,
    "flip": jnp.flip,
    "gather_nd": lambda x, indices: x[jnp.unstack(indices, axis=-1)],
    "one_hot": lambda indices, depth, dtype: nn.one_hot(indices, depth, dtype=dtype),
    "pad": _pad,
    "permute_dims": lambda x, axes: jnp.permute_dims(x, axes),
    "repeat": lambda x, repeats, axis: jnp.repeat(x, np.array(repeats), axis),
    "reshape": jnp.reshape,
    "roll": jnp.roll,
    "scatter_add": lambda x, indices, updates, axis: x.at[
        (slice(None),) * (axis % x.ndim) + (indices,)
    ].add(updates),
    "searchsorted": lambda x1, x2, side: jnp.searchsorted(x1, x2, side).astype(jnp.int64),
    "slice": lambda x, **limits: x[slices(**limits)],
    "sort": jnp.sort,
    "split": _split,
    "squeeze": jnp.squeeze,
    "stack": lambda *xs, axis: jnp.stack(xs, axis),
    "stop_gradient": lax.stop_gradient,
    "take": jnp.take,
    "take_along_axis": jnp.take_along_axis,
    "tile": lambda x, repetitions: jnp.tile(x, repetitions),
    "tril": jnp.tril,
    "triu": jnp.triu,
    "where": jnp.where,
    # Layers
    "attention": _attention,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "group_norm": _group_norm,
    "instance_norm": lambda x, epsilon: _standardize(x, 2, epsilon),
    "layer_norm": lambda x, axis, epsilon: _standardize(x, axis, epsilon),
    "max_pool": _max_pool,
    "resize": _resize,
    # Random
    "uniform": lambda shape, dtype, low, high: jax.random.uniform(
        KEYS.fresh(), shape, dtype, low, high
    ),
    # Losses
    "kl_divergence": lambda predictions, labels, reduction: special.rel_entr(labels, predictions),
}

# JAX normalises without a scale or bias, and has no weights or reductions; those are composed.
NATIVE_FORMS: dict[str, Any] = {
    "group_norm": {"scale": None},
    "instance_norm": {"scale": None},
    "layer_norm": {"scale": None},
    "kl_divergence": {"weights": None, "reduction": ("none",)},
}
