"""The time of a cluster kernel's cores. docs/cost-model.md gives the formulas."""

from xpusim.schema.profile import Profile

LANES = 16


def cycle_weights(profile: Profile) -> tuple[float, ...]:
    """The cycles that one unit of each `CoreWork` field adds, in field order."""
    clusters = profile.clusters
    return (
        1 / clusters.scalar_ops_per_cycle,
        LANES / clusters.ops_per_cycle,
        clusters.dma_issue_cycles,
        1 / clusters.dma_bytes_per_cycle,
        clusters.dma_latency_cycles,
        0.0,
        0.0,
        clusters.barrier_cycles,
    )
