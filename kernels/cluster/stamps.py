"""A stamp says in one integer who made an access, where and when. From two of them follows whether they are ordered."""

from xpusim.kernels.base.compiler import inline
from xpusim.kernels.cluster.layout import MAX_CLUSTERS, MAX_CORES, MAX_GROUPS, MAX_SITES, Record, Use
from xpusim.kernels.cluster.raw import int64_at

# A stamp's fields, from its low bits up: site, use, three marks, core, cluster and epoch.
_USE_SHIFT = MAX_SITES.bit_length() - 1
GUARDED = 4 << _USE_SHIFT
"""An atomic, or under the cluster's lock."""
CARRIED = 2 * GUARDED
"""A DMA that was still in flight at a barrier."""
COVERED = 2 * CARRIED
"""It came after a write of the bytes that the cell holds now, so another write of those cannot change what it saw."""
_CORE_SHIFT = COVERED.bit_length()
_CLUSTER_SHIFT = _CORE_SHIFT + MAX_CORES.bit_length() - 1
_EPOCH_SHIFT = _CLUSTER_SHIFT + MAX_CLUSTERS.bit_length() - 1
_CORE_BITS, _CLUSTER_BITS = MAX_CORES - 1 << _CORE_SHIFT, MAX_CLUSTERS - 1 << _CLUSTER_SHIFT
_EPOCH_MASK = (1 << 63 - _EPOCH_SHIFT) - 1


def read_stamp(stamp: int) -> tuple[int, Use, int, int]:
    """The site, the use, the core and the cluster."""
    core, cluster = (stamp & _CORE_BITS) >> _CORE_SHIFT, (stamp & _CLUSTER_BITS) >> _CLUSTER_SHIFT
    return stamp % MAX_SITES, Use(stamp >> _USE_SHIFT & 3), core, cluster


@inline
def stamp_for(epoch: int, cluster: int, core: int) -> int:
    return (epoch & _EPOCH_MASK) << _EPOCH_SHIFT | cluster << _CLUSTER_SHIFT | core << _CORE_SHIFT


@inline
def stamp_of(core: Record, use: int, site: int) -> int:
    return core.stamp | use << _USE_SHIFT | site | (GUARDED if use == Use.ATOMIC else 0)


@inline
def use_of(stamp: int) -> int:
    return stamp >> _USE_SHIFT & 3


@inline
def is_own(earlier: int, now: int) -> bool:
    """By this core, since its last barrier."""
    return earlier != 0 and (earlier ^ now) >> _CORE_SHIFT == 0


@inline
def is_same_cluster(earlier: int, now: int) -> bool:
    return (earlier ^ now) & _CLUSTER_BITS == 0


@inline
def _group_of(machine: Record, stamp: int) -> int:
    return ((stamp & _CORE_BITS) >> _CORE_SHIFT) % machine.group_count


@inline
def is_unordered(machine: Record, earlier: int, now: int) -> bool:
    """Two accesses are ordered if they are one core's, or one cluster's with a chain of barriers between."""
    if earlier == 0 or not (earlier ^ now) & (_CLUSTER_BITS | _CORE_BITS):
        return False
    if not is_same_cluster(earlier, now):
        return True
    # A stamp has room only for the low bits of its epoch.
    epoch = machine.epoch - (machine.epoch - (earlier >> _EPOCH_SHIFT) & _EPOCH_MASK)
    if epoch < machine.phase_epoch or machine.epoch == machine.phase_epoch:
        return epoch >= machine.phase_epoch
    return epoch >= int64_at(machine.group_clocks)[_group_of(machine, now) * MAX_GROUPS + _group_of(machine, earlier)]


@inline
def may_overlap(earlier: int, now: int) -> bool:
    """Whether they need no order. A lock guards only against its own cluster."""
    if not earlier & now & GUARDED:
        return False
    return is_same_cluster(earlier, now) or use_of(earlier & now) == Use.ATOMIC
