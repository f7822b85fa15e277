"""On ROUND a node has 4 cards. Set-up takes 3 us, a hop 1 us or 10 between nodes, and 4,000 or 2,000 bytes 1 us."""

import random
import tracemalloc

import pytest
from msgspec.structs import replace

from tests.timing.programs import by, communicating_program, random_profile
from tests.timing.samples import ROUND, SITE, copy, launch, part
from tests.timing.test_timeline import in_program_order
from xpusim.analysis.timed_run import elapsed_us
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Access, EventRecord, EventWait, Wait
from xpusim.timing.collectives import estimate_collective
from xpusim.timing.timeline import finish_us, replay

INSTANT = replace(ROUND, host=replace(ROUND.host, dispatch_us=0.0))


def times(*records, on=INSTANT):
    return [pytest.approx((each.start_us, each.end_us)) for each in in_program_order(records, on)]


@pytest.mark.parametrize(
    ("record", "algorithm", "time_us"),
    [
        (part(0, 2, 40_000), "ring", 3 + 2 * 1 + 40_000 / 4000),
        (part(0, 4, 40_000), "ring", 3 + 6 * 1 + 60_000 / 4000),
        (part(0, 4, 4000), "tree", 3 + 2 * 2 + 8000 / 4000),
        (part(0, 8, 800_000), "ring", 3 + 2 * (6 * 1 + 10) + 1_400_000 / 2000),
        (part(0, 1024, 8000), "tree", 3 + 2 * (2 * 1 + 8 * 10) + 16_000 / 2000),
        (part(0, 2, 40_000, stride=4), "ring", 3 + 2 * 10 + 40_000 / (2000 / 4)),
        (part(0, 4, 400_000, stride=2), "ring", 3 + 2 * (2 * 1 + 10) + 600_000 / (2000 / 2)),
        (part(0, 4, 40_000, "all_gather"), "ring", 3 + 3 + 30_000 / 4000),
        (part(0, 4, 40_000, "reduce_scatter"), "ring", 3 + 3 + 30_000 / 4000),
        (part(0, 3, 40_000, "broadcast", peer=0), "tree", 3 + 2 + 10),
        (part(0, 8, 40_000, "reduce", peer=0), "tree", 3 + 2 + 10 + 20),
        (part(0, 4, 40_000, "all_to_all"), "direct", 3 + 1 + 30_000 / 4000),
        (part(0, 8, 40_000, "all_to_all"), "direct", 3 + 10 + 4 * 20_000 / 2000),
        (part(0, 8, 40_000, "send", peer=3), "direct", 3 + 1 + 10),
        (part(3, 8, 40_000, "recv", peer=4), "direct", 3 + 10 + 20),
        (part(0, 8, 0, "barrier"), "tree", 3 + 2 * (2 + 10)),
        (part(1, 8, 40_000, "send", peer=1), "local", 3 + 40_000 / 10_000),
        (part(0, 1, 40_000), "local", 3 + 40_000 / 10_000),
    ],
)
def test_a_collective_alone(record, algorithm, time_us):
    estimate = estimate_collective(ROUND, record)
    assert (estimate.algorithm, estimate.time_us) == (algorithm, pytest.approx(time_us))
    assert elapsed_us([replace(record, parts_here=1)], ROUND) == pytest.approx(1 + time_us)


def test_links_that_outrun_the_memory_are_held_to_it():
    fast = replace(ROUND, links=replace(ROUND.links, bandwidth_gbs=1000.0))
    in_main = estimate_collective(fast, part(0, 2, 1_000_000))
    assert (in_main.bound, in_main.time_us, in_main.main_traffic) == ("memory", 3 + 2 + 20, 2_000_000)
    in_l3 = estimate_collective(fast, part(0, 2, 1_000_000, operands=(Access("x", 1, 8, "update", memory="l3"),)))
    assert (in_l3.time_us, in_l3.main_traffic, in_l3.l3_traffic) == (3 + 2 + 5, 0, 2_000_000)


def test_the_p800_gives_the_figures_that_its_links_were_set_from():
    p800 = load_profile("p800")
    assert estimate_collective(p800, part(0, 8, 2_600_000)).time_us == pytest.approx(130, abs=1)
    assert estimate_collective(p800, part(0, 4, 1024)).time_us == pytest.approx(13, abs=0.1)


def test_it_starts_when_the_last_stream_reaches_it_and_never_blocks_the_host():
    records = [launch(50, 1, 1), part(0), part(1), launch(5)]
    assert times(*records, on=ROUND) == [(1, 51), (51, 66), (51, 66), (66, 71)]
    assert [each.returned_us for each in in_program_order(records, ROUND)] == [1, 2, 3, 4]


