"""Finds calls of device functions that have no definition. Device code is never linked, so nothing else would."""

import ctypes
import re
from collections.abc import Iterator

from llvmlite import binding

from xpusim.cluster.source.ir.debug import Node
from xpusim.cluster.source.names import plain_name

SERVICE_PREFIX = "__xpusim_"
"""The device headers declare functions with such names, and a launch supplies them."""
# Clang turns some of its own builtins into calls of libm.
_MATH = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|cbrt|ceil|copysign|erfc?|exp(2|10|m1)?|fabs|fdim|floor|fma|fmax|fmin|fmod|frexp|hypot"
    r"|ldexp|[lt]gamma|l{0,2}(rint|round)|log(2|10|1p|b)?|modf|nearbyint|nextafter|pow|remainder|scalbn|sqrt|trunc)f?"
)


def is_math(symbol: str) -> bool:
    return bool(_MATH.fullmatch(symbol))


def undefined_calls(bitcode: bytes) -> str:
    """An error in clang's form for each such function, at a call of it."""
    try:
        module = binding.parse_bitcode(bitcode)
    except RuntimeError as error:
        return f"xpusim: llvmlite cannot read this clang's output, so use an older clang: {str(error).split('(')[-1]}\n"
    declared = (function.name for function in module.functions if function.is_declaration)
    missing = [name for name in declared if not name.startswith(("llvm.", SERVICE_PREFIX)) and not is_math(name)]
    return "".join(_errors(str(module), missing)) if missing else ""


def _errors(ir: str, symbols: list[str]) -> Iterator[str]:
    nodes = dict(re.findall(r"^(!\d+) = (.*)", ir, re.MULTILINE))
    for symbol in symbols:
        use = re.search(rf'^  .*@"?{re.escape(symbol)}"?[(, ].*!dbg (!\d+)', ir, re.MULTILINE)
        place = _place(Node(nodes, use[1])) if use else "xpusim"
        yield f"{place}: error: the device function '{_signature(symbol)}' is called but never defined in this file\n"


def _place(location: Node) -> str:
    """With the file as the command line named it, as in clang's own errors."""
    return f"{location['scope']['file'].text('filename')}:{location.number('line')}:{location.number('column')}"


def _signature(symbol: str) -> str:
    """With its parameters, since the fault is often an overload that differs from its definition."""
    if not symbol.startswith("_Z"):
        return symbol
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return plain_name(symbol)
    demangle.restype = ctypes.c_char_p
    return (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode(errors="replace")
