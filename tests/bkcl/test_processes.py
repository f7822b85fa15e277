"""Ranks that are processes: how they meet, and how they fail."""

import contextlib
import multiprocessing
import os
import signal
import socket
import stat
import threading
import time
from multiprocessing.connection import Client
from pathlib import Path

import numpy as np
import pytest
from msgspec import msgpack

import xpusim
from tests.bkcl.worlds import SECONDS, as_rank, in_processes, value
from tests.support import command, ok, ones, write_script
from xpusim import bkcl, empty, runtime, to_device
from xpusim.bkcl import BKCL_ADD, BKCL_FLOAT
from xpusim.device_api.bkcl.messages import Join, ToRank
from xpusim.device_api.bkcl.posts import Failure
from xpusim.schema.records import Collective
from xpusim.trace.file import read_trace

SOCKETS = Path(f"/tmp/xpusim-ranks-{os.getuid()}")


def reduce_and_wait(comm, count=4):
    x = ones(4)
    return bkcl.bkcl_all_reduce(comm, x, x, count, BKCL_FLOAT, BKCL_ADD) or runtime.xpu_wait()


def test_every_process_is_told_of_a_mismatch():
    for code, (finding,) in in_processes(lambda comm, rank: reduce_and_wait(comm, 4 - rank), 2):
        assert (code, finding.kind) == (-runtime.XPUERR_KEXCEPTION, "collective-mismatch")
        assert all(f"rank {rank} calls bkcl_all_reduce(count={4 - rank}" in finding.message for rank in (0, 1))


@pytest.mark.parametrize("victim", range(3))
def test_a_killed_rank_fails_the_others(victim):
    def rank_main(comm, rank):
        ok(reduce_and_wait(comm))
        if rank == victim:
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        return reduce_and_wait(comm)

    answers = in_processes(rank_main, 3)
    assert answers.pop(victim) is None
    for code, (finding,) in answers:
        assert code
        assert finding.kind == "deadlock"
        assert f"rank {victim}" in finding.message


@pytest.mark.parametrize("is_slow", [False, True])
def test_processes_that_all_wait_are_a_deadlock_but_a_slow_one_is_not(is_slow):
    def rank_main(comm, rank):
        if rank and is_slow:
            time.sleep(1.5)
            return bkcl.bkcl_recv(comm, empty(4), 4, 0, BKCL_FLOAT) or runtime.xpu_wait()
        return bkcl.bkcl_send(comm, ones(4), 4, 1 - rank, BKCL_FLOAT) or runtime.xpu_wait()

    for code, findings in in_processes(rank_main, 2):
        assert [finding.kind for finding in findings] == ([] if is_slow else ["deadlock"])
        assert bool(code) != is_slow


@pytest.mark.parametrize("first_to_end", range(3))
def test_two_ranks_go_on_after_the_third_has_exited(first_to_end):
    sender, receiver = (rank for rank in range(3) if rank != first_to_end)

    def rank_main(comm, rank):
        ok(bkcl.bkcl_barrier(comm))
        if rank == first_to_end:
            return None
        time.sleep(0.3)
        x = to_device(np.full(1 << 20, rank, np.float32))
        if rank == sender:
            ok(bkcl.bkcl_send(comm, x, 1 << 20, receiver, BKCL_FLOAT))
        else:
            ok(bkcl.bkcl_recv(comm, x, 1 << 20, sender, BKCL_FLOAT))
        return x.numpy().mean()

    assert in_processes(rank_main, 3) == [(None if rank == first_to_end else sender, []) for rank in range(3)]


def open_sockets():
    """The files of the sockets at which this process meets other ranks."""
    names = set()
    for descriptor in filter(Path.is_socket, Path("/proc/self/fd").iterdir()):
        # Another thread may have just closed it.
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(int(descriptor.name))) as copy:
            names.add(str(copy.getsockname()))
    return {path for path in map(Path, names) if path.parent == SOCKETS}


def test_the_socket_is_private_needs_the_id_and_goes_when_all_have_come():
    with xpusim.simulate(device_count=2):
        unique, earlier = value(bkcl.bkcl_get_unique_id()), open_sockets()
        ok(bkcl.bkcl_group_start())
        first = value(bkcl.bkcl_init_rank(0, 2, unique))
        (path,) = open_sockets() - earlier
        assert (stat.S_IMODE(SOCKETS.stat().st_mode), stat.S_IMODE(path.stat().st_mode)) == (0o700, 0o600)
        with pytest.raises(multiprocessing.AuthenticationError):
            Client(str(path), authkey=b"another id")
        second = value(bkcl.bkcl_init_rank(1, 2, unique))
        ok(bkcl.bkcl_group_end())
        assert not path.exists()
        ok(bkcl.bkcl_destroy_context(first) or bkcl.bkcl_destroy_context(second))


@pytest.mark.parametrize("disagrees", [False, True], ids=["a rank never comes", "a rank disagrees"])
def test_a_meeting_that_never_assembles_ends_with_its_simulation(monkeypatch, disagrees):
    monkeypatch.setenv("BKCL_TIMEOUT", "60")
    threads = set(threading.enumerate())
    with xpusim.simulate(suppress="leak"):
        unique, earlier = value(bkcl.bkcl_get_unique_id()), open_sockets()
        ok(bkcl.bkcl_group_start())
        value(bkcl.bkcl_init_rank(0, 2, unique))
        if disagrees:
            assert bkcl.bkcl_init_rank(1, 3, unique) == (bkcl.BKCL_INVALID_ARGUMENT, None)
        (path,), (listener,) = open_sockets() - earlier, set(threading.enumerate()) - threads
    listener.join(SECONDS)
    assert not listener.is_alive()
    assert path not in open_sockets()

    with xpusim.simulate() as sim:
        assert bkcl.bkcl_init_rank(1, 2, unique) == (bkcl.BKCL_RUNTIME_ERROR, None)
    (finding,) = sim.findings
    assert "the first rank to join was killed or has ended" in finding.message
    assert "needs a new id" in str(finding)
    path.unlink()


