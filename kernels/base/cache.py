"""The disk cache of compiled kernels.

Numba's own cache writes beside the sources, misses edits to a helper in another file, and numbers its
files in a way that two processes can race on. Here a file's name is a hash of everything that shapes its code.
"""

import contextlib
import functools
import hashlib
import os
import sys
import uuid
from pathlib import Path

import numba
import platformdirs

from xpusim.kernels.base.numba_internals import Cache
from xpusim.kernels.base.target import instruction_set

KERNELS = Path(__file__).resolve().parent.parent
_IMPORTED_FAMILIES = {
    "reduction": ("elementwise",),
    "cluster": ("elementwise",),
    "attention": ("elementwise", "matrix", "reduction"),
}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_directory() -> Path:
    return Path(os.environ.get("XPUSIM_CACHE_DIR") or platformdirs.user_cache_dir("xpusim"))


@functools.cache
def family_fingerprint(family: str) -> str:
    """A hash of every source that a kernel of `family` can call into."""
    families = {"base", family, *_IMPORTED_FAMILIES.get(family, ())}
    sources = sorted(source for name in families for source in (KERNELS / name).rglob("*.py"))
    return hashlib.sha256(b"\0".join(source.read_bytes() for source in sources)).hexdigest()


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the file's name, so that another kernel's file does not pass for this one."""
    checksum = hashlib.sha256(path.name.encode())
    checksum.update(payload)
    return checksum.digest()


def _read_if_intact(path: Path) -> bytes | None:
    """Damaged machine code aborts the process when it is linked, or computes nonsense, so none may get that far."""
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            return None
        with path.open("rb") as file:
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except (OSError, MemoryError):
        return None
    return payload if checksum == _checksum(path, payload) else None


def _write_whole(path: Path, payload: bytes) -> None:
    """The file appears complete or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The files of `tempfile` are private whatever the umask, and users may share a cache.
    partial = path.with_name(f"{uuid.uuid4().hex}.part")
    try:
        partial.write_bytes(_checksum(path, payload) + payload)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class KernelCache(Cache):
    """One file for each compiled signature of a function: a checksum, and then the pickled code."""

    def __init__(self, name: str, fingerprint: str) -> None:
        self._name = name
        self._fingerprint = fingerprint

    def _path(self, key: str) -> Path:
        whole_key = repr((self._fingerprint, self._name, key, sys.version, numba.__version__, instruction_set()))
        return cache_directory() / "kernels" / f"{hashlib.sha256(whole_key.encode()).hexdigest()[:40]}.bin"

    def read(self, key: str) -> bytes | None:
        return _read_if_intact(self._path(key))

    def write(self, key: str, payload: bytes) -> None:
        # With nowhere to write, or no room there, the kernel is compiled again next time.
        with contextlib.suppress(OSError):
            _write_whole(self._path(key), payload)
