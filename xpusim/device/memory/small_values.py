"""The values that a timing-only run keeps: those of small buffers, since programs steer by them."""

import numpy as np

from xpusim.device.memory.buffer import Buffer
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.ranges import ByteSet

MOST_KEPT_BYTES = 64 << 10


def is_kept(claim: Claim) -> bool:
    return claim.stop <= claim.buffer.size <= MOST_KEPT_BYTES


def kept_bytes(buffer: Buffer) -> np.ndarray:
    """Those of a small buffer, which start as zeros."""
    if buffer.backing is None:
        buffer.backing = np.zeros(buffer.size, np.uint8)
    return buffer.backing


def is_exact(claim: Claim) -> bool:
    """Whether it holds what it would in a full run."""
    if not is_kept(claim):
        return False
    inexact = claim.buffer.inexact
    if inexact is None:
        return True
    runs = claim.extent.edges(claim.offset)
    return np.array_equal(inexact.missing(runs), runs.ravel())


def mark(claim: Claim, *, exact: bool) -> None:
    buffer = claim.buffer
    if buffer.inexact is None:
        if exact:
            return
        buffer.inexact = ByteSet()
    if claim.extent.run_bytes is None:
        (buffer.inexact.remove if exact else buffer.inexact.add)(claim.offset, claim.stop)
    else:
        (buffer.inexact.remove_runs if exact else buffer.inexact.add_runs)(claim.extent.edges(claim.offset))


def lose(claim: Claim) -> None:
    """It is written with values that nothing computed, and so reads as zero."""
    buffer = claim.buffer
    if buffer.size > MOST_KEPT_BYTES:
        return
    mark(claim, exact=False)
    if buffer.backing is not None:
        for start, stop in claim.extent.edges(claim.offset).reshape(-1, 2):
            buffer.backing[start:stop] = 0


def inside(claim: Claim) -> np.ndarray:
    """The kept bytes of a claim with no gaps."""
    return kept_bytes(claim.buffer)[claim.offset : claim.stop]


def carry(source: Claim, target: Claim) -> None:
    """A copy from one place on a device to another."""
    if not (is_kept(source) and is_kept(target)):
        lose(target)
        return
    exact = is_exact(source)
    inside(target)[:] = inside(source)
    mark(target, exact=exact)
