"""What a configuration says of a model. Optional keys have the defaults that `transformers` gives them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from xpusim.device_api.dtypes import FLOATS
from xpusim.frontends.decoder.keys import Config, Keys, read_keys
from xpusim.frontends.decoder.rotary import Rotary, read_rotary

MOST_POSITIONS = 1 << 24
MOST_HEADS = 1024
_MOST_LAYERS = 512
_MOST_EXPERTS = 1 << 14
_WIDEST = 1 << 20
_WIDEST_HEAD = 1 << 12
_LARGEST_VOCABULARY = 1 << 24
_DEFAULT_WINDOW = 4096

_FAMILIES = ("llama", "mistral", "mixtral", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe")
_EXPERT_COUNTS = ("num_experts", "num_local_experts")
_QUANTISED = "a quantised checkpoint's own format is not modelled; remove the key, and ask for int8 or int4 weights"
_NOT_MODELLED = {
    **dict.fromkeys(("quantization_config", "compression_config", "quantization"), _QUANTISED),
    **{
        key: f"{feature} not modelled"
        for feature, keys in {
            "sparse weights are": ("sparsity_config",),
            "latent attention is": ("kv_lora_rank", "q_lora_rank"),
            "attention in chunks is": ("attention_chunk_size", "dual_chunk_attention_config"),
            "cross-attention is": ("add_cross_attention", "is_encoder_decoder", "cross_attention_layers"),
            "attention to later tokens is": ("use_bidirectional_attention",),
            "capping is": ("attn_logit_softcapping", "final_logit_softcapping", "clip_qkv"),
            "this kind of position embedding is": ("alibi", "rope_interleaved", "no_rope_layers"),
            "this kind of expert is": ("n_routed_experts", "n_shared_experts", "num_shared_experts"),
            "predicting several tokens at once is": ("num_nextn_predict_layers", "medusa_num_heads"),
            "an input other than text is": ("vision_config", "audio_config", "mm_vision_tower"),
            "a layer with sizes of its own is": ("per_layer_config", "block_configs", "pruned_heads"),
        }.items()
        for key in keys
    },
}
_NO_BEARING = re.compile(
    r"_.*|.*_(token_ids?|dropout|version|penalty)|(output_|return_|router_|unsloth|transformers).*|id2label|label2id"
    r"|use_cache|initializer_range|pretraining_tp|is_llama_config|chunk_size_feed_forward|problem_type|torchscript"
    r"|(max|min)_length|do_sample|temperature|top_[kp]|sliding_window|max_window_layers|intermediate_size"
)
"""Keys for training, sampling and bookkeeping, and those that a model may have and not use."""


class Layer(NamedTuple):
    window: int
    """How many keys a query sees, or 0 for all."""
    has_experts: bool


class Experts(NamedTuple):
    total: int = 0
    chosen: int = 0
    """How many experts each token goes to."""
    width: int = 0
    normalise: bool = False
    shared_width: int = 0


@dataclass(frozen=True)
class Model:
    source: str
    family: str
    dtype: str | None
    layers: tuple[Layer, ...]
    vocabulary: int
    hidden: int
    heads: int
    key_heads: int
    dim: int
    mlp_width: int
    experts: Experts
    biased: frozenset[str]
    """Those of the products qkv, output, gate_up and down that have a bias."""
    norms_heads: bool
    is_tied: bool
    eps: float
    rotary: Rotary
    trained_length: int
    """0 if it is not given."""
    unknown_keys: tuple[str, ...]


def read_model(config: Config) -> Model:
    keys = read_keys(config)
    family = _family(keys)
    hidden, heads = keys.whole("hidden_size", _WIDEST), keys.whole("num_attention_heads", MOST_HEADS)
    count, experts = keys.whole("num_hidden_layers", _MOST_LAYERS), _experts(keys, family)
    layers = tuple(map(Layer, _windows(keys, family, count), _expert_layers(keys, experts, count)))
    dim, trained_length = _head_dim(keys, family, hidden, heads), keys.whole("max_position_embeddings", 1 << 40, 0)
    return Model(
        source=keys.source,
        family=family,
        dtype=_dtype(keys),
        layers=layers,
        vocabulary=keys.whole("vocab_size", _LARGEST_VOCABULARY),
        hidden=hidden,
        heads=heads,
        key_heads=_key_heads(keys, family, heads),
        dim=dim,
        mlp_width=0 if all(layer.has_experts for layer in layers) else keys.whole("intermediate_size", _WIDEST),
        experts=experts,
        biased=_biased(keys, family),
        norms_heads=family.startswith("qwen3"),
        is_tied=keys.flag("tie_word_embeddings"),
        eps=keys.positive("rms_norm_eps", 1e-5 if family == "mixtral" else 1e-6),
        rotary=read_rotary(keys, dim, 1e6 if family == "mixtral" else 1e4, trained_length),
        trained_length=trained_length,
        unknown_keys=tuple(key for key in keys.unasked() if keys.values[key] and not _NO_BEARING.fullmatch(key)),
    )


def _family(keys: Keys) -> str:
    """The model's family. A known family is refused too if it has a feature that is not modelled."""
    if (family := keys.get("model_type")) not in _FAMILIES:
        raise keys.wrong("model_type", f"the architectures that are modelled are {', '.join(_FAMILIES)}")
    expected = f"{family.replace('_', '')}forcausallm"
    if any(name.lower() != expected for name in keys.items("architectures", str)):
        raise keys.wrong("architectures", f"only the plain causal language model of {family} is modelled")
    for key, cause in _NOT_MODELLED.items():
        if keys.get(key, None):
            raise keys.refusal(f"it has {key}: {cause}")
    if keys.get("hidden_act", "silu") not in ("silu", "swish"):
        raise keys.wrong("hidden_act", "only silu is modelled")
    if not keys.flag("is_causal", True):
        raise keys.wrong("is_causal", "attention to later tokens is not modelled")
    return family


