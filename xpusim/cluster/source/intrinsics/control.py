"""A core's identity, DMA, fences, barriers and the lock."""

from collections.abc import Iterator
from itertools import product

from xpusim.cluster.machine.description import SiteKind
from xpusim.cluster.source.intrinsics.intrinsic import Expander, Intrinsic
from xpusim.cluster.source.ir.model import Instruction, Value
from xpusim.cluster.source.ir.types import VOID
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.kernels.cluster import addresses, dma, fences, scheduler, waits
from xpusim.kernels.cluster.layout import FULL_FENCE, GLOBAL_FENCE, LOCAL_FENCE, SHARED_FENCE, Element, Space
from xpusim.kernels.cluster.raw import Service

SPACES = {"lm": Space.LOCAL, "sm": Space.SHARED, "gsm": Space.GROUP}
_FENCES = {"lm": LOCAL_FENCE, "sm": SHARED_FENCE, "gm": GLOBAL_FENCE}


def _calling(service: Service, *fixed: int) -> Expander:
    def expand(emit: Emitter, call: Instruction) -> Value | None:
        result = emit.service(service, *fixed, *call.operands)
        return None if call.type is VOID else emit.from_word(result, call.type)

    return expand


def _dma(memory: str, is_incoming: bool, is_blocking: bool) -> Intrinsic:
    def expand(emit: Emitter, call: Instruction) -> None:
        *ends, size = call.operands
        pointers = [emit.service(addresses.pointer_at, Element.uint8, end) for end in ends]
        emit.service(dma.dma, SPACES[memory], is_incoming, is_blocking, *pointers, size)

    name = (f"gm2{memory}" if is_incoming else f"{memory}2gm").upper() + "_ASYNC" * (not is_blocking)
    kind = SiteKind.DMA if is_blocking else SiteKind.ASYNC_DMA
    return Intrinsic("void", name, "const void* source, const void* target, int bytes", expand, kind)


def intrinsics() -> Iterator[Intrinsic]:
    for which in scheduler.Identity:
        yield Intrinsic("int", which.name, "", _calling(scheduler.identity, which))
    yield from (_dma(*each) for each in product(SPACES, (True, False), (True, False)))
    yield Intrinsic("void", "mfence", "", _calling(fences.fence, FULL_FENCE))
    for suffix in ("lm", "sm", "gm", "lm_sm", "lm_gm", "sm_gm"):
        mask = sum(_FENCES[memory] for memory in suffix.split("_"))
        yield Intrinsic("void", f"mfence_{suffix}", "", _calling(fences.fence, mask))
    yield Intrinsic("void", "sync_all", "", _calling(waits.barrier))
    yield Intrinsic("void", "sync_cluster", "", _calling(waits.barrier))
    yield Intrinsic("void", "sync_local", "", _calling(waits.own_group_barrier))
    yield Intrinsic("void", "sync_group", "int mask", _calling(waits.groups_barrier))
    yield Intrinsic("void", "ticket_lock_mix", "", _calling(waits.lock), scalar_ops=3)
    yield Intrinsic("void", "ticket_unlock_mix", "", _calling(waits.unlock), scalar_ops=1)
