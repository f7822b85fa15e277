"""A card's weights, cut from arrays with Hugging Face's names, and quantised if that is asked for."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from xpusim.device_api.dtypes import FLOATS, QUANTISED_LIMITS
from xpusim.frontends.decoder.shard import Linear, Shard
from xpusim.schema.errors import InvalidArgument

_INT4_LIMIT, _INT4_ZERO = 7, 8
_Named = Iterator[tuple[str, np.ndarray]]


class Checkpoint:
    def __init__(self, arrays: Mapping[str, ArrayLike], shard: Shard, rank: int) -> None:
        self._arrays, self._shard, self._model, self._rank = arrays, shard, shard.model, rank

    def tensors(self) -> _Named:
        """Each of `Shard.weights`, one at a time."""
        for name, values in self._unquantised():
            linear = self._shard.linears.get(name)
            if linear and linear.weight_type not in FLOATS:
                yield from zip((name, f"{name}.scales"), _quantised(values, linear))
            else:
                yield name, values

    def _unquantised(self) -> _Named:
        model, table = self._model, (self._model.vocabulary, self._model.hidden)
        embedding = self._part(self._array("model.embed_tokens.weight", *table))
        yield "head" if model.is_tied else "embedding", embedding
        if not model.is_tied:
            yield "head", self._part(self._array("lm_head.weight", *table))
        if self._shard.linears["head"].has_bias:
            yield "head.bias", np.where(self._part(np.ones(model.vocabulary)), 0, -np.inf)
        yield "norm", self._array("model.norm.weight", model.hidden)
        for index, layer in enumerate(model.layers):
            prefix = f"model.layers.{index}"
            mlp = self._experts(prefix) if layer.has_experts else self._mlp(f"{prefix}.mlp", model.mlp_width)
            for part in (self._norms(prefix), self._attention(f"{prefix}.self_attn"), mlp):
                yield from ((f"{index}.{name}", values) for name, values in part)

    def _norms(self, prefix: str) -> _Named:
        yield "attention_norm", self._array(f"{prefix}.input_layernorm.weight", self._model.hidden)
        yield "mlp_norm", self._array(f"{prefix}.post_attention_layernorm.weight", self._model.hidden)
        for name in ("q_norm", "k_norm") * self._model.norms_heads:
            yield name, self._array(f"{prefix}.self_attn.{name}.weight", self._model.dim)

    def _attention(self, prefix: str) -> _Named:
        model, width = self._model, self._model.heads * self._model.dim
        first_key = self._rank * model.key_heads // self._shard.cards * model.dim

        def fused(kind: str, *columns: int) -> np.ndarray:
            queries = self._part(self._array(f"{prefix}.q_proj.{kind}", width, *columns))
            others = (self._array(f"{prefix}.{of}_proj.{kind}", model.key_heads * model.dim, *columns) for of in "kv")
            return np.concatenate([queries, *(each[first_key:][: self._shard.key_width] for each in others)])

        yield "qkv", fused("weight", model.hidden)
        if "qkv" in model.biased:
            yield "qkv.bias", fused("bias")
        yield from self._summed("output", f"{prefix}.o_proj", width)

    def _mlp(self, prefix: str, width: int, names: tuple[str, ...] = ("gate_proj", "up_proj", "down_proj")) -> _Named:
        def fused(kind: str, *columns: int) -> np.ndarray:
            halves = (self._array(f"{prefix}.{name}.{kind}", width, *columns) for name in names[:2])
            return np.concatenate([self._part(half) for half in halves])

        yield "gate_up", fused("weight", self._model.hidden)
        if "gate_up" in self._model.biased:
            yield "gate_up.bias", fused("bias")
        yield from self._summed("down", f"{prefix}.{names[2]}", width)

    def _summed(self, name: str, prefix: str, width: int) -> _Named:
        """A product whose results the cards add up, so only one of them adds the bias."""
        yield name, self._part(self._array(f"{prefix}.weight", self._model.hidden, width), axis=1)
        if name in self._model.biased:
            yield f"{name}.bias", self._array(f"{prefix}.bias", self._model.hidden) * (self._rank == 0)

    def _experts(self, layer: str) -> _Named:
        """Files have a matrix for each expert, and a model in memory may have them stacked."""
        (count, _, width, _, shared_width), hidden = self._model.experts, self._model.hidden
        prefix, names = f"{layer}.mlp", ("gate_proj", "up_proj", "down_proj")
        if f"{layer}.block_sparse_moe.gate.weight" in self._arrays:
            prefix, names = f"{layer}.block_sparse_moe", ("w1", "w3", "w2")
        yield "router", self._array(f"{prefix}.gate.weight", count, hidden)
        if (stacked := f"{prefix}.experts.gate_up_proj") in self._arrays:
            halves = self._array(stacked, count, 2 * width, hidden).reshape(count, 2, width, hidden)
            yield "experts_gate_up", self._part(halves, axis=2)
            yield "experts_down", self._part(self._array(f"{prefix}.experts.down_proj", count, hidden, width), axis=2)
        else:
            each = [dict(self._mlp(f"{prefix}.experts.{index}", width, names)) for index in range(count)]
            yield from ((f"experts_{name}", np.stack([expert[name] for expert in each])) for name in each[0])
        if shared_width:
            yield from self._mlp(f"{prefix}.shared_expert", shared_width)
            yield "shared_gate", self._array(f"{prefix}.shared_expert_gate.weight", 1, hidden)

    def _array(self, name: str, *shape: int) -> np.ndarray:
        if name not in self._arrays:
            raise InvalidArgument(f"the weights have no {name}")
        array = np.asarray(self._arrays[name])
        if array.shape != shape:
            raise InvalidArgument(f"{name} has the shape {list(array.shape)}, but the config gives it {list(shape)}")
        if array.dtype.name not in (*FLOATS, "float64"):
            raise InvalidArgument(f"{name} holds {array.dtype}; weights must come as floats")
        return array

    def _part(self, array: np.ndarray, axis: int = 0) -> np.ndarray:
        size = self._shard.part(array.shape[axis])
        return _padded(array[(slice(None),) * axis + (slice(self._rank * size, (self._rank + 1) * size),)], axis, size)


def _padded(array: np.ndarray, axis: int, size: int) -> np.ndarray:
    return np.pad(array, [(0, (size - length) * (each == axis)) for each, length in enumerate(array.shape)])


def _quantised(values: np.ndarray, linear: Linear) -> tuple[np.ndarray, np.ndarray]:
    """Rounded to nearest, with each block's largest magnitude at the type's limit."""
    limit, count = QUANTISED_LIMITS.get(linear.weight_type, _INT4_LIMIT), -(-linear.k // linear.block)
    rows = values.astype(np.float32).reshape(-1, linear.k)
    blocks = _padded(rows, 1, count * linear.block).reshape(len(rows), count, linear.block)
    scales = np.abs(blocks).max(axis=2, keepdims=True) / limit
    integers = np.rint(blocks / np.where(scales > 0, scales, 1)).astype(np.int8).reshape(len(rows), -1)
    if linear.weight_type == "int8":
        return integers, scales
    halves = (integers + _INT4_ZERO).astype(np.uint8)
    return (halves[:, ::2] | halves[:, 1::2] << 4)[:, : -(-linear.k // 2)], scales
