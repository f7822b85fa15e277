"""torch's collectives as BKCL calls. The library takes dense device memory, so any other tensor goes through a copy."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.distributed import ReduceOp

from xpusim import bkcl
from xpusim.device.calls import check
from xpusim.device.issuer import issued_by
from xpusim.device_api.bkcl.constants import DTYPE_NAMES, BKCLDataType, BKCLOp
from xpusim.frontends.torch.aten import Tensors
from xpusim.frontends.torch.storage import on_device
from xpusim.frontends.torch.streams import Stream
from xpusim.schema.arguments import expect

_TYPES = {getattr(torch, name): member for member, name in DTYPE_NAMES.items()}
_OPERATIONS = {
    "SUM": BKCLOp.BKCL_ADD,
    "AVG": BKCLOp.BKCL_ADD,
    "PREMUL_SUM": BKCLOp.BKCL_ADD,
    "PRODUCT": BKCLOp.BKCL_PRODUCT,
    "MIN": BKCLOp.BKCL_MIN,
    "MAX": BKCLOp.BKCL_MAX,
}


@contextlib.contextmanager
def as_a_group() -> Iterator[None]:
    check(bkcl.bkcl_group_start())
    try:
        yield
    finally:
        check(bkcl.bkcl_group_end())


class Collectives:
    """One rank's calls on the current stream, which is `stream`. Make them inside `together`."""

    def __init__(self, comm: int, rank: int, ranks: int, stream: Stream, is_alone: bool) -> None:
        self._comm, self._rank, self._ranks, self._is_alone = comm, rank, ranks, is_alone
        self._device, self._stream = stream.device, stream.stream_id
        self._held: list[torch.Tensor] = []
        self._calls: list[Callable[[], int]] = []
        self._afterwards: list[Callable[[], Any]] = []
        self.downloads: list[Callable[[], Any]] = []
        """They bring results to the CPU's tensors, and so block."""

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Nothing is posted until every call's arguments have passed."""
        yield
        with issued_by("torch"), as_a_group() if len(self._calls) > 1 else contextlib.nullcontext():
            for call in self._calls:
                check(call())
        for step in self._afterwards:
            step()

    def all_reduce(self, x: torch.Tensor, op: Any) -> None:
        values = self._target(x, keeps=True)
        self._reduce(bkcl.bkcl_all_reduce, values, values, op)

    def reduce(self, x: torch.Tensor, op: Any, root: int) -> None:
        values = self._target(x, keeps=True) if root == self._rank else self._source(x)
        self._reduce(bkcl.bkcl_reduce, values, values if root == self._rank else None, op, root)

    def reduce_scatter(self, out: torch.Tensor, x: torch.Tensor | Tensors, op: Any) -> None:
        if not isinstance(x, torch.Tensor):
            self._check_list("the input list", x, out)
            if any(each.numel() != x[0].numel() for each in x):
                for root, each in enumerate(x):
                    target = self._target(out) if root == self._rank else None
                    self._reduce(bkcl.bkcl_reduce, self._source(each), target, op, root)
                return
            x = torch.cat([self._source(each).view(-1) for each in x])
        self._check_whole("input", x, out)
        self._reduce(bkcl.bkcl_reduce_scatter, self._source(x), self._target(out), op)

    def broadcast(self, x: torch.Tensor, root: int) -> None:
        values = self._source(x) if root == self._rank else self._target(x)
        self._call(bkcl.bkcl_broadcast, values, values, *_counted(values), root)

    def all_gather(self, out: torch.Tensor | Tensors, x: torch.Tensor) -> None:
        values = self._source(x)
        if isinstance(out, torch.Tensor):
            self._check_whole("output", out, x)
            whole = self._target(out)
        else:
            self._check_list("the output list", out, x)
            if any(each.numel() != x.numel() for each in out):
                for root, each in enumerate(out):
                    self._call(bkcl.bkcl_broadcast, values, self._target(each), *_counted(each), root)
                return
            whole = values.new_empty(self._ranks, x.numel())
            # Alone, the parts are all this rank's, and each may be small enough to keep though the whole is not.
            self._spread(values.view(-1).expand_as(whole) if self._is_alone and on_device(x) else whole, out)
        count, kind = _counted(values)
        self._call(bkcl.bkcl_all_gather, values, count, whole, kind)

    def all_to_all_single(self, out: torch.Tensor, x: torch.Tensor, out_rows: list[int], in_rows: list[int]) -> None:
        expect(out.dtype == x.dtype, f"the output is {out.dtype}, but the input is {x.dtype}")
        sent, received = self._blocks("input", x, in_rows), self._blocks("output", out, out_rows)
        source, target, kind = self._source(x), self._target(out), _counted(x)[1]
        if not (in_rows or out_rows):
            expect(sent == received, f"the output has {out.numel()} elements, but the input has {x.numel()}")
            self._call(bkcl.bkcl_all_to_all, source, sent[0], target, kind)
            return
        tables = [table for counts in (sent, received) for table in (counts, [0, *itertools.accumulate(counts[:-1])])]
        tables_on_device = [torch.tensor(table, device=self._device) for table in tables]
        self._call(bkcl.bkcl_all_to_all_v, source, *tables_on_device[:2], kind, target, *tables_on_device[2:], kind)

    def all_to_all(self, outs: Tensors, inputs: Tensors) -> None:
        self._check_list("the input list", inputs)
        self._check_list("the output list", outs, inputs[self._rank])
        for peer, (out, x) in enumerate(zip(outs, inputs)):
            self._pass(out, x, peer)

    def gather(self, outs: Tensors, x: torch.Tensor, root: int) -> None:
        if root != self._rank:
            self.send(x, root)
            return
        self._check_list("the gather list", outs, x)
        for peer, out in enumerate(outs):
            self._pass(out, x if peer == root else None, peer)

    def scatter(self, out: torch.Tensor, inputs: Tensors, root: int) -> None:
        if root != self._rank:
            self.recv(out, root)
            return
        self._check_list("the scatter list", inputs, out)
        for peer, x in enumerate(inputs):
            self._pass(out if peer == root else None, x, peer)

    def send(self, x: torch.Tensor, peer: int) -> None:
        count, kind = _counted(x)
        self._call(bkcl.bkcl_send, self._source(x), count, peer, kind)

    def recv(self, out: torch.Tensor, peer: int) -> None:
        count, kind = _counted(out)
        self._call(bkcl.bkcl_recv, self._target(out), count, peer, kind)

    def _pass(self, out: torch.Tensor | None, x: torch.Tensor | None, peer: int) -> None:
        if peer == self._rank and out is not None and x is not None:
            if out.data_ptr() != x.data_ptr():
                self._target(out).view(-1).copy_(self._source(x).view(-1))
            return
        if x is not None:
            self.send(x, peer)
        if out is not None:
            self.recv(out, peer)

    def _reduce(self, function: Any, source: torch.Tensor, target: torch.Tensor | None, op: Any, *root: int) -> None:
        """The library has no average, so that is a sum and a division."""
        name, dtype = op.op.name, source.dtype
        if name not in _OPERATIONS or not (dtype in _TYPES or dtype == torch.bool):
            raise NotImplementedError(f"BKCL cannot reduce {dtype} with ReduceOp.{name}")
        if dtype == torch.bool:
            expect(name not in ("AVG", "PREMUL_SUM"), f"ReduceOp.{name} makes no sense for {dtype}")
            name = "MAX" if name == "SUM" else name
        if name == "PREMUL_SUM":
            source = source * ReduceOp.__getstate__(op)[1]  # type: ignore[index]
        elif name == "AVG" and dtype == torch.float16:  # The sum could overflow.
            source = source / self._ranks
        elif name == "AVG" and target is not None:
            rounding = None if dtype.is_floating_point else "trunc"
            self._on_arrival(functools.partial(target.div_, self._ranks, rounding_mode=rounding))
        count, kind = _counted(source if target is None else target)
        self._call(function, source, target, count, kind, _OPERATIONS[name], *root)

    def _call(self, function: Any, *arguments: Any) -> None:
        self._held += [each for each in arguments if isinstance(each, torch.Tensor)]
        plain = (each.data_ptr() if isinstance(each, torch.Tensor) else each for each in arguments)
        self._calls.append(functools.partial(function, self._comm, *plain, self._stream))

    def _on_arrival(self, step: Callable[[], Any]) -> None:
        """It comes before the copies out of the targets."""
        self._afterwards.insert(0, step)

    def _source(self, x: torch.Tensor) -> torch.Tensor:
        return x.to(self._device).resolve_neg().contiguous()

    def _target(self, out: torch.Tensor, *, keeps: bool = False) -> torch.Tensor:
        """Where to put what `out` is to get. With `keeps`, it starts with the values of `out`."""
        if on_device(out) and out.is_contiguous() and not out.is_neg():
            return out
        values = self._source(out) if keeps else torch.empty(out.shape, dtype=out.dtype, device=self._device)
        (self._afterwards if on_device(out) else self.downloads).append(functools.partial(out.copy_, values))
        return values

    def _spread(self, whole: torch.Tensor, outs: Tensors) -> None:
        def spread() -> None:
            for out, row in zip(outs, whole.to(outs[0].device)):
                out.copy_(row.view(out.shape))

        (self._afterwards if on_device(outs[0]) else self.downloads).append(spread)

    def _check_whole(self, name: str, whole: torch.Tensor, part: torch.Tensor) -> None:
        has, needs = f"{whole.numel()} of {whole.dtype}", f"{self._ranks * part.numel()} of {part.dtype}"
        expect(has == needs, f"the {name} has {has}, but {self._ranks} ranks need {needs}")

    def _check_list(self, name: str, tensors: Tensors, own: torch.Tensor | None = None) -> None:
        expect(len(tensors) == self._ranks, f"{name} has {len(tensors)} tensors, but there are {self._ranks} ranks")
        if own is not None:
            expect(all(each.dtype == own.dtype for each in tensors), f"each tensor of {name} must be {own.dtype}")
            size = tensors[self._rank].numel()
            expect(size == own.numel(), f"this rank's tensor in {name} has {size} elements, not {own.numel()}")

    def _blocks(self, name: str, x: torch.Tensor, rows: list[int]) -> list[int]:
        """The count for each rank, in the type that `x` travels as."""
        expect(x.ndim, f"the {name} has no dimension to split")
        rows = rows or [len(x) // self._ranks] * self._ranks
        fits = len(rows) == self._ranks and sum(rows) == len(x) and min(rows) >= 0
        expect(fits, f"the {name}'s {len(x)} rows cannot be split as {rows} among {self._ranks} ranks")
        return [count * math.prod(x.shape[1:]) * (1 if x.dtype in _TYPES else x.itemsize) for count in rows]


def _counted(x: torch.Tensor) -> tuple[int, BKCLDataType]:
    """A type that the library lacks travels as bytes."""
    return (x.numel(), _TYPES[x.dtype]) if x.dtype in _TYPES else (x.nbytes, BKCLDataType.BKCL_UINT8)