def _dtype(keys: Keys) -> str | None:
    key = keys.spelling("dtype", "torch_dtype")
    name = str(keys.get(key, "auto")).removeprefix("torch.")
    if name not in (*FLOATS, "auto"):
        raise keys.wrong(key, f"it must be one of {', '.join(FLOATS)}")
    return None if name == "auto" else name


def _key_heads(keys: Keys, family: str, heads: int) -> int:
    key = "num_key_value_heads"
    # The first Llamas had no such key. For the other families, `transformers` would guess one model's count.
    count = keys.whole(key, MOST_HEADS, heads) if family == "llama" or key in keys.values else keys.get(key)
    if heads % count:
        raise keys.wrong(key, f"it must divide num_attention_heads, which is {heads}")
    return count


def _head_dim(keys: Keys, family: str, hidden: int, heads: int) -> int:
    dim = keys.whole("head_dim", _WIDEST_HEAD, 128 if family == "qwen3" and "head_dim" not in keys.values else 0)
    if not dim and hidden % heads:
        raise keys.wrong("hidden_size", f"with no head_dim, it must be a multiple of num_attention_heads ({heads})")
    dim = dim or hidden // heads
    if dim % 2:
        raise keys.refusal(f"head_dim comes to {dim}, but rotary embedding needs it to be even")
    return dim


def _biased(keys: Keys, family: str) -> frozenset[str]:
    names = []
    if family == "qwen2" or (family == "qwen2_moe" and keys.flag("qkv_bias", True)):
        names += ["qkv"]
    if family in ("llama", "qwen3", "qwen3_moe") and keys.flag("attention_bias"):
        names += ["qkv", "output"]
    if family == "llama" and keys.flag("mlp_bias"):
        names += ["gate_up", "down"]
    return frozenset(names)


def _experts(keys: Keys, family: str) -> Experts:
    is_mixtral = family == "mixtral"
    key = keys.spelling(*(reversed(_EXPERT_COUNTS) if is_mixtral else _EXPERT_COUNTS))
    if not (is_mixtral or family.endswith("_moe")):
        if keys.get(key, 0):
            raise keys.wrong(key, f"a model_type of {family} has no experts")
        return Experts()
    count = keys.whole(key, _MOST_EXPERTS)
    return Experts(
        count,
        keys.whole("num_experts_per_tok", count),
        keys.whole("intermediate_size" if is_mixtral else "moe_intermediate_size", _WIDEST),
        is_mixtral or keys.flag("norm_topk_prob"),
        keys.whole("shared_expert_intermediate_size", _WIDEST, least=0) if family == "qwen2_moe" else 0,
    )


def _expert_layers(keys: Keys, experts: Experts, count: int) -> list[bool]:
    dense, step = keys.items("mlp_only_layers", int), keys.whole("decoder_sparse_step", _MOST_LAYERS, 1)
    return [experts.total > 0 and index not in dense and (index + 1) % step == 0 for index in range(count)]


def _windows(keys: Keys, family: str, count: int) -> list[int]:
    is_on = keys.flag("use_sliding_window") if family.startswith("qwen") else family != "llama"
    default = 0 if family == "mixtral" or "sliding_window" in keys.values else _DEFAULT_WINDOW
    window = keys.whole("sliding_window", 1 << 40, default, least=0) if is_on else 0
    if kinds := keys.items("layer_types", str):
        if len(kinds) != count or not set(kinds) <= {"full_attention", "sliding_attention"}:
            raise keys.wrong("layer_types", f"each of the {count} layers needs full_attention or sliding_attention")
        if "sliding_attention" in kinds and not window:
            raise keys.refusal("layer_types has sliding_attention, but no sliding_window is in use")
        return [window * (kind == "sliding_attention") for kind in kinds]
    if not window or family not in ("qwen2", "qwen3", "qwen2_moe"):
        return [window] * count
    edge = keys.whole("max_window_layers", 1 << 40, 28, least=0)
    if family == "qwen2_moe":
        return [window * (index < edge and index % 2 == 0) for index in range(count)]
    return [window * (index >= edge) for index in range(count)]
