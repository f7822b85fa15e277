"""Each collective against NumPy, however its ranks are run."""

import functools
import time

import ml_dtypes
import numpy as np
import pytest

import xpusim
from tests.bkcl import worlds
from tests.bkcl.worlds import in_threads, value
from tests.support import download, kinds, new_stream, ok, order_by_event
from xpusim import bkcl, empty, runtime, to_device, xdnn
from xpusim.bkcl import BKCL_ADD, BKCL_FLOAT, BKCL_INT32, BKCL_INT64

RANKS, COUNT, ROOT = 3, 5, 1
TYPES = {
    BKCL_FLOAT: np.float32,
    bkcl.BKCL_FLOAT16: np.float16,
    bkcl.BKCL_BFLOAT16: ml_dtypes.bfloat16,
    bkcl.BKCL_FLOAT64: np.float64,
    BKCL_INT32: np.int32,
    BKCL_INT64: np.int64,
    bkcl.BKCL_UINT8: np.uint8,
}
OPS = {BKCL_ADD: np.add, bkcl.BKCL_PRODUCT: np.multiply, bkcl.BKCL_MIN: np.minimum, bkcl.BKCL_MAX: np.maximum}


def data(rank, type, blocks=1):
    return np.random.default_rng(rank).uniform(0, 30, blocks * COUNT).astype(TYPES[type])


def reduced(type, op, blocks=1):
    wide = np.float32 if np.dtype(TYPES[type]).itemsize == 2 else TYPES[type]
    return functools.reduce(OPS[op], [data(rank, type, blocks).astype(wide) for rank in range(RANKS)]).astype(
        TYPES[type]
    )


def block(values, index):
    return values[index * COUNT : (index + 1) * COUNT]


def case(type, call, want, sent=1, received=1):
    def program(comm, rank, ranks):
        x, y = to_device(data(rank, type, sent)), to_device(np.zeros(received * COUNT, TYPES[type]))
        yield
        yield ok(call(comm, rank, x, y))
        yield y.numpy().tobytes()

    return program, want


def shift(comm, rank, x, y, type, by):
    ok(bkcl.bkcl_group_start())
    ok(bkcl.bkcl_send(comm, x, COUNT, (rank + by) % RANKS, type, None))
    ok(bkcl.bkcl_recv(comm, y, COUNT, (rank - by) % RANKS, type, None))
    return bkcl.bkcl_group_end()


def reductions(type, op):
    total = reduced(type, op)
    yield case(type, lambda comm, _, x, y: bkcl.bkcl_all_reduce(comm, x, y, COUNT, type, op, None), lambda _: total)
    yield case(
        type,
        lambda comm, rank, x, y: bkcl.bkcl_reduce(comm, x, y if rank else None, COUNT, type, op, ROOT, 0),
        lambda rank: total if rank == ROOT else np.zeros_like(total),
    )
    yield case(
        type,
        lambda comm, _, x, y: bkcl.bkcl_reduce_scatter(comm, x, y, COUNT, type, op, None),
        lambda rank: block(reduced(type, op, RANKS), rank),
        sent=RANKS,
    )


def movements(type):
    yield case(
        type,
        lambda comm, rank, x, y: bkcl.bkcl_broadcast(comm, x if rank else None, y, COUNT, type, ROOT, None),
        lambda _: data(ROOT, type),
    )
    yield case(
        type,
        lambda comm, _, x, y: bkcl.bkcl_all_gather(comm, x, COUNT, y, type, None),
        lambda _: np.concatenate([data(rank, type) for rank in range(RANKS)]),
        received=RANKS,
    )
    yield case(
        type,
        lambda comm, _, x, y: bkcl.bkcl_all_to_all(comm, x, COUNT, y, type, None),
        lambda rank: np.concatenate([block(data(other, type, RANKS), rank) for other in range(RANKS)]),
        sent=RANKS,
        received=RANKS,
    )
    for by in (0, 1):
        yield case(
            type, functools.partial(shift, type=type, by=by), lambda rank, by=by: data((rank - by) % RANKS, type)
        )


