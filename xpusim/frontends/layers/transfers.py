"""The record of a row that is a copy or a collective."""

from typing import Any, get_args

from xpusim.frontends.layers.row import MAX_LENGTH, Row
from xpusim.schema.records import ALONE, MAX_RANKS, Access, Collective, CollectiveKind, Copy, Direction

_COPIES = ("xpu_memcpy", "xpu_memcpy_async", "xpu_memcpy_peer")
_COLLECTIVES = [kind for kind in get_args(CollectiveKind) if kind != "barrier"]


def transfer_of(op: str, row: Row) -> Copy | Collective | None:
    """None if it is neither. xdnn has a `copy` and a `broadcast` too, and the row's columns tell them apart."""
    if op == "copy" and "bytes" in row:
        op = "memcpy"
    if (name := f"xpu_{op.removeprefix('xpu_')}") in _COPIES:
        return _copy(name, row)
    if (kind := op.removeprefix("bkcl_")) in _COLLECTIVES and (op != "broadcast" or "ranks" in row):
        return _collective(kind, row)
    return None


def _copy(name: str, row: Row) -> Copy:
    size, is_peer = row.whole("bytes", 1, MAX_LENGTH), name == "xpu_memcpy_peer"
    directions = ["peer"] if is_peer else get_args(Direction)
    direction: Any = "peer" if is_peer and "direction" not in row else row.choice("direction", directions)
    target, source = Access("dst", 0, size, "write"), Access("src", 1, size, "read")
    operands = {"host_to_device": (target,), "device_to_host": (source,)}.get(direction, (target, source))
    pinned = row.flag("pinned") and len(operands) == 1
    blocking = name != "xpu_memcpy_async"
    return Copy(name, 0, 0, "", direction, size, operands, blocking, pinned, 1 if direction == "peer" else None)


def _collective(kind: Any, row: Row) -> Collective:
    """The part of rank 0, which is the root if there is one."""
    is_between_two = kind in ("send", "recv")
    size = row.whole("bytes", 1, MAX_LENGTH)
    ranks = 2 if is_between_two and "ranks" not in row else row.whole("ranks", 1 + is_between_two, MAX_RANKS)
    sent = Access("sendbuf", 0, size // ranks if kind == "all_gather" else size, "read")
    received = Access("recvbuf", 1, size // ranks if kind == "reduce_scatter" else size, "write")
    operands = {"send": (sent,), "recv": (received,)}.get(kind, (sent, received))
    peer = 1 if is_between_two else 0 if kind in ("reduce", "broadcast") else None
    return Collective(f"bkcl_{kind}", 0, 0, "", kind, f"{ALONE}0", 0, ranks, 0, size, operands, peer=peer)
