"""The state of the device's random numbers, which come from the CPU's generator."""

import hashlib
from typing import Any

import torch

from xpusim.frontends.torch.devices import NAME
from xpusim.frontends.torch.internals import dtensor_state_hooks, tracked_device

_seed_and_offset: list[torch.Tensor] = []
"""What DTensor counts its draws in, as 16 bytes. It is empty until the first draw since a seed."""


def manual_seed_all(seed: int) -> None:
    _seed_and_offset.clear()


def get_rng_state(device: Any = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(state: torch.Tensor, device: Any = None) -> None:
    """It also takes a seed and an offset, which DTensor sets for one shard's draw and then undoes."""
    if state.numel() == 16:
        digest = hashlib.blake2b(bytes(state.tolist()), digest_size=8).digest()
        torch.default_generator.manual_seed(int.from_bytes(digest))
    else:
        torch.set_rng_state(state)


def serve_dtensor() -> None:
    """DTensor needs a state that is a seed and an offset. It is slow to import, so this waits for a process group."""
    read, write = dtensor_state_hooks()
    if read.original.__module__ == __name__:
        return

    def get_state(tracker: Any) -> torch.Tensor:
        if tracked_device(tracker).type != NAME:
            return read.original(tracker)
        if _seed_and_offset:
            return _seed_and_offset[0].clone()
        return torch.tensor([torch.initial_seed(), 0], dtype=torch.uint64, device="cpu").view(torch.uint8)

    def set_state(tracker: Any, state: torch.Tensor) -> None:
        if tracked_device(tracker).type == NAME:
            _seed_and_offset[:] = [state.clone()]
        else:
            write.original(tracker, state)

    read.replace(get_state)
    write.replace(set_state)
