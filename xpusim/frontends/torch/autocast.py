"""`torch.autocast("xpusim")`, which chooses each operator's type as it does for CUDA."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from xpusim.frontends.torch.aten import ATEN, EVERY_OPERATOR, overload
from xpusim.frontends.torch.devices import NAME
from xpusim.frontends.torch.internals import version_of, without_autocast

_NARROWED = """
    conv1d conv2d conv3d conv_tbc convolution _convolution conv_transpose1d conv_transpose2d.input
    conv_transpose3d.input linear matmul mm bmm mv addmm addbmm baddbmm addmv addr einsum chain_matmul linalg_multi_dot
    linalg_vecdot prelu scaled_dot_product_attention lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell
    lstm.input lstm.data gru.input gru.data rnn_tanh.input rnn_tanh.data rnn_relu.input rnn_relu.data
"""
_WIDENED = """
    exp expm1 log log2 log10 log1p pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar reciprocal rsqrt softplus
    acos asin tan sinh cosh erfinv
    sum sum.dim_IntList prod prod.dim_int cumsum cumprod logsumexp softmax.int log_softmax.int
    layer_norm native_layer_norm rms_norm group_norm renorm norm.Scalar norm.ScalarOpt_dim frobenius_norm.dim
    nuclear_norm nuclear_norm.dim linalg_vector_norm linalg_matrix_norm linalg_matrix_norm.str_ord
    dist pdist cdist cosine_similarity
    cross_entropy_loss nll_loss nll_loss2d poisson_nll_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits
    l1_loss smooth_l1_loss huber_loss mse_loss cosine_embedding_loss hinge_embedding_loss margin_ranking_loss
    multi_margin_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
    _upsample_bilinear2d_aa _upsample_bicubic2d_aa
"""
_PROMOTED = "addcdiv addcmul atan2 bilinear cross dot vdot tensordot grid_sampler index_put scatter_add"

_narrow_weights: dict[tuple[Any, ...], tuple[torch.Tensor, tuple[int, int], torch.Tensor]] = {}
"""Until the outermost autocast block ends: each weight, so that its id stays its own, its state then, and its copy."""


def _is_eligible(value: Any) -> bool:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype != torch.float64
    return is_float and value.device.type == NAME


def _narrow(arguments: list[Any]) -> torch.dtype:
    return torch.get_autocast_dtype(NAME)


def _wide(arguments: list[Any]) -> torch.dtype | None:
    return None if any(isinstance(each, torch.dtype) for each in arguments) else torch.float32


def _widest(arguments: list[Any]) -> torch.dtype | None:
    return torch.float32 if len({each.dtype for each in arguments if _is_eligible(each)}) > 1 else None


def _cast(value: Any, dtype: torch.dtype | None) -> Any:
    if isinstance(value, list):
        return [_cast(each, dtype) for each in value]
    if dtype is None or not _is_eligible(value) or value.dtype == dtype:
        return value
    is_weight = type(value) is torch.nn.Parameter and value.requires_grad and value.dtype == torch.float32
    if not (is_weight and torch.is_autocast_cache_enabled()):
        return value.to(dtype)
    key = id(value), dtype, torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    state = 0 if value.is_inference() else version_of(value), value.data_ptr()
    if key not in _narrow_weights or _narrow_weights[key][1] != state:
        _narrow_weights[key] = value, state, value.to(dtype)
    return _narrow_weights[key][2]


def _run(operator: Any, choose: Callable[[list[Any]], Any], *arguments: Any, **keywords: Any) -> Any:
    dtype = choose([*arguments, *keywords.values()])
    with without_autocast():
        return operator(*_cast([*arguments], dtype), **{name: _cast(each, dtype) for name, each in keywords.items()})


def _clear_cache(_original: Any = torch.clear_autocast_cache) -> None:
    _narrow_weights.clear()
    _original()


EVERY_OPERATOR.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
for _names, _choose in ((_NARROWED, _narrow), (_WIDENED, _wide), (_PROMOTED, _widest)):
    for _operator in map(overload, _names.split()):
        ATEN.impl(_operator, functools.partial(_run, _operator, _choose), "AutocastPrivateUse1")
torch.clear_autocast_cache = _clear_cache
