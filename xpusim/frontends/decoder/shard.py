"""One card's share of a model under tensor parallelism: its sizes, and every tensor that it holds."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

from xpusim.device_api.dtypes import FLOATS, storage_type
from xpusim.frontends.decoder.model import Layer, Model
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.text import printable

WEIGHT_TYPES = (*FLOATS, "int8", "int4")
INT4_BLOCK = 128
"""How many 4-bit weights share a scale."""


class TensorSpec(NamedTuple):
    """A tensor that is yet to be allocated."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * storage_type(self.dtype).itemsize


class Linear(NamedTuple):
    """Weights of [experts, n, k]."""

    n: int
    k: int
    weight_type: str
    has_bias: bool = False
    experts: int = 1

    @property
    def stored_type(self) -> str:
        return "uint8" if self.weight_type == "int4" else self.weight_type

    @property
    def block(self) -> int:
        """The weights of a row that share a scale."""
        return INT4_BLOCK if self.weight_type == "int4" else self.k

    def specs(self, name: str) -> dict[str, TensorSpec]:
        width = -(-self.k // 2) if self.weight_type == "int4" else self.k
        specs = {name: TensorSpec((self.experts, self.n, width), self.stored_type)}
        if self.weight_type not in FLOATS:
            specs[f"{name}.scales"] = TensorSpec((self.experts, self.n, -(-self.k // self.block)), "float32")
        if self.has_bias:
            specs[f"{name}.bias"] = TensorSpec((self.n,), "float32")
        return specs


class Load(NamedTuple):
    """What a run needs room for."""

    batch: int
    prompt: int
    generate: int
    pass_tokens: int
    """The most tokens of the prompts that go through the model at once."""

    @property
    def context(self) -> int:
        return self.prompt + self.generate

    @property
    def pass_sequences(self) -> int:
        return min(self.batch, max(self.pass_tokens // self.prompt, 1))

    @property
    def pass_positions(self) -> int:
        return min(self.prompt, self.pass_tokens)

    def slots(self, layer: Layer) -> int:
        """The keys that its cache holds for each sequence."""
        return min(layer.window or self.context, self.context)


@dataclass(frozen=True)
class Shard:
    """All cards' shares have the same sizes. A width that the cards do not divide is padded with zeros."""

    model: Model
    cards: int
    weight_type: str
    dtype: str
    """Of the activations, the KV cache, the embeddings, the routers and the norms."""

    def part(self, size: int) -> int:
        return -(-size // self.cards)

    @cached_property
    def heads(self) -> int:
        return self.part(self.model.heads)

    @cached_property
    def key_heads(self) -> int:
        """The KV heads on each card. If there are fewer than cards, several cards hold the same one."""
        return self.part(self.model.key_heads)

    @cached_property
    def key_width(self) -> int:
        return self.key_heads * self.model.dim

    @cached_property
    def qkv_width(self) -> int:
        return self.heads * self.model.dim + 2 * self.key_width

    @cached_property
    def vocabulary(self) -> int:
        return self.part(self.model.vocabulary)

    @cached_property
    def linears(self) -> dict[str, Linear]:
        """Every product's weights, by name. A layer's names start with its number, as in `3.qkv`."""
        model = self.model
        linears = {
            f"{index}.{name}": linear
            for index, layer in enumerate(model.layers)
            for name, linear in self._layer_linears(layer).items()
        }
        is_padded = model.vocabulary % self.cards > 0  # A bias then keeps the padding from being chosen.
        return linears | {"head": Linear(self.vocabulary, model.hidden, self.dtype, has_bias=is_padded)}

    def _layer_linears(self, layer: Layer) -> dict[str, Linear]:
        model, experts, hidden = self.model, self.model.experts, self.model.hidden
        sizes = {"qkv": (self.qkv_width, hidden), "output": (hidden, self.heads * model.dim)}
        if width := self.part(experts.shared_width if layer.has_experts else model.mlp_width):
            sizes |= {"gate_up": (2 * width, hidden), "down": (hidden, width)}
        linears = {name: Linear(n, k, self.weight_type, name in model.biased) for name, (n, k) in sizes.items()}
        if layer.has_experts:
            width = self.part(experts.width)
            linears["router"] = Linear(experts.total, hidden, self.dtype)
            linears["experts_gate_up"] = Linear(2 * width, hidden, self.weight_type, experts=experts.total)
            linears["experts_down"] = Linear(hidden, width, self.weight_type, experts=experts.total)
            if experts.shared_width:
                linears["shared_gate"] = Linear(1, hidden, self.dtype)
        return linears

    def weights(self) -> dict[str, TensorSpec]:
        model = self.model
        specs = {key: spec for name, linear in self.linears.items() for key, spec in linear.specs(name).items()}
        if not model.is_tied:
            specs["embedding"] = specs["head"]
        norms = dict.fromkeys(("attention_norm", "mlp_norm"), model.hidden)
        if model.norms_heads:
            norms |= dict.fromkeys(("q_norm", "k_norm"), model.dim)
        for index in range(len(model.layers)):
            specs |= {f"{index}.{name}": TensorSpec((size,), self.dtype) for name, size in norms.items()}
        return specs | {"norm": TensorSpec((model.hidden,), self.dtype)}

    def caches(self, load: Load) -> dict[str, TensorSpec]:
        return {
            f"{index}.{name}": TensorSpec((load.batch, load.slots(layer), self.key_width), self.dtype)
            for index, layer in enumerate(self.model.layers)
            for name in ("keys", "values")
        }

    def activations(self, load: Load, profile: Profile) -> dict[str, TensorSpec]:
        """The working tensors, which all the layers share."""
        model, experts = self.model, self.model.experts
        rows = max(load.batch, load.pass_sequences * load.pass_positions)
        widest = max(self.part(max(model.mlp_width, experts.shared_width)), experts.chosen * self.part(experts.width))
        widths = {
            **dict.fromkeys(("hidden", "residual"), model.hidden),
            "projected": max(self.qkv_width, 2 * widest),
            "mixed": max(self.heads * model.dim, widest),
            "routes": experts.total,
            "expert_results": experts.chosen * model.hidden,
            "shared_gates": int(experts.shared_width > 0),
        }
        shapes: dict[str, tuple[int, ...]] = {name: (rows, width) for name, width in widths.items()}
        shapes["logits"] = (load.batch, self.cards * self.vocabulary)
        if self.cards > 1:
            shapes["gathered_logits"] = shapes["logits"]
        if window := max((layer.window for layer in model.layers if layer.window < load.prompt), default=0):
            shape = (load.pass_sequences, window + load.pass_positions, self.key_width)
            shapes |= dict.fromkeys(("window.keys", "window.values"), shape)
        specs = {name: TensorSpec(shape, self.dtype) for name, shape in shapes.items()} | {
            "ids": TensorSpec((rows,), "int32"),
            "tokens": TensorSpec((load.batch,), "int32"),
            "expert_ids": TensorSpec((rows, experts.chosen), "int32"),
            "expert_shares": TensorSpec((rows, experts.chosen), "float32"),
            "int8_max": TensorSpec((profile.api.max_ptr_size * (self.weight_type == "int8"),), "float32"),
            **dict.fromkeys(("cos", "sin"), TensorSpec((load.context, model.dim), "float32")),
        }
        return {name: spec for name, spec in specs.items() if spec.nbytes}


def card_counts(model: Model) -> list[int]:
    """The numbers of cards among which the model's heads can be shared out."""
    counts = (count for count in range(1, model.heads + 1) if model.heads % count == 0)
    return [count for count in counts if model.key_heads % count == 0 or count % model.key_heads == 0]


def shard_of(model: Model, profile: Profile, cards: int, weight_type: str | None) -> Shard:
    if isinstance(cards, bool) or not isinstance(cards, Integral):
        raise InvalidArgument(f"cards is {cards!r}; it must be a whole number")
    if cards not in (counts := card_counts(model)):
        raise InvalidArgument(
            printable(
                f"{model.source}: its {model.heads} heads (num_attention_heads) and {model.key_heads} KV heads "
                f"(num_key_value_heads) cannot be split over {cards} cards; they can over {', '.join(map(str, counts))}"
            )
        )
    if weight_type not in (None, *WEIGHT_TYPES):
        raise InvalidArgument(f"the weight type is {weight_type!r}; it must be one of {', '.join(WEIGHT_TYPES)}")
    own = [model.dtype] if model.dtype and not (weight_type and model.dtype == "float32") else []
    wanted = [weight_type] if weight_type in FLOATS else [*own, "float16", "bfloat16", "float32"]
    dtype = next((name for name in wanted if name in profile.matrix.rates), None)
    if dtype is None:
        lacked, rates = " or ".join(dict.fromkeys(wanted)), ", ".join(profile.matrix.rates)
        raise InvalidArgument(f"{profile.name} cannot multiply in {lacked}, as the decoder would; it has {rates}")
    return Shard(model, int(cards), weight_type or dtype, dtype)
