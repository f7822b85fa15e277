import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.kernels.window_cases import assert_result, geometries, guarded, output_like
from xpusim.kernels import elementwise, windows
from xpusim.kernels.base import threads

LARGE = 10**12


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads._pool, "threads", 3)


def identify(part, parts):
    return part, parts


def test_a_large_job_runs_its_parts_at_once_and_a_small_one_runs_whole():
    barrier = threading.Barrier(3, timeout=30)
    assert sorted(threads.run_parallel(lambda *_: barrier.wait(), LARGE)) == [0, 1, 2]
    assert threads.run_parallel(identify, LARGE) == [(0, 3), (1, 3), (2, 3)]
    assert threads.run_parallel(identify, 1) == [(0, 1)]


@pytest.mark.parametrize("failing_part", [0, 2])
def test_an_error_reaches_the_caller_and_the_pool_still_works(failing_part):
    with pytest.raises(ZeroDivisionError):
        threads.run_parallel(lambda part, _: 1 / (part - failing_part), LARGE)
    assert threads.run_parallel(identify, LARGE) == [(0, 3), (1, 3), (2, 3)]


def test_idle_workers_end_and_the_next_job_starts_new_ones():
    for worker in threads.run_parallel(lambda *_: threading.current_thread(), LARGE)[1:]:
        worker.join(30)
        assert not worker.is_alive()
    assert threads.run_parallel(identify, LARGE) == [(0, 3), (1, 3), (2, 3)]


def test_a_caller_that_finds_the_pool_busy_runs_alone():
    assert threads.run_parallel(lambda *_: threads.run_parallel(identify, LARGE), LARGE) == [[(0, 1)]] * 3


def test_concurrent_callers_each_get_their_own_results():
    def total(numbers):
        return sum(threads.run_parallel(lambda part, parts: sum(numbers[part::parts]), LARGE))

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(total, map(range, range(300)))) == [sum(range(count)) for count in range(300)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_pool_works_in_a_forked_child():
    expected = threads.run_parallel(identify, LARGE)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(threads.run_parallel, (identify, LARGE)).get(30) == expected


def kernel_results(size, outputs, window):
    rng = np.random.default_rng(0)
    x, dy = rng.standard_normal((4, *size), np.float32), rng.standard_normal((4, *outputs), np.float32)
    weight = rng.standard_normal((4, *window.size), np.float32)
    maxima, averages, convolved = (output_like(dy) for _ in range(3))
    dx, folded, summed = guarded(x), output_like(x), output_like(x)
    columns = guarded(np.zeros((4, *window.size, *outputs), np.float32))
    windows.max_pool(x, maxima, None, window)
    windows.max_pool_backward(x, None, dy, dx, window)
    windows.average_pool(x, averages, window, True)
    windows.average_pool_backward(dy, dx, window, True)
    windows.depthwise(x[None, :2], weight, convolved[None], window, False)
    windows.unfold(x, columns, window)
    windows.fold(columns, folded, window)
    elementwise.binary("add", x, x[:, :1].copy(), summed)
    elementwise.finish(summed, x[0, :, 0].copy(), x, "relu")
    return maxima, averages, convolved, dx, columns, folded, summed


@pytest.mark.parametrize("parts", [2, 3, 7])
def test_kernels_give_the_same_bits_however_the_work_is_split(monkeypatch, parts):
    monkeypatch.setattr(threads, "PARALLEL_WORK", 1)
    for case in geometries(20):
        threads.set_thread_count(1)
        whole = kernel_results(*case)
        threads.set_thread_count(parts)
        for actual, expected in zip(kernel_results(*case), whole):
            assert_result(actual, expected, case)
