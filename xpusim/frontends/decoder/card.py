"""The calls that one card makes for each part of the model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpusim import runtime, xdnn
from xpusim.device.calls import check
from xpusim.device.tensor import Tensor, empty
from xpusim.device_api.context import default_context
from xpusim.device_api.dtypes import QUANTISED_LIMITS, storage_type
from xpusim.frontends.decoder.shard import Load, Shard
from xpusim.schema.profile import Profile

plugin = xdnn.plugin
_NO_PADDING = -1

# fmt: off


class Pass(NamedTuple):
    """The tokens that go through the model together: the same positions of some neighbouring sequences."""

    first_sequence: int
    sequences: int
    start: int
    positions: int

    @property
    def rows(self) -> int:
        return self.sequences * self.positions

    @property
    def stop(self) -> int:
        return self.start + self.positions


class _Rows(NamedTuple):
    """Where the keys and values of a pass's sequences start, and their pitches in elements."""

    keys: int
    values: int
    row_pitch: int
    sequence_pitch: int


class Card:
    """It takes all of its memory at the start, on the current device. Each part leaves its result in `hidden`."""

    def __init__(self, shard: Shard, load: Load, profile: Profile, rank: int) -> None:
        self.shard, self.model, self.load, self.rank = shard, shard.model, load, rank
        self.ctx = default_context()
        self.dtype = storage_type(shard.dtype)
        specs = shard.weights() | shard.caches(load) | shard.activations(load, profile)
        # With the largest first, the small ones fill the ends of the regions.
        in_order = sorted(specs.items(), key=lambda item: -item[1].nbytes)
        self.tensors = {name: empty(spec.shape, storage_type(spec.dtype)) for name, spec in in_order}
        self.hidden = self.tensors["hidden"]

    def upload(self, name: str, values: np.ndarray) -> None:
        tensor = self.tensors[name]
        data = np.ascontiguousarray(values, tensor.dtype).reshape(-1).view(np.uint8)
        check(runtime.xpu_memcpy(tensor, data, data.size, runtime.XPU_HOST_TO_DEVICE))

    def upload_constants(self) -> None:
        for name, table in zip(("cos", "sin"), self.model.rotary.tables(self.load.context)):
            self.upload(name, table)
        if maximum := self.tensors.get("int8_max"):  # With this max, an integer stands for itself.
            self.upload("int8_max", np.full(maximum.shape, QUANTISED_LIMITS["int8"]))

    def embed(self, ids: np.ndarray) -> None:
        """Put the tokens' embeddings in `residual`, with zeros for the tokens that other cards hold."""
        tensors, count = self.tensors, self.shard.vocabulary
        self.upload("ids", ids)
        table = tensors["head" if self.model.is_tied else "embedding"]
        sizes = count, self.model.hidden, ids.size
        self._call(xdnn.embedding, table, tensors["ids"], tensors["residual"], *sizes, _NO_PADDING, self.rank * count)

    def attend(self, index: int, tokens: Pass) -> None:
        model, shard, tensors, qkv = self.model, self.shard, self.tensors, self.tensors["projected"]
        heads, dim, pitch, rows = shard.heads, model.dim, shard.qkv_width, tokens.rows
        self._norm(f"{index}.attention_norm", rows, adds=index > 0)
        self._multiply(f"{index}.qkv", self.hidden, qkv, rows)
        if model.norms_heads:
            scales = tensors[f"{index}.q_norm"], tensors[f"{index}.k_norm"]
            self._call(plugin.qk_rms_norm, qkv, rows, heads, shard.key_heads, dim, pitch, model.eps, *scales)
        angles = (_at(tensors[name], tokens.start * dim) for name in ("cos", "sin"))
        lod = list(range(0, rows + 1, tokens.positions))
        self._call(
            xdnn.rope, qkv, qkv, *angles, tokens.sequences, heads + shard.key_heads, dim, pitch, lod, tokens.positions,
            False, False,
        )
        seen, keys, window = self._cache(index, tokens)
        strides = [seen.sequence_pitch, dim, seen.row_pitch, 1]
        self._call(
            plugin.attention[self.dtype, self.dtype], qkv, seen.keys, seen.values, tensors["mixed"], None,
            tokens.sequences, heads, shard.key_heads, tokens.positions, keys, dim, dim, dim**-0.5, True, None, [],
            False, [tokens.positions * pitch, dim, pitch, 1], strides, strides, True, window,
        )
        self._multiply(f"{index}.output", tensors["mixed"], self.hidden, rows)

    def feed_forward(self, index: int, rows: int) -> None:
        self._norm(f"{index}.mlp_norm", rows)
        if self.model.layers[index].has_experts:
            self._mix_experts(index, rows)
        else:
            self._mlp(index, rows)

    def score(self, tokens: Pass) -> None:
        """This card's part of the logits, for the last position alone."""
        width = self.model.hidden
        self._norm("norm", tokens.rows)
        last = _at(self.hidden, (tokens.positions - 1) * width)
        self._multiply("head", last, self.tensors["logits"], tokens.sequences, tokens.positions * width)

    def choose(self, sequences: int) -> None:
        """The likeliest token of each sequence, into `tokens`."""
        shard, logits = self.shard, self.tensors["logits"]
        if shard.cards > 1:
            shape = [shard.cards, sequences, shard.vocabulary]
            self._call(xdnn.transpose, self.tensors["gathered_logits"], logits, shape, [1, 0, 2])
        self._call(xdnn.argmax, logits, self.tensors["tokens"], [sequences, logits.shape[1]], 1)

    def _norm(self, name: str, rows: int, adds: bool = True) -> None:
        residual, arguments = self.tensors["residual"], (rows, self.model.hidden, self.model.eps, self.tensors[name])
        if adds:
            self._call(plugin.add_rms_norm, self.hidden, residual, self.hidden, *arguments)
        else:
            self._call(xdnn.rms_layer_norm, residual, self.hidden, *arguments, None, None)

    def _cache(self, index: int, tokens: Pass) -> tuple[_Rows, int, int]:
        """Store the new keys and values. Returns those to attend to, their count, and the window to apply to them.

        A layer with a window has a ring of that many slots. One query sees them all, so their order does not matter.
        """
        shard, qkv, slots = self.shard, self.tensors["projected"], self.load.slots(self.model.layers[index])
        keys_at = shard.heads * self.model.dim
        pitches = shard.qkv_width, tokens.positions * shard.qkv_width
        new = _Rows(_at(qkv, keys_at), _at(qkv, keys_at + shard.key_width), *pitches)
        ring = self._stored(str(index), tokens.first_sequence)
        seen = ring, min(tokens.stop, slots), 0
        if tokens.stop > slots and tokens.positions > 1:
            in_order, past = self._stored("window", 0), min(tokens.start, slots - 1)
            for done, slot, count in _ring_pieces(tokens.start - past, past, slots):
                self._copy(ring, slot, in_order, done, tokens.sequences, count)
            self._copy(new, 0, in_order, past, tokens.sequences, tokens.positions)
            seen = in_order, past + tokens.positions, slots
        kept = min(tokens.positions, slots)
        for done, slot, count in _ring_pieces(tokens.stop - kept, kept, slots):
            self._copy(new, tokens.positions - kept + done, ring, slot, tokens.sequences, count)
        return seen

    def _stored(self, name: str, sequence: int) -> _Rows:
        keys, values = self.tensors[f"{name}.keys"], self.tensors[f"{name}.values"]
        _, slots, width = keys.shape
        return _Rows(_at(keys, sequence * slots * width), _at(values, sequence * slots * width), width, slots * width)

    def _copy(self, source: _Rows, from_row: int, target: _Rows, to_row: int, sequences: int, rows: int) -> None:
        pointers = (
            start + row * side.row_pitch * self.dtype.itemsize
            for side, row in ((source, from_row), (target, to_row))
            for start in (side.keys, side.values)
        )
        pitches = source.row_pitch, source.sequence_pitch, target.sequence_pitch
        self._call(plugin.store_kv[self.dtype], *pointers, sequences, rows, self.shard.key_width, *pitches)

    def _mlp(self, index: int, rows: int) -> None:
        projected, mixed = self.tensors["projected"], self.tensors["mixed"]
        self._multiply(f"{index}.gate_up", self.hidden, projected, rows)
        self._call(plugin.swiglu, projected, mixed, rows, self.shard.linears[f"{index}.down"].k)
        self._multiply(f"{index}.down", mixed, self.hidden, rows)

    def _mix_experts(self, index: int, rows: int) -> None:
        experts, chosen = self.model.experts, self.model.experts.chosen
        names = "routes", "expert_shares", "expert_ids", "projected", "mixed", "expert_results"
        routes, shares, ids, projected, mixed, results = (self.tensors[name] for name in names)
        self._multiply(f"{index}.router", self.hidden, routes, rows)
        self._call(plugin.route_experts, routes, shares, ids, rows, experts.total, chosen, experts.normalise)
        self._multiply_grouped(f"{index}.experts_gate_up", self.hidden, projected, ids, rows, chosen)
        self._call(plugin.swiglu, projected, mixed, rows * chosen, self.shard.part(experts.width))
        self._multiply_grouped(f"{index}.experts_down", mixed, results, ids, rows, chosen, per_choice=True)
        shared: tuple[Tensor, ...] = ()
        if experts.shared_width:
            shared = self.hidden, self.tensors["shared_gates"]
            self._multiply(f"{index}.shared_gate", *shared, rows)
            self._mlp(index, rows)
        self._call(plugin.sum_experts, results, shares, self.hidden, rows, chosen, self.model.hidden, *shared)

    def _multiply(self, name: str, x: Tensor | int, y: Tensor, rows: int, x_pitch: int = 0) -> None:
        linear, tensors, dtype = self.shard.linears[name], self.tensors, self.dtype
        if linear.weight_type == "int4":
            return self._multiply_grouped(name, x, y, None, rows, 1)
        w, n, k = tensors[name], linear.n, linear.k
        w_max = tensors["int8_max"] if linear.weight_type == "int8" else None
        self._call(
            xdnn.fc_fusion[dtype, w.dtype, dtype, dtype], x, w, y, rows, n, k, False, True, None, w_max, None,
            x_pitch or k, k, n, 1.0, 0.0, tensors.get(f"{name}.bias"), xdnn.Activation_t.LINEAR,
            tensors.get(f"{name}.scales"),
        )

    def _multiply_grouped(
        self, name: str, x: Tensor | int, y: Tensor, ids: Tensor | None, rows: int, chosen: int,
        per_choice: bool = False,
    ) -> None:
        linear, tensors, w = self.shard.linears[name], self.tensors, self.tensors[name]
        self._call(
            plugin.grouped_fc[self.dtype, w.dtype, self.dtype], x, w, y, ids, rows, linear.n, linear.k, linear.experts,
            chosen, tensors.get(f"{name}.scales"), linear.block, tensors.get(f"{name}.bias"), per_choice,
        )

    def _call(self, function: Any, *arguments: Any) -> None:
        check(function(self.ctx, *arguments))


def _at(tensor: Tensor, element: int) -> int:
    return tensor.ptr + element * tensor.dtype.itemsize


def _ring_pieces(position: int, count: int, slots: int) -> Iterator[tuple[int, int, int]]:
    """The unbroken runs of `count` positions in a ring: how many come before each, its first slot, and its length."""
    before_end = min(count, slots - position % slots)
    if before_end:
        yield 0, position % slots, before_end
    if count > before_end:
        yield before_end, 0, count - before_end
