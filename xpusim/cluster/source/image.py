"""A file's device code, as it is embedded in the host's object."""

import ctypes
import functools
import hashlib
import struct
from typing import NamedTuple

_FORMAT = b"xpusim\0\1"
"""Raise its last byte when objects that are already compiled would no longer run."""
_HEADER = struct.Struct("<8s16sB?6xQ")


class Image(NamedTuple):
    bitcode: bytes
    generation: int
    fixes_fences: bool
    """Whether it was compiled with `-mllvm -fix-mfence=all`."""

    def packed(self) -> bytes:
        digest = hashlib.sha256(self.bitcode).digest()[:16]
        return _HEADER.pack(_FORMAT, digest, self.generation, self.fixes_fences, len(self.bitcode)) + self.bitcode


def image_at(address: int) -> Image | None:
    """A copy, which outlives the library that holds it. It is None if another release of xpusim compiled it."""
    return _copied(address, ctypes.string_at(address, _HEADER.size))


@functools.lru_cache(maxsize=1024)
def _copied(address: int, header: bytes) -> Image | None:
    """The header's digest tells it from an earlier library's at the same address."""
    format, _, generation, fixes_fences, size = _HEADER.unpack(header)
    if format != _FORMAT:
        return None
    return Image(ctypes.string_at(address + _HEADER.size, size), generation, fixes_fences)
