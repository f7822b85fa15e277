"""A correct program for two ranks, as torchrun starts it."""

import os

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

import xpusim
from tests.torch_frontend.ranks import collectives, training
from xpusim.frontends.torch import configure


def compressed(model):
    model = training.data_parallel(model, gradient_as_bucket_view=True)
    model.register_comm_hook(None, fp16_compress_hook)
    return model


class OwnForward(torch.nn.Sequential):
    """Under DDP, torch compiles none of its own modules' code."""

    def forward(self, x):
        return self[1](self[0](x))


def compiled(spread):
    return lambda model: torch.compile(spread(OwnForward(*model)), backend="aot_eager")


def with_unused(model, **options):
    model.unused = torch.nn.Parameter(torch.ones(2, device="xpusim"))
    return training.data_parallel(model, **options)


configure(tgemm="float32")
rank = int(os.environ["LOCAL_RANK"])
dist.init_process_group("bkcl", device_id=torch.device("xpusim", rank))
init_device_mesh("xpusim", (2,))
assert torch.xpusim.current_device() == rank
torch.xpusim.set_device(rank)
dist.barrier()
for case in (
    (f"xpusim:{rank}", torch.float32, False, False),
    ("xpusim", torch.float16, True, True),
    ("xpusim", torch.int64, True, False),
    ("xpusim", torch.bool, False, False),
    ("xpusim", torch.int16, False, False),
    ("cpu", torch.float32, True, True),
):
    collectives.check_tensors(*case)
collectives.check_uneven()
collectives.check_objects()
collectives.check_functional()
collectives.check_dtensor()
collectives.check_bad_arguments()
for name, spread, shares in (
    ("DDP", training.data_parallel, 2),
    ("tensor parallel", training.tensor_parallel, 1),
    ("FSDP2", training.sharded, 2),
):
    with xpusim.span(name):
        training.check_losses(spread, shares)
for spread, shares in ((DistributedDataParallel, 2), (training.tensor_parallel, 1), (training.sharded, 2)):
    training.check_losses(compiled(spread), shares)
training.check_pipeline()
training.check_losses(lambda model: with_unused(model, find_unused_parameters=True), 2)
training.check_losses(lambda model: with_unused(model, static_graph=True), 2)
training.check_losses(compressed, 2, tolerance=1e-3)
training.check_batch_norm((3, 2, 4), [2, 5])
training.check_batch_norm((3,), [4, 1], affine=False, track_running_stats=False)

with xpusim.simulate(timing_only=True, trace=os.devnull):
    torch.xpusim.set_device(rank)
    collectives.check_objects()
    for spread in (training.data_parallel, training.sharded):
        training.train(spread(training.blocks(256).to("xpusim")), torch.ones(3, 2, 4, 256, device="xpusim"))
dist.barrier()
dist.destroy_process_group()
print(f"rank {rank} passed")
