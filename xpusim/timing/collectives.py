"""Estimates how long a collective takes once every rank is there. docs/cost-model.md gives the formulas."""

import math
from typing import NamedTuple

from xpusim.schema.profile import Links, Profile
from xpusim.schema.records import Collective
from xpusim.schema.work import Bound
from xpusim.timing.cost import Estimate, Terms, bandwidth_gbs
from xpusim.timing.traffic import reading_us


class _Route(NamedTuple):
    """One way to do a collective, as one rank sees it."""

    algorithm: str
    latency_us: float
    sent_bytes: float
    """It receives as many."""
    transfer_us: float


class _Layout:
    """How a communicator's ranks lie in nodes."""

    def __init__(self, links: Links, ranks: int, stride: int) -> None:
        self._links = links
        self._ranks = ranks
        self._stride = stride
        self._in_node = min(ranks, math.ceil(links.cards_per_node / stride))
        self._nodes = math.ceil(ranks / self._in_node)
        self._link_rate = links.bandwidth_gbs * 1e3
        # The cards between its ranks have communicators of their own, which use the network at the same time.
        self._network_rate = links.network_gbs * 1e3 / min(stride, links.cards_per_node)
        rates = [self._link_rate] * (self._in_node > 1) + [self._network_rate] * (self._nodes > 1)
        self._slowest_rate = min(rates, default=self._link_rate)

    def ring(self, size: int, passes: int) -> _Route:
        latency_us = self._latency_us(self._ranks - self._nodes, self._nodes - 1)
        sent = passes * size * (self._ranks - 1) / self._ranks
        return _Route("ring", passes * latency_us, sent, sent / self._slowest_rate)

    def tree(self, size: int, passes: int) -> _Route:
        """Two pipelined binary trees carry half each, and a leaf of one is a branch of the other."""
        latency_us = self._latency_us((self._in_node - 1).bit_length(), (self._nodes - 1).bit_length())
        return _Route("tree", passes * latency_us, passes * size, passes * size / self._slowest_rate)

    def exchange(self, size: int) -> _Route:
        """Each rank sends a share straight to every other."""
        share, near = size / self._ranks, self._in_node
        near_us = share * (near - 1) / self._link_rate
        far_us = near * share * (self._ranks - near) / self._network_rate
        latency_us = max(self._latency_us(near > 1, 0), self._latency_us(0, self._nodes > 1))
        return _Route("direct", latency_us, size - share, max(near_us, far_us))

    def hop(self, size: int, rank: int, peer: int) -> _Route:
        cards = self._links.cards_per_node
        if rank * self._stride // cards == peer * self._stride // cards:
            return _Route("direct", self._latency_us(1, 0), size, size / self._link_rate)
        return _Route("direct", self._latency_us(0, 1), size, size / self._network_rate)

    def _latency_us(self, hops_in_nodes: int, hops_between: int) -> float:
        return hops_in_nodes * self._links.latency_us + hops_between * self._links.network_latency_us


def estimate_collective(profile: Profile, record: Collective) -> Estimate:
    """One rank's part, from the moment that the last rank arrives, with the links and the memory to itself."""
    route = min(_routes(profile, record), key=lambda route: route.latency_us + route.transfer_us)
    sends, receives = record.kind != "recv", record.kind != "send"
    traffic = route.sent_bytes * (sends + receives)
    held = sum(operand.bytes for operand in record.operands)
    in_l3 = traffic * sum(operand.bytes for operand in record.operands if operand.memory == "l3") / (held or 1)
    memory_us, l3_us = reading_us(profile.memory, traffic - in_l3), reading_us(profile.l3, in_l3)
    is_local = route.algorithm == "local"
    overlapping: dict[Bound, float] = {
        "dma" if is_local else "link": route.transfer_us,
        "memory": memory_us,
        "l3": l3_us,
    }
    bound = max(overlapping, key=overlapping.__getitem__)
    setup_us = profile.links.setup_us
    fixed_us = setup_us + route.latency_us
    time_us = fixed_us + overlapping[bound]
    link_us = 0.0 if is_local else route.transfer_us
    return Estimate(
        math.ceil(time_us * profile.clock_mhz),
        time_us,
        record.bytes,
        bandwidth_gbs(record.bytes, time_us),
        "launch" if fixed_us > overlapping[bound] else bound,
        Terms(setup_us, route.latency_us, memory_us=memory_us, l3_us=l3_us, transfer_us=route.transfer_us),
        main_traffic=round(traffic - in_l3),
        l3_traffic=round(in_l3),
        sending_us=link_us * sends,
        receiving_us=link_us * receives,
        algorithm=route.algorithm,
    )


def fixed_and_moving_us(estimate: Estimate) -> tuple[float, float]:
    """A collective's set-up and latency, which nothing slows, and then the time of its bytes."""
    terms = estimate.terms
    return terms.launch_us + terms.floor_us, max(terms.transfer_us, terms.memory_us, terms.l3_us)


def _routes(profile: Profile, record: Collective) -> list[_Route]:
    size, layout = record.bytes, _Layout(profile.links, record.ranks, record.stride)
    is_send = record.kind in ("send", "recv")
    if record.ranks == 1 or (is_send and record.peer == record.rank):
        return [_Route("local", 0.0, size, size / (profile.dma.device_gbs * 1e3))]
    if is_send:
        return [layout.hop(size, record.rank, record.peer or 0)]
    if record.kind in ("all_reduce", "barrier"):
        return [layout.ring(size, passes=2), layout.tree(size, passes=2)]
    if record.kind in ("all_gather", "reduce_scatter"):
        return [layout.ring(size, passes=1)]
    if record.kind in ("broadcast", "reduce"):
        return [layout.tree(size, passes=1)]
    return [layout.exchange(size)]
