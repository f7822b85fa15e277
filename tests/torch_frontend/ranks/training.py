"""One small model, spread over ranks in each way that torch offers."""

import copy

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

STEPS = 3


def blocks(width):
    def block():
        return nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    return nn.Sequential(block(), block())


def data_parallel(model, **options):
    return DistributedDataParallel(model, **{"bucket_cap_mb": model[0][0].weight.nbytes / 2**20, **options})


def tensor_parallel(model, mesh=None):
    mesh = mesh or init_device_mesh("xpusim", (dist.get_world_size(),))
    return parallelize_module(model, mesh, {"*.0": ColwiseParallel(), "*.2": RowwiseParallel()})


def sharded(model, mesh=None):
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return model


def sharded_and_split(model, split=2):
    mesh = init_device_mesh("xpusim", (dist.get_world_size() // split, split), mesh_dim_names=("data", "tensor"))
    return sharded(tensor_parallel(model, mesh["tensor"]), mesh["data"])


def train(model, batches):
    optimiser, losses = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5), []
    for x, y in batches:
        optimiser.zero_grad()
        losses.append(nn.functional.mse_loss(model(x), y))
        losses[-1].backward()
        optimiser.step()
    return torch.stack(losses).detach()


def check_losses(spread, shares, tolerance=1e-5):
    """The batch is split in `shares`. Their mean loss must be that of one CPU with the whole batch."""
    torch.manual_seed(0)
    model, batches = blocks(8), torch.randn(STEPS, 2, 4, 8)
    own = batches.chunk(shares, 2)[dist.get_rank() * shares // dist.get_world_size()]
    losses = train(spread(copy.deepcopy(model).to("xpusim")), own.to("xpusim"))
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    torch.testing.assert_close(losses.cpu(), train(model, batches), rtol=tolerance, atol=0)


def check_pipeline():
    """Each of two ranks has one block, and must get one CPU's gradients for it."""
    torch.manual_seed(0)
    model, (x, y), rank = blocks(8), torch.randn(2, 4, 8), dist.get_rank()
    own, device = copy.deepcopy(model[rank]).to("xpusim"), torch.device("xpusim", rank)
    given, returned = (torch.zeros(2, 8, requires_grad=needs) for needs in (rank > 0, True))
    stage = PipelineStage(own, rank, 2, device, input_args=given, output_args=returned)
    schedule = Schedule1F1B(stage, 2, loss_fn=nn.functional.mse_loss)
    if rank == 0:
        schedule.step(x.to(device))
    else:
        schedule.step(target=y.to(device))
    nn.functional.mse_loss(model(x), y).backward()
    got, wanted = ([each.grad.cpu() for each in block.parameters()] for block in (own, model[rank]))
    torch.testing.assert_close(got, wanted)


def check_batch_norm(shape, rows, **options):
    """The ranks have these numbers of `rows`. Together they must act as one CPU with the whole batch."""
    torch.manual_seed(0)
    x, gradient = torch.randn(2, sum(rows), *shape) * 3 + 1
    whole = (nn.BatchNorm2d if len(shape) == 3 else nn.BatchNorm1d)(shape[0], **options)
    for parameter in whole.parameters():
        nn.init.normal_(parameter)
    spread = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)).to("xpusim")

    def own(tensor):
        return tensor.detach().split(rows)[dist.get_rank()]

    own_x = own(x).to("xpusim").requires_grad_()
    y, own_y = whole(x.requires_grad_()), spread(own_x)
    y.backward(gradient)
    own_y.backward(own(gradient).to("xpusim"))
    for parameter in spread.parameters():
        dist.all_reduce(parameter.grad)
    got = [own_y, own_x.grad, *spread.buffers(), *(each.grad for each in spread.parameters())]
    wanted = [own(y), own(x.grad), *whole.buffers(), *(each.grad for each in whole.parameters())]
    torch.testing.assert_close([each.cpu() for each in got], wanted, rtol=1e-5, atol=1e-5)
