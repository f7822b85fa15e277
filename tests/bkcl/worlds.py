"""Runs a program's ranks as threads, as groups on one thread, or as processes.

A rank is a generator `program(comm, rank, ranks)`. It posts its collectives between its first and second `yield`.
"""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import xpusim
from tests.support import ok
from xpusim import bkcl, runtime

SECONDS = 60


def value(returned):
    code, result = returned
    ok(code)
    return result


def in_threads(rank_main, ranks):
    """`rank_main(comm, rank)` runs on a thread and a device of its own."""
    unique = value(bkcl.bkcl_get_unique_id())
    with ThreadPoolExecutor(ranks) as pool:
        results = [pool.submit(as_rank, rank_main, rank, ranks, unique, rank) for rank in range(ranks)]
        return [result.result(SECONDS) for result in results]


def as_rank(rank_main, rank, ranks, unique, device):
    ok(runtime.xpu_set_device(device))
    comm = value(bkcl.bkcl_init_rank(rank, ranks, unique))
    try:
        return rank_main(comm, rank)
    finally:
        bkcl.bkcl_destroy_context(comm)


def in_processes(rank_main, ranks, **settings):
    """Each rank's result and findings. One that was killed gives None."""
    unique, forking = value(bkcl.bkcl_get_unique_id()), multiprocessing.get_context("fork")

    def main(rank, answer):
        with xpusim.simulate(**settings) as sim:
            result = as_rank(rank_main, rank, ranks, unique, 0)
        answer.send((result, list(sim.findings)))

    started = []
    for rank in range(ranks):
        question, answer = forking.Pipe(duplex=False)
        process = forking.Process(target=main, args=(rank, answer))
        process.start()
        answer.close()
        started.append((process, question))
    try:
        return [_answer(question) for _, question in started]
    finally:
        for process, _ in started:
            process.join(SECONDS)
            process.kill()


def _answer(question):
    assert question.poll(SECONDS)
    try:
        return question.recv()
    except EOFError:
        return None


def threads(programs, ranks):
    with xpusim.simulate(device_count=ranks) as sim:
        results = in_threads(_one_by_one(programs, ranks), ranks)
    assert not sim.findings
    return results


def processes(programs, ranks):
    results, findings = zip(*in_processes(_one_by_one(programs, ranks), ranks))
    assert not any(findings)
    return results


def groups(programs, ranks):
    results = [[] for _ in range(ranks)]

    def step(running):
        for rank, each in enumerate(running):
            ok(runtime.xpu_set_device(rank))
            yield next(each)

    with xpusim.simulate(device_count=ranks) as sim:
        comms = value(bkcl.bkcl_comm_init_all(ranks, range(ranks)))
        for program in programs:
            running = [program(comm, rank, ranks) for rank, comm in enumerate(comms)]
            list(step(running))
            ok(bkcl.bkcl_group_start())
            list(step(running))
            ok(bkcl.bkcl_group_end())
            for so_far, result in zip(results, step(running)):
                so_far.append(result)
        for comm in comms:
            ok(bkcl.bkcl_destroy_context(comm))
    assert not sim.findings
    return results


def _one_by_one(programs, ranks):
    return lambda comm, rank: [list(program(comm, rank, ranks))[-1] for program in programs]
