"""Four ranks: a 2-D mesh, and then bugs, each in a group and a simulation of its own. They print their findings."""

import contextlib
import json
import multiprocessing
import os
import signal
import sys
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch._dynamo
import torch.distributed as dist

import xpusim
from tests.torch_frontend.ranks import collectives, training
from xpusim.frontends.torch import configure
from xpusim.frontends.torch.distributed import gloo


@contextlib.contextmanager
def case(name, **options):
    with xpusim.simulate() as simulation:
        yield dist.new_group(**options), torch.ones(4, device="xpusim")
    findings = [[each.kind, "\n".join(each.details)] for each in simulation.findings]
    os.write(1, f"{json.dumps([name, dist.get_rank(), findings])}\n".encode())


def run(rank, folder):
    dist.init_process_group("bkcl", f"file://{folder}/store", rank=rank, world_size=4)
    with case("correct", ranks=[1, 3]) as (odd, x), configure(tgemm="float32"):
        training.check_losses(training.sharded_and_split, 2)
        collectives.check_tensors("xpusim", torch.float32, True, False)
        if rank % 2:
            dist.all_reduce(x, group=odd)
        assert x.tolist() == [1 + rank % 2] * 4
    with mock.patch.object(gloo, "_machine", lambda: str(rank // 2)), case("two machines") as (group, x):
        dist.all_reduce(x, group=group)
        assert x.tolist() == [4] * 4
    with case("no wait") as (group, x):
        dist.all_reduce(x, group=group, async_op=True)
        x.relu()
    with case("mismatch") as (group, x), pytest.raises(xpusim.XpuError, match="collective-mismatch"):
        dist.all_reduce(x[: 3 if rank == 2 else 4], group=group)  # mismatch
        x.cpu()
    with case("circle") as (group, x), pytest.raises(xpusim.XpuError, match="deadlock"):
        dist.recv(x, (rank + 1) % 4, group)  # circle
        x.cpu()
    with case("late", timeout=timedelta(seconds=4)) as (group, x):
        if rank:
            with pytest.raises(xpusim.XpuError, match="deadlock"):
                dist.barrier(group)
        # The store keeps rank 0 busy with something that BKCL knows nothing of.
        store = dist.FileStore(f"{folder}/late")
        store.set(str(rank), "")
        store.wait(["1", "2", "3"])
    for victim, ranks in ((3, [0, 1, 2, 3]), (0, [0, 1, 2])):
        with case(f"{victim} killed", ranks=ranks) as (group, x), pytest.raises(xpusim.XpuError, match="deadlock"):
            dist.barrier(group)
            if rank == victim:
                os.kill(os.getpid(), signal.SIGKILL)
            dist.barrier(group)


workers = [multiprocessing.get_context("fork").Process(target=run, args=(rank, sys.argv[1])) for rank in range(4)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
assert [worker.exitcode for worker in workers] == [-signal.SIGKILL, 0, 0, -signal.SIGKILL]
