"""Keeps `torch.compile` out of the simulator, and says why its default backend cannot serve.

Between its graphs, as inside DDP and FSDP2, it tries to compile every Python function that is called. This device's
kernels, collectives and finalizers are Python, where another's are native code that it cannot see.
"""

import inspect
import sys
from types import CodeType
from typing import Any

import torch

from xpusim.frontends.torch.devices import NAME
from xpusim.frontends.torch.internals import COMPILE_WITH_INDUCTOR, never_compile, tree_leaves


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


def _compile_with_inductor(wrapper: Any, graph: Any, *arguments: Any, **keywords: Any) -> Any:
    examples = tree_leaves([arguments, [node.meta.get("example_value") for node in graph.graph.nodes]])
    if any(isinstance(each, torch.Tensor) and each.device.type == NAME for each in examples):
        raise NotImplementedError(
            f"Inductor, the default backend of torch.compile, cannot generate code for the {NAME} device. "
            'Use torch.compile(..., backend="aot_eager")'
        )
    return COMPILE_WITH_INDUCTOR.original(wrapper, graph, *arguments, **keywords)


COMPILE_WITH_INDUCTOR.replace(_compile_with_inductor)
