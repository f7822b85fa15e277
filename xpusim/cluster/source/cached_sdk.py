"""The SDK that `xpusim cc` uses when it is not an SDK's own `clang++`."""

import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

import platformdirs

from xpusim import __version__
from xpusim.cluster.source.clang import Clang
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

_PACKAGE = Path(__file__).parents[2]
_SHAPED_BY = ("cluster", "device_api", "schema")
_STAMP = "built-from"


def cached_sdk(clang: Clang) -> Path:
    """Each Python environment has one. It is rebuilt in place, so programs that link it follow an upgrade."""
    # The kernel cache's folder. Its own module would load Numba.
    cache = Path(os.environ.get("XPUSIM_CACHE_DIR") or platformdirs.user_cache_dir("xpusim")).absolute()
    folder, fingerprint = cache / "sdk" / _digest((sys.prefix, _PACKAGE)), _fingerprint()
    try:
        if not _is_current(folder, fingerprint):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with folder.with_suffix(".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not _is_current(folder, fingerprint):
                    _build(folder, fingerprint, clang)
    except OSError as error:
        problem = f"cannot keep an SDK in {folder.parent}: {error.strerror}; set XPUSIM_CACHE_DIR to another folder"
        raise InvalidArgument(printable(problem)) from None
    return folder


def _build(folder: Path, fingerprint: str, clang: Clang) -> None:
    from xpusim.cluster.source.toolchain import build_sdk_with_compiler

    try:
        (folder / _STAMP).unlink()
    except FileNotFoundError:
        shutil.rmtree(folder, ignore_errors=True)  # What an interrupted build left.
    build_sdk_with_compiler(folder, clang.command)  # Not with $CC, which may well be this driver.
    (folder / _STAMP).write_text(fingerprint)


def _is_current(folder: Path, fingerprint: str) -> bool:
    try:
        return (folder / _STAMP).read_bytes() == fingerprint.encode()
    except FileNotFoundError:
        return False


def _fingerprint() -> str:
    files = []
    for part in _SHAPED_BY:
        for parent, folders, names in os.walk(_PACKAGE / part):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for path in (os.path.join(parent, name) for name in names):
                status = os.lstat(path)
                files.append((path, status.st_size, status.st_mtime_ns))
    return _digest((__version__, sys.version, sorted(files)))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