def test_an_event_may_follow_a_part_before_its_partner_comes():
    early = [part(0), EventRecord(1, 0, SITE), EventWait(1, 2, SITE)]
    assert times(*early, launch(20, 1, 1), part(1), launch(5, 2))[-1] == (35, 40)


def test_it_overlaps_a_kernel_and_takes_its_share_of_the_memory():
    # For 10 us the collective moves 8% of the memory's rate, so a kernel that asks for 97% gets 92%.
    kernel_end = 100 + 10 * (1 - 92 / 97)
    assert times(launch(100, 2), part(0), part(1)) == [(0, kernel_end), (0, 15), (0, 15)]


def test_two_that_share_one_ranks_link_both_slow_down_on_every_rank():
    other = [part(rank, communicator="other", device=2 * rank, stream=3 + rank) for rank in (0, 1)]
    assert times(part(0), part(1), *other) == [(0, 5 + 20)] * 4


def ring(ranks, kinds=("send", "recv")):
    peers = {"send": 1, "recv": -1}
    return [
        part(rank, ranks, kind=kind, peer=(rank + peers[kind]) % ranks, group=7)
        for rank in range(ranks)
        for kind in kinds
    ]


@pytest.mark.parametrize("kinds", [("send", "recv"), ("recv", "send")])
def test_a_grouped_ring_takes_the_time_of_one_send(kinds):
    assert times(*ring(3, kinds), launch(5)) == [(0, 14)] * 6 + [(14, 19)]
    assert times(*ring(1, kinds)) == [(0, 3 + 4)] * 2


def test_a_groups_sends_pay_their_latency_together_and_take_turns_on_the_link():
    sends = [part(0, 3, kind="send", peer=peer, group=1) for peer in (1, 2)]
    receives = [part(rank, 3, kind="recv", peer=0) for rank in (1, 2)]
    assert times(*sends, *receives) == [(0, 14), (0, 24), (0, 14), (0, 24)]


def test_what_follows_a_group_waits_for_its_slowest_part_wherever_that_is():
    sends = [part(0, 3, kind="send", peer=peer, group=1) for peer in (1, 2)]
    receives = [part(rank, 3, kind="recv", peer=0) for rank in (1, 2)]
    found = times(launch(50, 1, 1), *sends, *receives, launch(5))
    assert (found[1], found[2], found[-1]) == ((50, 64), (0, 14), (64, 69))


def test_peer_copies_share_the_link_and_the_memory_of_the_device_that_they_read():
    sides = (Access("dst", 1, 36_000, "write"), Access("src", 2, 36_000, "read"))
    first, second = (replace(copy(36_000, "peer", to), device=to, source_device=0, operands=sides) for to in (1, 2))
    # Each fills the link for 9 of its 10 us, and uses 3.6% of the memory's rate.
    assert times(first) == [(0, 10)]
    assert times(first, second) == [(0, 18), (0, 18)]
    assert times(launch(100), first) == [(0, 100 + 10 * (1 - 96.4 / 97)), (0, 10)]


def test_a_part_whose_partner_never_comes_starts_when_all_else_has_stopped():
    assert times(part(0), launch(40, 1, 1), Wait("xpu_wait", 0, SITE)) == [(40, 55), (0, 40), (0, 60)]


def test_ranks_that_disagree_end_with_the_slower():
    assert times(part(0), part(1, size=80_000, kind="all_gather")) == [(0, 15), (0, 15)]


def test_collectives_in_opposite_orders_end():
    first, second = ([part(rank, communicator=name) for rank in (0, 1)] for name in "ab")
    assert finish_us(replay([*by(1, first[0], second[0]), *by(2, second[1], first[1])], INSTANT)) == 45


@pytest.mark.parametrize("seed", range(12))
def test_every_record_is_timed_and_no_collective_beats_its_estimate(seed):
    rng = random.Random(seed)
    records = list(communicating_program(rng, 300, 1 + seed % 3, 3))
    activities = in_program_order(records, random_profile(rng))
    assert [each.record for each in activities] == records
    for each in activities:
        if each.last_part is not None:
            assert each.issued_us <= each.ready_us <= activities[each.last_part].ready_us <= each.start_us
            assert each.end_us - each.start_us >= each.estimate.time_us - 1e-6


def test_one_hosts_collectives_take_flat_memory():
    def peak(steps):
        tracemalloc.start()
        elapsed_us((replace(each, sequence=step) for step in range(steps) for each in ring(2)), ROUND)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(1600) < 1.5 * peak(400)
