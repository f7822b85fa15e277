"""The disk cache of compiled kernels.

Numba's own cache writes beside the sources, misses edits to a helper in another file, and numbers its
files in a way that two processes can race on. Here a file's name is a hash of everything that shapes its code.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from xpusim.kernels.base.target import instruction_set

KERNELS = Path(__file__).resolve().parent.parent
_IMPORTED_FAMILIES = {"reduction": ("elementwise",), "cluster": ("elementwise",)}


def cache_directory() -> Path:
    return Path(os.environ.get("XPUSIM_CACHE_DIR") or platformdirs.user_cache_dir("xpusim"))


@functools.cache
def family_fingerprint(family: str) -> str:
    """A hash of every source that a kernel of `family` can call into."""
    families = {"base", family, *_IMPORTED_FAMILIES.get(family, ())}
    sources = sorted(source for name in families for source in (KERNELS / name).rglob("*.py"))
    return hashlib.sha256(b"\0".join(source.read_bytes() for source in sources)).hexdigest()


class KernelCache(caching.NullCache):
    """One file for each compiled signature of a function, written atomically."""

    def __init__(self, name: str, fingerprint: str) -> None:
        self._name = name
        self._fingerprint = fingerprint

    def _path(self, signature: Any, codegen: Any) -> Path:
        toolchain = (sys.version, numba.__version__, codegen.magic_tuple(), instruction_set())
        key = repr((self._fingerprint, self._name, str(signature), toolchain))
        return cache_directory() / "kernels" / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.bin"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # All that loading needs. `target_context.refresh()` would import the whole compiler, which takes 0.3 s.
        rtsys.initialize(target_context)
        try:
            payload = pickle.loads(self._path(signature, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return compiler.CompileResult._rebuild(target_context, *payload)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            return  # It holds addresses of this process.
        path = self._path(signature, compiled.codegen)
        # With nowhere to write, the kernel is compiled again next time.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as partial:
                partial.write(serialize.dumps(compiled._reduce()))
            os.replace(partial.name, path)