def test_a_rank_that_connects_as_the_meeting_closes_is_not_left_to_wait():
    """No third rank could come any more, so to admit it would keep it waiting for `BKCL_TIMEOUT`."""
    with xpusim.simulate(suppress="leak"):
        unique, earlier = value(bkcl.bkcl_get_unique_id()), open_sockets()
        ok(bkcl.bkcl_group_start())
        value(bkcl.bkcl_init_rank(0, 3, unique))
        (path,) = open_sockets() - earlier
        connection = Client(str(path), authkey=unique.removeprefix(b"xpusim-").rstrip(b"\0"))
    with connection:
        connection.send_bytes(msgpack.encode(Join(1, 3, os.getpid(), "bkcl_init_rank")))
        assert connection.poll(SECONDS)
        answer = msgpack.decode(connection.recv_bytes(), type=ToRank)
    path.unlink(missing_ok=True)
    assert isinstance(answer, Failure)
    assert any("rank 0 has ended" in line for line in answer.details)


def test_separate_programs_meet_and_real_waiting_takes_no_simulated_time(tmp_path):
    """Neither rank destroys its communicator, and the second never waits."""
    script = write_script(
        tmp_path,
        """
        import subprocess, sys, time
        import numpy as np
        from xpusim import bkcl, to_device

        rank = len(sys.argv) - 1
        unique = bytes.fromhex(sys.argv[1]) if rank else bkcl.bkcl_get_unique_id()[1]
        other = rank or subprocess.Popen([sys.executable, __file__, unique.hex()])
        _, comm = bkcl.bkcl_init_rank(rank, 2, unique)
        x, began = to_device(np.float32([rank + 1])), time.perf_counter()
        bkcl.bkcl_all_reduce(comm, x, x, 1, bkcl.BKCL_FLOAT, bkcl.BKCL_ADD)
        if not rank:
            print(x.numpy(), time.perf_counter() - began < 0.01, other.wait())
        """,
    )
    done = command("run", "--clock", "simulated", "--suppress", "leak", script, timeout=120)
    assert (done.returncode, done.stdout) == (0, "[3.] True 0\n"), done.stderr


@pytest.fixture
def ctrl_c_soon(monkeypatch):
    """The timer's thread lives on, so that the wait is no deadlock until its timeout."""
    monkeypatch.setenv("BKCL_TIMEOUT", "5")
    handler, ended = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Event()

    def press():
        if not ended.wait(0.5):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            ended.wait(60)

    yield threading.Thread(target=press).start
    ended.set()
    signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize("destroys", [False, True])
def test_cleaning_up_after_ctrl_c_does_not_wait_again(ctrl_c_soon, destroys):
    with xpusim.simulate(device_count=2) as sim:
        comms, x = value(bkcl.bkcl_comm_init_all(2)), ones(4)
        ok(bkcl.bkcl_all_reduce(comms[0], x, x, 4, BKCL_FLOAT, BKCL_ADD))
        ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            runtime.xpu_wait()
        if destroys:
            assert bkcl.bkcl_destroy_context(comms[0]) == bkcl.BKCL_RUNTIME_ERROR
            assert "rank 0 was interrupted" in xpusim.last_error()
    assert {finding.kind for finding in sim.findings} == {"leak"}


def test_ctrl_c_while_joining_leaves_no_communicator(ctrl_c_soon):
    with xpusim.simulate() as sim:
        unique = value(bkcl.bkcl_get_unique_id())
        ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            bkcl.bkcl_init_rank(0, 2, unique)
    assert not sim.findings


def test_communicators_made_from_one_id_are_apart_in_the_trace(tmp_path):
    with xpusim.simulate(trace=tmp_path / "run.jsonl"):
        unique = value(bkcl.bkcl_get_unique_id())
        for _ in range(2):
            ok(as_rank(lambda comm, rank: reduce_and_wait(comm), 0, 1, unique, 0))
    records = read_trace(tmp_path / "run.jsonl").records(pytest.fail)
    first, second = (each for each in records if isinstance(each, Collective))
    assert first.meeting != second.meeting


def test_joining_a_stopped_process_gives_up_at_the_timeout(monkeypatch):
    monkeypatch.setenv("BKCL_TIMEOUT", "0.3")
    unique = value(bkcl.bkcl_get_unique_id())

    def join_and_stop():
        bkcl.bkcl_group_start()
        bkcl.bkcl_init_rank(0, 2, unique)
        os.kill(os.getpid(), signal.SIGSTOP)

    first = multiprocessing.get_context("fork").Process(target=join_and_stop)
    first.start()
    try:
        os.waitpid(first.pid, os.WUNTRACED)
        assert bkcl.bkcl_init_rank(1, 2, unique) == (bkcl.BKCL_SYSTEM_ERROR, None)
        assert "no answer came after 0.3 s" in xpusim.last_error()
    finally:
        first.kill()
        first.join()


def test_a_default_timeout_for_sockets_does_not_part_the_ranks(monkeypatch):
    def rank_main(comm, rank):
        time.sleep(0.1)
        return reduce_and_wait(comm)

    monkeypatch.setenv("BKCL_TIMEOUT", "5")
    socket.setdefaulttimeout(0.01)
    try:
        assert in_processes(rank_main, 3) == [(0, [])] * 3
    finally:
        socket.setdefaulttimeout(None)
