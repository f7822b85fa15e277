"""BKCL's functions, called with C's arguments."""

import ctypes
import os
import time
from collections.abc import Callable
from typing import Any

from xpusim.device.calls import set_last_error
from xpusim.device.memory.addresses import owner_of
from xpusim.device_api.bkcl import public
from xpusim.device_api.bkcl.communicators import BKCL_CODES
from xpusim.device_api.bkcl.links import LinkThread
from xpusim.device_api.bkcl.setup import MAX_REAL_RANKS
from xpusim.device_api.bkcl.threads import only_links_remain
from xpusim.device_api.native import embedded
from xpusim.device_api.native.handlers import READERS, Handler, adapted
from xpusim.device_api.native.prototypes import BKCL

_LOOK_EVERY_SECONDS = 0.25
_watcher_of: dict[int, object] = {}
"""A mark for each process that has a thread in `_exit_after_the_last_thread`. Whoever sets the mark starts it."""


def handler(name: str) -> Handler:
    readers = READERS | {"const BKCLUniqueId*": _read_id}
    return adapted(name, _OWN.get(name) or getattr(public, name), BKCL[name], BKCL_CODES, readers)


def _read_id(address: int) -> bytes | None:
    return ctypes.string_at(address, public.BKCL_UNIQUE_ID_BYTES) if address and owner_of(address) is None else None


def _init_rank(rank: int, nranks: int, id: bytes) -> tuple[int, int | None]:
    if embedded.is_prepared() and _watcher_of.setdefault(os.getpid(), mine := object()) is mine:
        LinkThread(_exit_after_the_last_thread)
    return public.bkcl_init_rank(rank, nranks, id)


def _init_all(count: int, devices: int) -> tuple[int, list[int]]:
    """After a failure `comms` is left alone, since `count` may not be its length."""
    if owner_of(devices) is not None:
        set_last_error("bkcl_comm_init_all: devices must point to host memory")
        return BKCL_CODES.invalid_parameter, []
    is_readable = devices and 0 < count <= MAX_REAL_RANKS
    listed = (ctypes.c_int * count).from_address(devices)[:] if is_readable else None
    code, comms = public.bkcl_comm_init_all(count, listed)
    return code, comms or []


def _exit_after_the_last_thread() -> None:
    """If `main` ends in `pthread_exit`, the threads that listen to other ranks would keep the process alive."""
    while not only_links_remain():
        time.sleep(_LOOK_EVERY_SECONDS)
    ctypes.CDLL(None).exit(0)


_OWN: dict[str, Callable[..., Any]] = {"bkcl_init_rank": _init_rank, "bkcl_comm_init_all": _init_all}
