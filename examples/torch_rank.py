"""One rank's part of a PyTorch step on 16 cards, with every kind of collective. It plays that rank alone."""

import torch
import torch.distributed as dist
from torch import nn

import xpusim
from xpusim.frontends.torch import module_spans

WIDTH = 64

with xpusim.simulate("p800", timing_only=True) as sim:
    dist.init_process_group("bkcl", rank=0, world_size=16)
    replicas = dist.new_group([0, 8])  # One card of each node.

    model = nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False), nn.Softmax(-1)).to("xpusim")
    x = torch.ones(2, WIDTH).to("xpusim")
    with module_spans(model):
        model(x).backward(x)
    dist.all_reduce(model[0].weight.grad, group=replicas)

    y = torch.empty_like(x)
    dist.broadcast(x, 0, group=replicas)
    dist.reduce(x, 0, group=replicas)
    dist.reduce_scatter_single(y[:1], x, group=replicas)
    dist.all_gather_single(y, x[:1], group=replicas)
    dist.all_to_all_single(y, x, group=replicas)
    dist.send(x, 1)
    dist.recv(y, 1)
    dist.barrier()
    dist.destroy_process_group()
print(f"the step takes an estimated {sim.elapsed_us:.0f} us")
