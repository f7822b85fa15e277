"""The methods that torch calls on a process group, and the stream that each goes on."""

# The stubs also list shorthands, which torch itself never calls.
# mypy: disable-error-code="override, assignment"

import contextlib
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import torch
import torch.distributed as dist

from xpusim import bkcl
from xpusim.device.calls import check
from xpusim.device.current import current_state
from xpusim.device.issuer import issued_by
from xpusim.device.memory.small_values import MOST_KEPT_BYTES
from xpusim.device_api.native import leave_first_call_mark
from xpusim.frontends.torch import randomness
from xpusim.frontends.torch.aten import Tensors
from xpusim.frontends.torch.devices import common_index
from xpusim.frontends.torch.distributed.collectives import Collectives, as_a_group
from xpusim.frontends.torch.distributed.membership import Membership
from xpusim.frontends.torch.distributed.work import Work
from xpusim.frontends.torch.internals import is_subclass, tree_leaves, tree_map_only
from xpusim.frontends.torch.storage import on_device
from xpusim.frontends.torch.streams import current_stream, default_stream

BACKEND = "bkcl"
_CARRYING_OBJECTS = ("broadcast", "all_gather", "gather", "scatter", "send", "recv")


class _Step(NamedTuple):
    method: Callable[..., None]
    arguments: tuple[Any, ...]


def _step(method: Callable[..., None], *arguments: Any) -> _Step:
    return _Step(method, tree_map_only(torch.Tensor, _plain, arguments))


