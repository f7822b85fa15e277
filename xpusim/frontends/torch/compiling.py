"""Keeps `torch.compile` out of the simulator.

Between its graphs, as inside DDP and FSDP2, it tries to compile every Python function that is called. This device's
kernels, collectives and finalizers are Python, where another's are native code that it cannot see.
"""

import inspect
import sys
from types import CodeType

from xpusim.frontends.torch.internals import never_compile


def hide_from_compiler() -> None:
    """It marks the modules that are loaded so far. `torch.compiler.disable` would slow the import and each call."""
    for name, module in list(sys.modules.items()):
        if name.startswith("xpusim."):
            for value in vars(module).values():
                members = vars(value).values() if inspect.isclass(value) else [value]
                for function in filter(inspect.isfunction, members):
                    code = getattr(inspect.unwrap(function), "__code__", function.__code__)
                    if code.co_filename == module.__file__:
                        _hide(code)


def _hide(code: CodeType) -> None:
    never_compile(code)
    for inner in filter(inspect.iscode, code.co_consts):
        _hide(inner)
