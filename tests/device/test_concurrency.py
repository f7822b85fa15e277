"""Many threads in one simulation, and children forked from one."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import xpusim
from tests.support import context_on, download, kinds, malloc, new_stream, ok, ones, python, upload, write_script
from xpusim import runtime, xdnn
from xpusim.kernels.base.threads import PARALLEL_WORK
from xpusim.schema.records import Launch
from xpusim.trace.file import read_trace

THREADS, ROUNDS = 8, 12


def in_threads(work):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, range(THREADS)))


def test_eight_threads_keep_their_own_device_error_and_data():
    together = threading.Barrier(THREADS, timeout=60)

    def work(index):
        assert runtime.xpu_current_device() == (0, 0)
        ok(runtime.xpu_set_device(index % 2))
        assert runtime.xpu_malloc(-1 - index)[0] == -707
        together.wait()
        with new_stream() as stream:
            ctx = context_on(stream)
            for round_ in range(ROUNDS):
                count = 2 * PARALLEL_WORK if round_ % 3 == 0 else 16
                values = np.arange(count, dtype=np.float32) - index - round_
                x, y, temporary = upload(values), malloc(values.nbytes), xpusim.empty(count)
                ok(xdnn.relu(ctx, x, temporary, count))
                ok(xdnn.broadcast_add(ctx, x, temporary, y, [count], [count]))
                del temporary
                ok(runtime.xpu_wait(stream))
                assert np.array_equal(download(y, count), values + np.maximum(values, 0))
                ok(runtime.xpu_free(x) or runtime.xpu_free(y))
        assert runtime.xpu_current_device() == (0, index % 2)
        assert f"size is {-1 - index};" in xpusim.last_error()

    with xpusim.simulate("r200", device_count=2, threads=2) as simulation:
        in_threads(work)
        assert xpusim.last_error() == ""
        assert [simulation.memory_stats(device).used for device in (0, 1)] == [0, 0]
    assert not simulation.findings
    assert len(simulation.launches) == 2 * THREADS * ROUNDS


def test_threads_count_as_one_host_and_lose_no_update(sim):
    count = 2 * PARALLEL_WORK
    total, one = xpusim.to_device(np.zeros(count, np.float32)), xpusim.to_device(np.ones(1, np.float32))

    def work(_):
        ctx = xdnn.Context()
        for _ in range(ROUNDS):
            ok(xdnn.broadcast_add(ctx, total, one, total, [count], [1]))

    in_threads(work)
    assert (total.numpy() == THREADS * ROUNDS).all()
    assert not sim.findings


def test_one_of_eight_frees_wins_and_the_rest_fold(sim):
    pointer = malloc(64)
    assert sorted(in_threads(lambda _: runtime.xpu_free(pointer))) == [-707] * (THREADS - 1) + [0]
    assert kinds(sim) == ["double-free"]
    assert sim.findings[0].count == THREADS - 1


def test_leaks_can_be_listed_while_the_collector_drops_tensors(sim):
    class DropsTensors:
        @property
        def may_leak(self):
            tensors.clear()
            return False

    sim._state.memory.live[0] = DropsTensors()
    tensors, pointer = [ones(4)], malloc(4)
    assert [buffer.address for buffer in sim._state.unreturned()] == [pointer]


FORKS = """
    import os, signal, sys, threading
    import numpy as np, xpusim
    from xpusim import xdnn
    from xpusim.kernels.base.threads import PARALLEL_WORK

    count = 2 * PARALLEL_WORK
    values = np.arange(count, dtype=np.float32) - 100
    with xpusim.simulate("r200", trace=sys.argv[1], threads=2) as simulation:
        ctx, x, y = xdnn.Context(), xpusim.to_device(values), xpusim.empty(count)
        calling, stop = threading.Event(), threading.Event()

        def keep_calling():
            while not stop.is_set():
                assert xdnn.relu(ctx, x, y, count) == 0
                calling.set()

        thread = threading.Thread(target=keep_calling)
        thread.start()
        calling.wait()
        for busy in (True, True, True, False):
            if not busy:
                stop.set()
                thread.join()
            if (child := os.fork()) == 0:
                signal.alarm(30)
                assert xdnn.broadcast_add(ctx, x, y, x, [count], [count]) == 0
                assert np.array_equal(x.numpy(), values + np.maximum(values, 0))
                assert xpusim.to_device(values[:1]).numpy() == -100
                assert simulation.memory_stats().allocations == 2 and not simulation.findings
                sys.exit()
            print(child, os.waitpid(child, 0)[1], flush=True)
        assert np.array_equal(x.numpy(), values) and not simulation.findings
"""


def launched(path):
    return [record.name for record in read_trace(path).records() if isinstance(record, Launch)]


def test_a_forked_child_works_and_traces_to_its_own_file_even_if_another_thread_was_calling(tmp_path):
    run = python(write_script(tmp_path, FORKS), tmp_path / "run.jsonl", timeout=120)
    assert run.returncode == 0, run.stderr
    children = dict(line.split() for line in run.stdout.splitlines())
    assert list(children.values()) == ["0"] * 4, run.stderr
    assert set(launched(tmp_path / "run.jsonl")) == {"relu"}
    for child in children:
        *inherited, own = launched(tmp_path / f"run.{child}.jsonl")
        assert (set(inherited), own) == ({"relu"}, "broadcast_add")
