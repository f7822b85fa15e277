import contextlib
import threading
import time
import types

import numpy as np
import pytest

import xpusim
from tests.bkcl.worlds import in_threads, value
from tests.support import context_on, malloc, new_stream, ok, ones, order_by_event, upload
from xpusim import bkcl, empty, runtime, to_device, xdnn
from xpusim.bkcl import BKCL_ADD, BKCL_FLOAT, BKCL_INT32, BKCL_MAX

HERE = f"at {__file__}:"


def finds(kind, *phrases, ranks=2, severity="error"):
    """Make a test of `program(comm, rank, bug)`, which returns a code, with a thread for each rank."""

    def decorate(program):
        @pytest.mark.parametrize("bug", [True, False], ids=["bug", "clean"])
        def test(bug):
            with xpusim.simulate(device_count=ranks) as sim:
                codes = in_threads(lambda comm, rank: program(comm, rank, bug) or runtime.xpu_wait(), ranks)
            assert {(finding.kind, finding.severity) for finding in sim.findings} == (
                {(kind, severity)} if bug else set()
            )
            for finding in sim.findings:
                assert finding.file == __file__
                assert [phrase for phrase in phrases if phrase not in finding.message] == []
            assert any(codes) == (bug and kind != "race" and severity == "error")

        return test

    return decorate


def all_reduce(comm, x, count=4, type=BKCL_FLOAT, op=BKCL_ADD, stream=None):
    return bkcl.bkcl_all_reduce(comm, x, x, count, type, op, stream)


@finds("collective-mismatch", "about the count", "rank 0 calls bkcl_all_reduce(count=4", "rank 2 calls", HERE, ranks=3)
def test_the_last_batch_is_shorter_on_one_rank(comm, rank, bug):
    return all_reduce(comm, ones(4), 3 if bug and rank == 2 else 4)


@finds("collective-mismatch", "about the type", "BKCL_FLOAT", "BKCL_INT32")
def test_the_types_differ(comm, rank, bug):
    return all_reduce(comm, ones(4), type=BKCL_INT32 if bug and rank else BKCL_FLOAT)


@finds("collective-mismatch", "about the operation", "BKCL_ADD", "BKCL_MAX")
def test_the_operations_differ(comm, rank, bug):
    return all_reduce(comm, ones(4), op=BKCL_MAX if bug and rank else BKCL_ADD)


@finds("collective-mismatch", "about the root", "root=0", "root=1")
def test_each_rank_takes_itself_for_the_root(comm, rank, bug):
    return bkcl.bkcl_broadcast(comm, ones(4), empty(4), 4, BKCL_FLOAT, rank if bug else 0)


@finds("collective-mismatch", "different calls", "rank 0 calls bkcl_barrier()", "rank 1 calls bkcl_all_reduce")
def test_only_one_rank_reaches_a_barrier(comm, rank, bug):
    return (bkcl.bkcl_barrier(comm) if rank == 0 or not bug else 0) or all_reduce(comm, ones(4))


@finds("collective-mismatch", "about the count", "bkcl_send(count=4", "bkcl_recv(count=2")
def test_the_receiver_expects_less(comm, rank, bug):
    if rank == 0:
        return bkcl.bkcl_send(comm, ones(4), 4, 1, BKCL_FLOAT)
    return bkcl.bkcl_recv(comm, empty(4), 2 if bug else 4, 0, BKCL_FLOAT)


@finds("collective-mismatch", "rank 0 sends 2 of BKCL_FLOAT to rank 1, which expects 1")
def test_the_counts_sent_are_taken_for_those_received(comm, rank, bug):
    counts, offsets = np.array([[1, 2], [1, 1]]), to_device(np.array([0, 2]))
    sent, received = to_device(counts[rank]), to_device((counts if bug else counts.T)[rank])
    return bkcl.bkcl_all_to_all_v(comm, ones(4), sent, offsets, BKCL_FLOAT, empty(4), received, offsets, BKCL_FLOAT)


@finds("deadlock", "rank 0 waits in bkcl_all_reduce", "rank 1 destroyed its communicator", HERE)
def test_one_rank_runs_out_of_batches_first(comm, rank, bug):
    return max(all_reduce(comm, ones(4)) for _ in range(1 if bug and rank else 2))


