"""Keeps translated kernels in the disk cache."""

import functools
import hashlib
import pickle
from pathlib import Path

import llvmlite

from xpusim.cluster.source.ir.model import Unsupported
from xpusim.cluster.source.translator.native import host_processor
from xpusim.cluster.source.translator.translation import Translation, read_module, translate
from xpusim.device.calls import Refused
from xpusim.kernels.base.cache import KernelCache, family_fingerprint


@functools.cache
def _fingerprint() -> str:
    """A hash of all the code and tools that shape a translation."""
    here = Path(__file__).parent
    sources = sorted([*here.rglob("*.py"), *here.with_name("machine").glob("*.py")])
    toolchain = repr((family_fingerprint("cluster"), llvmlite.__version__, host_processor())).encode()
    return hashlib.sha256(b"\0".join([toolchain, *(source.read_bytes() for source in sources)])).hexdigest()


def translation_of(bitcode: bytes, symbol: str) -> Translation:
    cache, key = KernelCache(symbol, _fingerprint()), hashlib.sha256(bitcode).hexdigest()
    if payload := cache.read(key):
        return pickle.loads(payload)
    if not (module := read_module(bitcode)).defines(symbol):
        raise Refused(f"the device's side of the file has no {symbol}; both sides must declare a kernel alike")
    try:
        translation = translate(module, symbol)
    except Unsupported as problem:
        raise Refused(str(problem)) from None
    cache.write(key, pickle.dumps(translation))
    return translation
