"""The process group "bkcl" for `torch.distributed`."""

from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from xpusim.frontends.torch import pinned
from xpusim.frontends.torch.devices import NAME
from xpusim.frontends.torch.distributed import batch_norm  # noqa: F401
from xpusim.frontends.torch.distributed.group import BACKEND, ProcessGroupBKCL
from xpusim.frontends.torch.internals import START_DDP, check_sends_and_receives


def _batch_isend_irecv(p2p_op_list: list[dist.P2POp], _original: Any = dist.batch_isend_irecv) -> list[dist.Work]:
    """torch posts them together only for a group that is written in C++, and one at a time they could deadlock."""
    check_sends_and_receives(p2p_op_list)
    group = p2p_op_list[0].group or dist.group.WORLD
    if not isinstance(group, ProcessGroupBKCL):
        return _original(p2p_op_list)
    with group.batching() as works:
        _original(p2p_op_list)
    return works


def _start_ddp(ddp: Any, *arguments: Any) -> None:
    """With either option, DDP tells the other ranks which parameters it used, from pinned memory."""
    if ddp.device_type == NAME and (ddp.find_unused_parameters or ddp.static_graph or arguments[-1]):
        pinned.let_torch_allocate_pinned()
    START_DDP.original(ddp, *arguments)


START_DDP.replace(_start_ddp)
dist.Backend.register_backend(BACKEND, ProcessGroupBKCL, extended_api=True, devices=[NAME, "cpu"])
for _module in (dist, distributed_c10d):
    setattr(_module, "batch_isend_irecv", _batch_isend_irecv)  # noqa: B010