@finds("deadlock", "every rank is blocked", "rank 0 waits in bkcl_send", "rank 1 waits in bkcl_send")
def test_both_ranks_send_before_they_receive(comm, rank, bug):
    if not bug:
        ok(bkcl.bkcl_group_start())
    ok(bkcl.bkcl_send(comm, ones(4), 4, 1 - rank, BKCL_FLOAT))
    code = bkcl.bkcl_recv(comm, empty(4), 4, 1 - rank, BKCL_FLOAT)
    return code if bug else bkcl.bkcl_group_end()


@finds("out-of-bounds", "count=4, nranks=2")
def test_the_gathered_buffer_has_room_for_one_rank(comm, rank, bug):
    return bkcl.bkcl_all_gather(comm, ones(4), 4, empty(4 if bug else 8), BKCL_FLOAT)


@finds("use-after-free", "freed")
def test_the_buffer_is_freed_first(comm, rank, bug):
    x = upload([1, 2, 3, 4])
    return (runtime.xpu_free(x) or all_reduce(comm, x)) if bug else (all_reduce(comm, x) or runtime.xpu_free(x))


@finds("use-after-free", "before bkcl_group_end")
def test_the_buffer_is_freed_inside_the_group(comm, rank, bug):
    x = upload([1, 2, 3, 4])
    ok(bkcl.bkcl_group_start() or all_reduce(comm, x))
    return (runtime.xpu_free(x) or bkcl.bkcl_group_end()) if bug else (bkcl.bkcl_group_end() or runtime.xpu_free(x))


@finds("uninitialized-read", "only 0 of 4 values of sendbuf")
def test_a_gradient_that_nothing_computed_is_summed(comm, rank, bug):
    return all_reduce(comm, empty(4) if bug else ones(4))


@finds("uninitialized-read", "the first unwritten is value 2", "the buffer that a rank sent")
def test_padding_may_be_gathered_but_not_used(comm, rank, bug):
    padded, gathered, ctx = empty(4), empty(8), xdnn.Context()
    ok(xdnn.constant(ctx, padded, 2, 1.0))
    ok(bkcl.bkcl_all_gather(comm, padded, 4, gathered, BKCL_FLOAT))
    return xdnn.relu(ctx, gathered, empty(4), 4 if bug else 2)


@finds("overlap", "recvbuf overlaps sendbuf")
def test_a_gather_in_place_starts_from_another_ranks_block(comm, rank, bug):
    x = ones(8)
    return bkcl.bkcl_all_gather(comm, x.ptr + 16 * (1 - rank if bug else rank), 4, x, BKCL_FLOAT)


@finds("wrong-device", "is on device")
def test_the_buffer_is_on_another_ranks_card(comm, rank, bug):
    ok(runtime.xpu_set_device(1 - rank if bug else rank))
    return all_reduce(comm, ones(4))


@finds("host-pointer")
def test_the_counts_are_on_the_host(comm, rank, bug):
    counts, offsets = np.array([1, 1]), to_device(np.array([0, 1]))
    counts = counts if bug else to_device(counts)
    return bkcl.bkcl_all_to_all_v(comm, ones(2), counts, offsets, BKCL_FLOAT, empty(2), counts, offsets, BKCL_FLOAT)


@finds("race", "bkcl_all_reduce reads sendbuf", "relu at")
def test_the_communication_stream_does_not_wait_for_the_gradient(comm, rank, bug):
    x = ones(4)
    with new_stream() as stream:
        ok(xdnn.relu(xdnn.Context(), x, x, 4))
        if not bug:
            order_by_event(None, stream)
        return bkcl.bkcl_all_reduce(comm, x, empty(4), 4, BKCL_FLOAT, BKCL_ADD, stream) or runtime.xpu_wait(stream)


@finds("race", "relu reads x", "bkcl_all_reduce at")
def test_the_result_is_used_before_it_has_come(comm, rank, bug):
    x = ones(4)
    with new_stream() as stream:
        ok(all_reduce(comm, x, stream=stream))
        return xdnn.relu(context_on(None if bug else stream), x, empty(4), 4) or runtime.xpu_wait(stream)