def in_place(comm, rank, ranks):
    """Each rank's block ends as twice its own data, summed over the ranks."""
    whole = to_device(data(rank, BKCL_INT32, RANKS))
    yield
    yield ok(bkcl.bkcl_reduce_scatter(comm, whole, whole.ptr + 4 * COUNT * rank, COUNT, BKCL_INT32, BKCL_ADD))
    yield block(whole.numpy(), rank).tobytes()


def gathered_in_place(comm, rank, ranks):
    whole = to_device(np.full(RANKS * COUNT, rank, np.int32))
    yield
    yield ok(bkcl.bkcl_all_gather(comm, whole.ptr + 4 * COUNT * rank, COUNT, whole, BKCL_INT32))
    yield whole.numpy().tobytes()


def uneven(comm, rank, ranks):
    """Rank s sends (s + r) % 3 elements to rank r, from and to blocks in reverse order."""
    x, y = to_device(data(rank, BKCL_FLOAT, RANKS)), to_device(np.zeros(RANKS * COUNT, np.float32))
    counts = to_device((rank + np.arange(RANKS)) % 3)
    offsets = to_device(np.arange(RANKS)[::-1] * COUNT)
    yield
    yield ok(bkcl.bkcl_all_to_all_v(comm, x, counts, offsets, BKCL_FLOAT, y, counts, offsets, BKCL_FLOAT, None))
    yield y.numpy().tobytes()


def uneven_result(rank):
    want = np.zeros((RANKS, COUNT), np.float32)
    for sender in range(RANKS):
        count = (sender + rank) % 3
        want[-1 - sender, :count] = data(sender, BKCL_FLOAT, RANKS).reshape(RANKS, COUNT)[-1 - rank, :count]
    return want


def nothing(comm, rank, ranks):
    yield
    yield ok(bkcl.bkcl_all_reduce(comm, None, None, 0, BKCL_FLOAT, BKCL_ADD) or bkcl.bkcl_barrier(comm))
    yield np.array([value(bkcl.bkcl_comm_user_rank(comm)), value(bkcl.bkcl_comm_count(comm))]).tobytes()


CASES = [
    *(each for type in TYPES for op in OPS for each in reductions(type, op)),
    *(each for type in TYPES for each in movements(type)),
    (in_place, lambda rank: block(reduced(BKCL_INT32, BKCL_ADD, RANKS), rank)),
    (gathered_in_place, lambda _: np.arange(RANKS, dtype=np.int32).repeat(COUNT)),
    (uneven, uneven_result),
    (nothing, lambda rank: np.array([rank, RANKS])),
]


@pytest.mark.parametrize("world", [worlds.threads, worlds.groups, worlds.processes])
def test_every_collective_gives_numpys_bits(world):
    results = world([program for program, _ in CASES], RANKS)
    assert list(results) == [[want(rank).tobytes() for _, want in CASES] for rank in range(RANKS)]


def test_sums_are_in_rank_order_whoever_comes_first():
    terms = np.float32([1e8, 1, -1e8, 1])
    with xpusim.simulate(device_count=4):
        comms, tensors = value(bkcl.bkcl_comm_init_all(4)), []
        for rank in (2, 0, 3, 1):
            ok(runtime.xpu_set_device(rank))
            tensors.append(x := to_device(terms[rank : rank + 1]))
            ok(bkcl.bkcl_all_reduce(comms[rank], x, x, 1, BKCL_FLOAT, BKCL_ADD))
        assert x.numpy() == [1]
        for comm in comms:
            ok(bkcl.bkcl_destroy_context(comm))


