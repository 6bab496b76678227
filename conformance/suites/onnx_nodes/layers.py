"""ONNX's dense layers, normalisations and attention."""

import math
from typing import Any

import numpy as np

from conformance.dtypes import FLOATS
from conformance.ops.axes import along, axis_of, permuted, reshaped, spread_to, transposed
from conformance.ops.tracing import Tensor, table, xp
from conformance.suites.onnx_nodes.rules import (
    RULES,
    as_dtype,
    dtype_named,
    expressible,
    known,
    rule,
    times,
)

RULES.update(
    Einsum=lambda *xs, equation: xp.einsum(*xs, equation=equation.replace(" ", "")),
    InstanceNormalization=lambda x, scale, bias, *, epsilon: xp.instance_norm(
        x, scale, bias, epsilon=epsilon
    ),
    GroupNormalization=lambda x, scale, bias, *, epsilon, num_groups, stash_type=1: xp.group_norm(
        x, scale, bias, groups=num_groups, epsilon=epsilon
    ),
    RMSNormalization=lambda x, scale, *, axis, epsilon, stash_type: xp.rms_norm(
        x, scale, axis=axis, epsilon=epsilon
    ),
    LRN=lambda x, *, size, alpha, beta, bias: xp.local_response_norm(
        x, size=size, alpha=alpha, beta=beta, bias=bias
    ),
    LpNormalization=lambda x, *, axis, p: xp.safe_divide(
        x, xp.vector_norm(x, axis=axis, keepdims=True, ord=p)
    ),
)


@rule("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transa: int,
    transb: int,
) -> Any:
    a = times(transposed(a) if transa else a, alpha)
    if c is not None and beta and a.dtype in FLOATS and math.prod(c.shape[:-1]) == 1:
        weight = b if transb else transposed(b)
        return xp.linear(
            a, weight, spread_to(reshaped(times(c, beta), (c.size,)), weight.shape[:1])
        )
    product = a @ (transposed(b) if transb else b)
    return product if c is None or not beta else product + times(c, beta)


@rule("LayerNormalization")
def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> Any:
    y = xp.layer_norm(x, scale, *([] if bias is None else [bias]), axis=axis, epsilon=epsilon)
    over: dict[str, Any] = {"axis": tuple(range(axis_of(x.ndim, axis), x.ndim)), "keepdims": True}
    stashed = as_dtype(x, dtype_named(stash_type))
    return y, xp.mean(stashed, **over), xp.rsqrt(xp.var(stashed, **over) + epsilon)


@rule("BatchNormalization")
def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    spatial: int = 1,
) -> Any:
    if not training_mode:
        return xp.batch_norm(x, scale, bias, mean, variance, epsilon=epsilon)
    axis = (0, *range(2, x.ndim))
    return (
        xp.batch_norm(x, scale, bias, epsilon=epsilon, training=True),
        mean * momentum + xp.mean(x, axis=axis) * (1 - momentum),
        variance * momentum + xp.var(x, axis=axis) * (1 - momentum),
    )


def _in_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, head, position, depth]."""
    if x.ndim == 4:
        return x
    return permuted(reshaped(x, (*x.shape[:2], heads, x.shape[2] // heads)), (0, 2, 1, 3))


def _in_rank(y: Tensor, rank: int) -> Tensor:
    batch, heads, length, depth = y.shape
    return y if rank == 4 else reshaped(permuted(y, (0, 2, 1, 3)), (batch, length, heads * depth))


@rule("RotaryEmbedding")
def _rotary(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Any:
    heads = _in_heads(x, num_heads)
    depth, turned = heads.shape[3], rotary_embedding_dim or heads.shape[3]
    angles = [
        xp.expand_dims(t if position_ids is None else xp.take(t, position_ids, axis=0), axis=1)
        for t in (cos, sin)
    ]
    part = heads if turned == depth else along(heads, 3, 0, turned)
    y = xp.rotary_embedding(part, *angles, interleaved=bool(interleaved))
    return _in_rank(
        y if turned == depth else xp.concat(y, along(heads, 3, turned, depth), axis=3), x.ndim
    )


@rule("Attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    outputs: int,
    is_causal: int = 0,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    softcap: float = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> Any:
    """The forms that `attention` has. ONNX's own definition serves for the others."""
    plain = lengths is None and not softcap and max(left_window_size, right_window_size) < 0
    expressible(plain and outputs < 4, "this form of Attention")
    q, k, v = (
        _in_heads(query, q_num_heads),
        _in_heads(key, kv_num_heads),
        _in_heads(value, kv_num_heads),
    )
    past = 0 if past_key is None else past_key.shape[2]
    if past_key is not None:
        k, v = xp.concat(past_key, k, axis=2), xp.concat(past_value, v, axis=2)
    visible = np.tri(q.shape[2], k.shape[2], past if is_causal else k.shape[2], dtype=bool)
    if mask is not None:
        expressible(mask.shape[-1] == k.shape[2], "a mask that is shorter than the keys")
        # Our operator may give NaN for a query that sees nothing, and ONNX's may not.
        admitted = known(mask) if mask.dtype == "bool" else known(mask) != -math.inf
        expressible((admitted & visible).any(axis=-1).all(), "a query that attends to nothing")
    if is_causal and past:
        causal = table(visible, "bool")
        hidden = 0 if mask is None or mask.dtype == "bool" else -math.inf
        mask = causal if mask is None else xp.where(causal, mask, hidden)
    sharing = q.shape[1] // k.shape[1]
    shared = [x if sharing == 1 else xp.repeat(x, repeats=sharing, axis=1) for x in (k, v)]
    masks = [] if mask is None else [mask]
    y = xp.attention(q, *shared, *masks, causal=bool(is_causal and not past), scale=scale)
    return _in_rank(y, query.ndim), k, v
