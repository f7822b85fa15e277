"""The least time that a card's peak rates allow for its share of a model, whatever the kernels."""

from typing import NamedTuple

from xpusim.device_api.dtypes import storage_type
from xpusim.device_api.xdnn.experts import experts_reached
from xpusim.frontends.decoder.shard import Load, Shard
from xpusim.schema.profile import Profile
from xpusim.timing.cost import peak_macs_per_us


class Bound(NamedTuple):
    time_ms: float
    cause: str
    """`matrix` or `memory`."""


def first_token_bound(shard: Shard, load: Load, profile: Profile) -> Bound:
    """Each weight is read once, and each key and value that is kept is written once."""
    layers = shard.model.layers
    seen = sum(_keys_seen(load.prompt, load.slots(layer)) for layer in layers)
    kept = sum(min(load.prompt, load.slots(layer)) for layer in layers)
    return _bound(shard, profile, load.batch, load.prompt, seen, kept)


def token_bound(shard: Shard, load: Load, profile: Profile) -> Bound:
    """For the mean step, which reads each weight that it uses and each key and value that it sees."""
    steps = max(load.generate - 1, 1)
    slots = [load.slots(layer) for layer in shard.model.layers]
    seen = sum(_keys_seen(load.prompt + steps, each) - _keys_seen(load.prompt, each) for each in slots) / steps
    return _bound(shard, profile, load.batch, 1, seen, seen)


def _keys_seen(positions: int, window: int) -> int:
    """How many keys all the queries of a sequence of that length see between them."""
    growing = min(positions, window)
    return growing * (growing + 1) // 2 + (positions - growing) * window


def _bound(shard: Shard, profile: Profile, batch: int, positions: int, keys_seen: float, keys_moved: float) -> Bound:
    """The counts of keys are for one sequence, over all layers."""
    macs = batch * keys_seen * 2 * shard.heads * shard.model.dim
    moved = batch * keys_moved * 2 * shard.key_width * storage_type(shard.dtype).itemsize
    for name, linear in shard.linears.items():
        rows = batch if name == "head" else batch * positions
        chosen = shard.model.experts.chosen if linear.experts > 1 else 1
        macs += rows * chosen * linear.n * linear.k
        share = experts_reached(rows, chosen, linear.experts) / linear.experts
        moved += share * sum(spec.nbytes for spec in linear.specs(name).values())
    # A profile whose fitted rate exceeds its datasheet's has that as its peak.
    macs_per_us = peak_macs_per_us(profile, shard.dtype) * max(profile.matrix.efficiency, 1)
    bytes_per_us = profile.memory.bandwidth_gbs * max(profile.memory.efficiency, 1) * 1e3
    return max(Bound(macs / macs_per_us / 1e3, "matrix"), Bound(moved / bytes_per_us / 1e3, "memory"))
