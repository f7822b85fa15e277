"""Each call of `torch.distributed`, against what the CPU makes of every rank's values."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor


def same(got, want):
    got = torch.stack(got) if isinstance(got, list) else got
    torch.testing.assert_close(got.cpu(), want, rtol=0, atol=0)


def check_tensors(device, dtype, is_async, is_strided):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    every = torch.randint(1, 4, (ranks, ranks, 2, 3), generator=torch.Generator().manual_seed(1)).to(dtype)

    def placed(values):
        return values.mT.contiguous().to(device).mT if is_strided else values.to(device, copy=True)

    def call(function, out, *arguments, **options):
        if work := function(out, *arguments, async_op=is_async, **options):
            work.wait()
        return out

    def own():
        return placed(every[rank])

    def blank(*shape):
        return placed(torch.zeros(*shape, 2, 3, dtype=dtype))

    if dtype != torch.int16:
        total = every.sum(0, dtype=dtype)
        wanted = {"SUM": total, "PRODUCT": every.prod(0).to(dtype), "MIN": every.amin(0), "MAX": every.amax(0)}
        if dtype.is_floating_point:
            wanted["AVG"] = total / ranks
            same(call(dist.reduce_scatter_single, blank(), own(), ReduceOp.AVG), wanted["AVG"][rank])
            same(call(dist.all_reduce, own(), dist._make_nccl_premul_sum(0.5)), total / 2)
        for name, want in wanted.items():
            same(call(dist.all_reduce, own(), getattr(ReduceOp, name)), want)
        same(call(dist.reduce, own(), 1), total if rank == 1 else every[rank])
        same(call(dist.reduce_scatter, blank(), list(own())), total[rank])
    same(call(dist.broadcast, own(), 1), every[1])
    same(call(dist.all_gather_single, blank(ranks, ranks), own()), every)
    same(call(dist.all_gather, list(blank(ranks, ranks)), own()), every)
    same(call(dist.all_to_all_single, blank(ranks), own()), every[:, rank])
    same(call(dist.all_to_all, list(blank(ranks)), list(own())), every[:, rank])
    same(call(dist.scatter, blank(), list(own()) if rank == 1 else None, 1), every[1, rank])
    call(dist.gather, own(), gathered := list(blank(ranks, ranks)) if rank == 1 else None, 1)
    if gathered:
        same(gathered, every)

    before, after = (rank - 1) % ranks, (rank + 1) % ranks
    received = blank(2, ranks)
    calls = [(dist.irecv, received[0], before), (dist.irecv, received[1], before), *[(dist.isend, own(), after)] * 2]
    for work in dist.batch_isend_irecv([dist.P2POp(*each) for each in calls]):
        work.wait()
    same(received, every[[before, before]])
    if rank == 0:
        dist.send(own(), 1)
    elif rank == 1:
        dist.recv(received := blank(ranks), 0)
        same(received, every[0])


def check_uneven():
    rank, ranks = dist.get_rank(), dist.get_world_size()
    rows = [torch.full((each + 1, 2), each + 1.0) for each in range(ranks)]
    out, sizes = torch.empty(ranks * (ranks + 1) // 2, 2, device="xpusim"), [len(each) for each in rows]
    dist.all_to_all_single(out, rows[rank].repeat(ranks, 1).to("xpusim"), sizes, [rank + 1] * ranks)
    same(out, torch.cat(rows))
    dist.all_gather(list(out.zero_().split(sizes)), rows[rank].to("xpusim"))
    same(out, torch.cat(rows))
    dist.reduce_scatter(own := torch.empty(rank + 1, 2, device="xpusim"), list(out.split(sizes)))
    same(own, ranks * rows[rank])


def check_objects():
    rank, ranks = dist.get_rank(), dist.get_world_size()
    every, got = [{"rank": each, "text": str(each) * 40_000 * (each + 1)} for each in range(ranks)], [None] * ranks
    dist.all_gather_object(got, every[rank])
    assert got == every
    dist.broadcast_object_list(got := [every[rank]], 1)
    assert got == [every[1]]
    dist.scatter_object_list(got, every, 0)
    assert got == [every[rank]]
    dist.gather_object(every[rank], got := [None] * ranks if rank == 0 else None)
    assert rank or got == every


def check_functional():
    rank, ranks, world = dist.get_rank(), dist.get_world_size(), dist.group.WORLD
    every = torch.arange(ranks * ranks * 2.0).view(ranks, ranks, 2)
    own = every[rank].to("xpusim")
    same(functional.all_reduce(own, "avg", world) + 0, every.mean(0))
    same(functional.all_gather_tensor(own, 0, world) + 0, every.flatten(0, 1))
    same(functional.reduce_scatter_tensor(own, "sum", 0, world) + 0, every.sum(0)[rank : rank + 1])
    same(functional.all_to_all_single(own, None, None, world) + 0, every[:, rank])
    dist.all_reduce(twice := functional.all_reduce(own, "sum", world))
    same(twice + 0, ranks * every.sum(0))
    future = dist.all_reduce(own, async_op=True).get_future().then(lambda done: done.value()[0] * 2)
    same(future.wait(), 2 * every.sum(0))


def check_dtensor():
    mesh, values = init_device_mesh("xpusim", (dist.get_world_size(),)), torch.arange(256.0).view(16, 16) + 1
    rows, copies = (distribute_tensor(values, mesh, [each]) for each in (Shard(0), Replicate()))
    same(rows.redistribute(mesh, [Shard(1)]).full_tensor(), values)

    def masks(x):
        own = torch.nn.functional.dropout(x).to_local() > 0
        dist.all_gather(every := [torch.empty_like(own) for _ in range(mesh.size())], own)
        return [each.tolist() for each in every]

    torch.manual_seed(dist.get_rank())
    state, first, replicated = torch.get_rng_state(), masks(rows), masks(copies)
    assert first[0] != first[1] and replicated[0] == replicated[1] and masks(copies) != replicated
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(0)
    assert masks(rows) == first


def check_bad_arguments():
    x = torch.ones(2, device="xpusim")
    for error, words, call in (
        (ValueError, "output has 2 of", lambda: dist.all_gather_single(x, x)),
        (ValueError, "list has 1 tensors", lambda: dist.all_gather([x], x)),
        (ValueError, "cannot be split", lambda: dist.all_to_all_single(x, x, [1], [1])),
        (NotImplementedError, "ReduceOp.BXOR", lambda: dist.all_reduce(x, ReduceOp.BXOR)),
        (NotImplementedError, "torch.int16", lambda: dist.all_reduce(torch.ones(1, dtype=torch.int16))),
        (NotImplementedError, "give src", lambda: dist.recv(x)),
    ):
        with pytest.raises(error, match=words):
            call()