def test_work_on_another_stream_goes_on_and_an_event_brings_the_result():
    with xpusim.simulate(device_count=2) as sim, new_stream() as stream:
        first, second = value(bkcl.bkcl_comm_init_all(2))
        ctx, x, y = xdnn.Context(), to_device(np.float32([1, -5])), empty(2)
        ok(bkcl.bkcl_all_reduce(first, x, x, 2, BKCL_FLOAT, BKCL_ADD, stream))
        ok(xdnn.constant(ctx, y, 2, 7.0))
        assert y.numpy().tolist() == [7, 7]
        order_by_event(stream, None)
        ok(runtime.xpu_set_device(1))
        other = to_device(np.float32([2, 3]))
        ok(bkcl.bkcl_all_reduce(second, other, other, 2, BKCL_FLOAT, BKCL_ADD))
        ok(runtime.xpu_set_device(0))
        ok(xdnn.relu(ctx, x, y, 2))
        assert y.numpy().tolist() == [3, 0]
        ok(bkcl.bkcl_destroy_context(first) or bkcl.bkcl_destroy_context(second))
    assert not sim.findings


def test_an_operator_that_reads_its_ids_early_gets_the_received_ones():
    def rank_main(comm, rank):
        table, ids, row = empty((2, 1)), to_device(np.int32([1 - rank])), empty(1)
        ok(runtime.xpu_memcpy(table.ptr + 4, np.float32([9]), 4, runtime.XPU_HOST_TO_DEVICE))
        ok(bkcl.bkcl_broadcast(comm, ids, ids, 1, BKCL_INT32, 0))
        ok(xdnn.gather(xdnn.Context(), table, ids, row, [2, 1], 1, 0))
        return row.numpy().item()

    with xpusim.simulate(device_count=2) as sim:
        assert in_threads(rank_main, 2) == [9, 9]
    assert not sim.findings


def test_a_timing_only_run_reduces_small_integers_and_keeps_the_records():
    def rank_main(comm, rank):
        flag, large = to_device(np.int64([rank + 1])), to_device(np.ones(1 << 16, np.float32))
        ok(bkcl.bkcl_all_reduce(comm, flag, flag, 1, BKCL_INT64, BKCL_ADD))
        ok(bkcl.bkcl_all_reduce(comm, large, large, 1 << 16, BKCL_FLOAT, BKCL_ADD))
        return flag.numpy().item()

    times = []
    for timing_only in (False, True):
        with xpusim.simulate(device_count=2, timing_only=timing_only) as sim:
            assert in_threads(rank_main, 2) == [3, 3]
        assert not sim.findings
        times.append(sim.elapsed_us)
    assert times[0] == pytest.approx(times[1])


def test_a_rank_that_plays_alone_takes_the_others_to_do_the_same():
    with xpusim.simulate(timing_only=True) as sim:
        comm = value(bkcl.init_rank_alone(5, 1024))
        mine, total, everyones = to_device(np.int32([3])), empty(1, np.int32), empty(1024, np.int32)
        ok(bkcl.bkcl_all_reduce(comm, mine, total, 1, BKCL_INT32, BKCL_ADD))
        ok(bkcl.bkcl_all_gather(comm, mine, 1, everyones, BKCL_INT32))
        assert download(total.ptr, 1, np.int32) == 3 * 1024
        assert (download(everyones.ptr, 1024, np.int32) == 3).all()
        ok(bkcl.bkcl_destroy_context(comm))
    assert kinds(sim) == []
    with xpusim.simulate():
        assert bkcl.init_rank_alone(0, 2) == (bkcl.BKCL_INVALID_ARGUMENT, None)
        assert "timing-only" in xpusim.last_error()


def test_the_real_order_of_the_ranks_changes_no_time():
    def rank_main(comm, rank):
        ctx, x = xdnn.Context(), to_device(np.ones(1 << 14, np.float32))
        for step in range(12):
            time.sleep(delays[rank, step])
            for _ in range((rank + step) % RANKS):
                ok(xdnn.relu(ctx, x, x, x.size))
            ok(bkcl.bkcl_all_reduce(comm, x, x, x.size, BKCL_FLOAT, bkcl.BKCL_MAX))
            if step % 4 == 3:
                ok(runtime.xpu_wait())
        return sim.now_us

    times = set()
    for seed in range(4):
        delays = np.random.default_rng(seed).uniform(0, 0.003, (RANKS, 12))
        with xpusim.simulate(device_count=RANKS) as sim:
            ends = in_threads(rank_main, RANKS)
        times.add(tuple(np.round([*ends, sim.elapsed_us], 6)))
    assert len(times) == 1