@finds("race", "in the same group")
def test_a_ring_step_receives_into_the_buffer_that_it_sends(comm, rank, bug):
    x = ones(4)
    ok(bkcl.bkcl_group_start())
    ok(bkcl.bkcl_send(comm, x, 4, 1 - rank, BKCL_FLOAT))
    ok(bkcl.bkcl_recv(comm, x if bug else empty(4), 4, 1 - rank, BKCL_FLOAT))
    return bkcl.bkcl_group_end()


def on_device(rank, function, *arguments):
    ok(runtime.xpu_set_device(rank))
    return function(*arguments)


@pytest.fixture
def pair():
    """A simulation with two ranks of one thread."""
    with xpusim.simulate(device_count=2, suppress="leak") as sim:
        yield sim, value(bkcl.bkcl_comm_init_all(2))


def reduce_and_wait(comm):
    return all_reduce(comm, ones(4)) or runtime.xpu_wait()


def run_threads(*targets):
    threads = [threading.Thread(target=on_device, args=(rank, target)) for rank, target in enumerate(targets)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)


def test_one_thread_waits_for_a_rank_before_it_posts_the_next(pair):
    sim, comms = pair
    assert reduce_and_wait(comms[0]) == -runtime.XPUERR_TIMEOUT
    assert on_device(1, reduce_and_wait, comms[1])
    assert {finding.kind for finding in sim.findings} == {"deadlock"}
    assert "rank 1 has not come, and its last call was bkcl_comm_init_all" in sim.findings[0].message


def test_a_thread_ends_without_its_call(pair):
    sim, comms = pair
    run_threads(lambda: reduce_and_wait(comms[0]), lambda: None)
    assert [finding.kind for finding in sim.findings] == ["deadlock"]


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


@pytest.mark.parametrize("dawdle", [time.sleep, spin, threading.Event().wait], ids=["sleeps", "computes", "waits"])
def test_a_slow_rank_is_no_deadlock(pair, dawdle):
    sim, comms = pair
    codes = []
    run_threads(
        lambda: codes.append(reduce_and_wait(comms[0])), lambda: (dawdle(1.2), codes.append(reduce_and_wait(comms[1])))
    )
    assert (codes, sim.findings) == ([0, 0], [])


@pytest.mark.parametrize("bug", [True, False], ids=["bug", "clean"])
def test_two_communicators_are_used_in_opposite_orders(pair, bug):
    sim, first = pair
    second = value(bkcl.bkcl_comm_init_all(2))
    orders = [(first[0], second[0]), (second[1], first[1]) if bug else (first[1], second[1])]
    run_threads(*(lambda order=order: [reduce_and_wait(comm) for comm in order] for order in orders))
    assert {finding.kind for finding in sim.findings} == ({"deadlock"} if bug else set())
    assert all(f"rank {rank} waits in" in finding.message for finding in sim.findings for rank in (0, 1))


def test_a_rank_that_never_joins_is_given_up_after_the_timeout(monkeypatch):
    monkeypatch.setenv("BKCL_TIMEOUT", "0.2")
    with xpusim.simulate() as sim:
        assert bkcl.bkcl_init_rank(0, 2, value(bkcl.bkcl_get_unique_id())) == (bkcl.BKCL_RUNTIME_ERROR, None)
    (finding,) = sim.findings
    assert finding.kind == "deadlock"
    assert "rank 1 has not called bkcl_init_rank" in finding.message
    assert "rank 0 waits in bkcl_init_rank" in finding.message


@pytest.mark.parametrize(("rank", "ranks", "cause"), [(0, 2, "rank 0 joins twice"), (1, 3, "about nranks")])
def test_the_ranks_disagree_as_they_join(rank, ranks, cause):
    with xpusim.simulate(suppress="leak") as sim:
        unique = value(bkcl.bkcl_get_unique_id())
        ok(bkcl.bkcl_group_start())
        value(bkcl.bkcl_init_rank(0, 2, unique))
        assert bkcl.bkcl_init_rank(rank, ranks, unique.id) == (bkcl.BKCL_INVALID_ARGUMENT, None)
    (finding,) = sim.findings
    assert finding.kind == "collective-mismatch"
    assert cause in finding.message


