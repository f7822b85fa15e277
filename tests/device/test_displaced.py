"""The innermost simulation is current for the whole process, so a thread can lose its own to another thread's."""

import contextlib
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import xpusim
from tests.support import ok, ones
from xpusim import runtime, xdnn


@contextlib.contextmanager
def simulation_of_another_thread():
    with ThreadPoolExecutor(1, "rival") as pool, pool.submit(xpusim.simulate).result() as simulation:
        yield simulation, pool


def launch():
    x = ones(4)
    ok(xdnn.relu(xdnn.Context(), x, x, 4))


@pytest.fixture
def warned():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


@pytest.mark.parametrize("call", [launch, runtime.xpu_wait, lambda: runtime.xpu_free(None), xdnn.Context])
def test_the_displaced_thread_is_warned_once(sim, warned, call):
    with simulation_of_another_thread():
        call()
        call()
    (warning,) = warned
    assert warning.category is RuntimeWarning
    assert all(part in str(warning.message) for part in (threading.current_thread().name, "rival_0", "call at"))


def test_the_warning_says_where_the_launches_go(sim, warned):
    with simulation_of_another_thread() as (inner, _):
        ok(runtime.xpu_wait())
        launch()
    assert (len(sim.launches), len(inner.launches)) == (0, 1)
    assert f"{__file__}:" in str(warned[0].message)
    launch()
    assert (len(sim.launches), len(warned)) == (1, 1)


def test_each_displacement_has_its_warning(sim, warned):
    for _ in range(2):
        with simulation_of_another_thread():
            launch()
    assert len(warned) == 2


def test_the_inner_thread_and_threads_with_no_block_are_not_warned(sim, warned):
    with simulation_of_another_thread() as (inner, own_thread), ThreadPoolExecutor(1) as bystander:
        own_thread.submit(launch).result()
        bystander.submit(launch).result()
    assert (warned, len(inner.launches)) == ([], 2)


def test_one_threads_nested_blocks_are_shared_in_silence(sim, warned):
    with xpusim.simulate() as inner, ThreadPoolExecutor(1) as pool:
        launch()
        pool.submit(launch).result()
    assert (warned, len(inner.launches)) == ([], 2)