class ProcessGroupBKCL(dist.ProcessGroup):
    """As with NCCL, an asynchronous collective goes on the group's own stream, and any other on the current one."""

    def __init__(self, options: Any, backend_options: Any = None) -> None:
        super().__init__(options.group_rank, options.group_size)  # type: ignore[call-arg]
        self._name = self._description = ""
        self._batch: list[_Step] | None = None
        self._membership = Membership(options)
        randomness.serve_dtensor()
        leave_first_call_mark()  # To `xpusim run`, torchrun is an executable that would seem to have made no calls.

    def getBackendName(self) -> str:
        return BACKEND

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def _get_backend(self, device: torch.device) -> Any:
        """torch asks it what it can do."""
        return types.SimpleNamespace(supports_splitting=False, supports_coalescing=False, name=self.getBackendName)

    def shutdown(self) -> None:
        self._membership.end(aborts=False)

    def abort(self) -> None:
        self._membership.end(aborts=True)

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        opts = _reducing(opts)
        return self._run([_step(Collectives.all_reduce, x, opts.reduceOp) for x in tensors], tensors, opts.asyncOp)

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        steps = [_step(Collectives.reduce, x, opts.reduceOp, opts.rootRank) for x in tensors]
        return self._run(steps, tensors, opts.asyncOp)

    def broadcast(self, tensors: Tensors, opts: Any) -> Work:
        roots = [self.rank() if self._membership.is_alone and _steers(x) else opts.rootRank for x in tensors]
        return self._run([_step(Collectives.broadcast, *each) for each in zip(tensors, roots)], tensors, opts.asyncOp)

    def allgather(self, outs: Sequence[Any], inputs: Tensors, opts: Any = None) -> Work:
        steps = [_step(Collectives.all_gather, *each) for each in zip(outs, inputs, strict=True)]
        return self._run(steps, tree_leaves(outs), opts is None or opts.asyncOp)

    all_gather_single_coalesced = allgather

    def all_gather_single(self, out: torch.Tensor, x: torch.Tensor, opts: Any = None) -> Work:
        return self.allgather([out], [x], opts)

    def reduce_scatter(self, outs: Tensors, inputs: Sequence[Any], opts: Any = None) -> Work:
        opts = _reducing(opts)
        steps = [_step(Collectives.reduce_scatter, *each, opts.reduceOp) for each in zip(outs, inputs, strict=True)]
        return self._run(steps, outs, opts.asyncOp)

    reduce_scatter_single_coalesced = reduce_scatter

    def reduce_scatter_single(self, out: torch.Tensor, x: torch.Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter([out], [x], opts)

    def all_to_all_single(self, out: torch.Tensor, x: torch.Tensor, out_rows: Any, in_rows: Any, opts: Any) -> Work:
        step = _step(Collectives.all_to_all_single, out, x, list(out_rows), list(in_rows))
        return self._run([step], [out], opts.asyncOp)

    def alltoall(self, outs: Tensors, inputs: Tensors, opts: Any) -> Work:
        return self._run([_step(Collectives.all_to_all, outs, inputs)], outs, opts.asyncOp)

    def gather(self, outs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Work:
        listed = outs[0] if outs else []
        return self._run([_step(Collectives.gather, listed, inputs[0], opts.rootRank)], listed, opts.asyncOp)

    def scatter(self, outs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Work:
        listed = inputs[0] if inputs else []
        return self._run([_step(Collectives.scatter, outs[0], listed, opts.rootRank)], outs, opts.asyncOp)

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work | None:
        """Sends meet their receives in order, and as with NCCL the tag means nothing."""
        return self._run_or_batch([_step(Collectives.send, x, peer) for x in tensors], tensors, peer)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work | None:
        return self._run_or_batch([_step(Collectives.recv, x, peer) for x in tensors], tensors, peer)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> NoReturn:
        raise NotImplementedError("BKCL cannot receive from any rank: give src")

    @issued_by("torch")
    def barrier(self, opts: Any = None) -> Work:
        """The library's barrier is on the default stream. In a group it leaves the host free until the wait."""
        communicator = self._membership.communicator()
        stream = default_stream(communicator.choose_device(None))
        if (current := current_stream(stream.device_index)).stream_id:
            stream.wait_stream(current)
        with as_a_group():
            check(bkcl.bkcl_barrier(communicator.handle))
        return Work(stream, [], [stream.synchronize], is_async=False)

    @contextlib.contextmanager
    def batching(self) -> Iterator[list[dist.Work]]:
        """The block's sends and receives are posted together when it ends, and the list then gets their work."""
        steps: list[_Step] = []
        works: list[dist.Work] = []
        try:
            self._batch = steps
            yield works
        finally:
            self._batch = None
        works.append(self._run(steps, [step.arguments[0] for step in steps], is_async=True))

    def _run_or_batch(self, steps: list[_Step], tensors: Tensors, peer: int) -> Work | None:
        if self._batch is None:
            return self._run(steps, tensors, is_async=True, peer=peer)
        self._batch += steps
        return None

    def _run(self, steps: list[_Step], result: Tensors, is_async: bool, peer: int | None = None) -> Work:
        communicator = self._membership.communicator()
        stream = current = current_stream(communicator.choose_device(common_index(steps)))
        if is_async:
            stream = communicator.stream(peer)
            stream.wait_stream(current)
        collectives = Collectives(communicator.handle, self.rank(), self.size(), stream, self._membership.is_alone)
        with stream, collectives.together():
            for step in steps:
                for piece in _pieces(step, self.size()):
                    piece.method(collectives, *piece.arguments)
        return Work(stream, list(result), collectives.downloads, is_async=is_async)


def _reducing(opts: Any) -> Any:
    return dist.AllreduceOptions() if opts is None else opts


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    """Its memory, which autograd does not watch. A functional collective's result is waited for first."""
    if hasattr(tensor, "trigger_wait"):
        tensor = tensor.trigger_wait()
    if is_subclass(tensor) or tensor.layout != torch.strided:
        raise TypeError(f"BKCL takes plain dense tensors, not a {type(tensor).__name__} with layout {tensor.layout}")
    return tensor.data


def _steers(x: torch.Tensor) -> bool:
    """Small integers that this rank has worked out too, as DDP's buckets. Alone, it takes them for the root's."""
    if x.is_floating_point() or not on_device(x) or not 0 < x.nbytes <= MOST_KEPT_BYTES:
        return False
    buffer = current_state().memory.buffer_at(x.data_ptr())
    return buffer is not None and buffer.written.prefix >= x.data_ptr() - buffer.address + x.nbytes


def _pieces(step: _Step, ranks: int) -> list[_Step]:
    """A pickled object must arrive, so in a timing-only run it goes in pieces that are small enough to be kept."""
    if not current_state().settings.timing_only or step.method.__name__ not in _CARRYING_OBJECTS:
        return [step]
    tensors = [each for each in tree_leaves(step.arguments) if isinstance(each, torch.Tensor)]
    if not all(each.is_cpu and each.dtype == torch.uint8 and each.shape == (tensors[0].numel(),) for each in tensors):
        return [step]
    length = max(MOST_KEPT_BYTES // (ranks if step.method is Collectives.all_gather else 1), 1)

    def piece(start: int) -> _Step:
        return _Step(step.method, tree_map_only(torch.Tensor, lambda x: x[start : start + length], step.arguments))

    return [piece(start) for start in range(0, max(len(tensors[0]), 1), length)]