@pytest.mark.parametrize("grouped", [False, True], ids=["never met", "group never ended"])
def test_a_call_that_nothing_waited_for_is_found_at_the_end(grouped):
    with xpusim.simulate(device_count=2, suppress="leak") as sim:
        comm, _ = value(bkcl.bkcl_comm_init_all(2))
        ok((grouped and bkcl.bkcl_group_start()) or all_reduce(comm, ones(4)))
    assert [(finding.kind, finding.file) for finding in sim.findings] == [("deadlock", __file__)]


def test_an_abort_frees_a_waiting_thread_and_is_no_finding(pair):
    sim, comms = pair
    codes = []
    run_threads(
        lambda: codes.append(reduce_and_wait(comms[0])), lambda: (time.sleep(0.3), bkcl.bkcl_comm_abort(comms[0]))
    )
    assert codes[0]
    assert "deadlock" not in [finding.kind for finding in sim.findings]


def test_a_communicator_is_a_handle_like_any_other():
    with xpusim.simulate(device_count=2) as sim:
        destroyed, _ = value(bkcl.bkcl_comm_init_all(2))
        ok(bkcl.bkcl_destroy_context(destroyed))
        assert all_reduce(destroyed, ones(4)) == bkcl.BKCL_INVALID_ARGUMENT
    assert [finding.kind for finding in sim.findings] == ["invalid-handle", "leak"]


def test_a_free_that_was_put_off_does_not_block_the_rank_that_it_waits_for(pair):
    sim, comms = pair
    x = malloc(16)
    ok(xdnn.constant[float](xdnn.Context(), x, 4, 1.0) or all_reduce(comms[0], x))

    class FreesWhenRead:
        def __index__(self):
            ok(runtime.xpu_free(x))
            return 0

    ok(runtime.xpu_device_get_attr(runtime.XPUATTR_MODEL, FreesWhenRead())[0])
    assert on_device(1, reduce_and_wait, comms[1]) == 0
    assert on_device(0, runtime.xpu_wait) == 0
    assert runtime.xpu_free(x)
    assert [finding.kind for finding in sim.findings] == ["double-free"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda comm: bkcl.bkcl_init_rank(2, 1, bytes(128))[0], "the rank comes first"),
        (lambda comm: bkcl.bkcl_init_rank(0, 1, bytes(128))[0], "did not come from bkcl_get_unique_id"),
        (lambda comm: bkcl.bkcl_comm_init_all(2, [0, 0])[0], "a device of its own"),
        (lambda comm: bkcl.bkcl_group_end(), "no group open"),
        (lambda comm: all_reduce(None, ones(4)), "comm is null"),
        (lambda comm: all_reduce(comm, None), "sendbuf is null"),
        (lambda comm: all_reduce(comm, ones(4), count=-1), "count is -1"),
        (lambda comm: all_reduce(comm, ones(4), type=99), "no BKCLDataType"),
        (lambda comm: all_reduce(comm, ones(4), op=bkcl.BKCL_NUM_OPS), "only counts"),
        (lambda comm: bkcl.bkcl_send(comm, ones(4), 4, 2, BKCL_FLOAT), "peer is 2, but comm has 2 ranks"),
    ],
)
def test_a_bad_argument_is_named(pair, call, cause):
    assert call(pair[1][0]) == bkcl.BKCL_INVALID_ARGUMENT
    assert cause in xpusim.last_error()


@pytest.mark.parametrize("too_early", [True, False])
def test_a_communicator_must_outlast_its_group(too_early):
    with xpusim.simulate() as sim:
        (comm,) = bkcl.bkcl_comm_init_all(1)[1]
        bkcl.bkcl_group_start()
        bkcl.bkcl_barrier(comm)
        steps = [bkcl.bkcl_group_end, lambda: bkcl.bkcl_destroy_context(comm)]
        codes = [step() for step in (reversed(steps) if too_early else steps)]
    assert codes == [0, bkcl.BKCL_INVALID_ARGUMENT if too_early else 0]
    assert [finding.kind for finding in sim.findings] == ["invalid-handle"] * too_early


def test_a_finding_is_one_write_since_every_rank_prints_at_once():
    writes = []
    with contextlib.redirect_stderr(types.SimpleNamespace(write=writes.append)), xpusim.simulate() as sim:
        bkcl.bkcl_comm_init_all(1)
    assert list(filter(None, writes)) == [f"{finding}\n" for finding in sim.findings] != []
