"""Every use of Numba beyond `numba`, `numba.types` and `numba.extending`. Any release of Numba may change these.

tests/kernels/test_numba_internals.py tries each on its own, so run it first after an upgrade.
"""

import contextlib
import pickle
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, cgutils, codegen, compiler, config, serialize
from numba.core.ccallback import CFunc
from numba.core.errors import NumbaError, TypingError, UnsupportedBytecodeError
from numba.core.imputils import lower_constant
from numba.core.runtime import rtsys

__all__ = ["TypingError", "cgutils", "lower_constant"]

COMPILE_ERRORS = (NumbaError, UnsupportedBytecodeError)
NO_REFERENCE_COUNTS = {"_nrt": False}
"""An option of `numba.jit`."""

Guard = Callable[[], contextlib.AbstractContextManager[Any]]


def cpu_features() -> set[str]:
    """Those that Numba generates code for, such as "+avx2"."""
    return set((codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(","))


class Cache(caching.NullCache):
    """Keeps a function's machine code as bytes. A subclass says where, under keys that name a signature and a CPU."""

    def read(self, key: str) -> bytes | None:
        raise NotImplementedError

    def write(self, key: str, payload: bytes) -> None:
        raise NotImplementedError

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # All that loading needs. `target_context.refresh()` would import the whole compiler, which takes 0.3 s.
        rtsys.initialize(target_context)
        payload = self.read(f"{signature} {target_context.codegen().magic_tuple()}")
        return None if payload is None else compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # Those are addresses in this process.
            self.write(f"{signature} {compiled.codegen.magic_tuple()}", serialize.dumps(compiled._reduce()))


def _guarded(function: Callable[..., Any], guard: Guard) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        with guard():
            return function(*arguments)

    return call


def use_cache(dispatcher: Any, cache: Cache, while_compiling: Guard) -> None:
    dispatcher._cache = cache
    dispatcher._compiler.compile = _guarded(dispatcher._compiler.compile, while_compiling)


def cached_cfunc(
    function: Callable[..., Any], signature: Any, options: dict[str, Any], cache: Cache, while_compiling: Guard
) -> Any:
    """As `numba.cfunc`, which compiles before a cache can be set. The signature is (parameters, result)."""
    compiled: Any = CFunc(function, signature, {}, options)
    compiled._cache = cache
    compiled._compile_uncached = _guarded(compiled._compile_uncached, while_compiling)
    compiled.compile()
    return compiled


def unwrapped_address(cfunc: Any) -> int:
    """Of the function inside the C wrapper. It takes Numba's result and exception pointers before its arguments."""
    return cfunc._library.get_pointer_to_function(cfunc.native_name.removeprefix("cfunc."))


def retype_calls(dispatcher: Any, retype: Callable[[Any], Any]) -> None:
    """Compiled code calls `dispatcher` as if each argument had the type that `retype` gives for its own."""
    find_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, keywords: find_template(tuple(map(retype, arguments)), keywords)


def with_bounds_checks(dispatcher: Any) -> Any:
    return numba.jit(locals=dispatcher.locals, **dispatcher.targetoptions | {"boundscheck": True})(dispatcher.py_func)
