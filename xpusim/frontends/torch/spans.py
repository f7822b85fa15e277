"""Module names as spans in the trace."""

import contextlib
from collections.abc import Iterator

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from xpusim.device.session import span
from xpusim.frontends.torch.accuracy import comparing_with_float32


@contextlib.contextmanager
def module_spans(model: torch.nn.Module) -> Iterator[None]:
    """In the block, each forward call of `model` or a module in it is a span with the module's dotted name.

    With the precision report on, each one's output is also compared with that of a float32 run.
    """
    names = {id(module): name or type(model).__name__ for name, module in model.named_modules()}
    running: list[contextlib.ExitStack] = []

    def begin(module: torch.nn.Module, *_: object) -> None:
        if id(module) in names:
            running.append(contextlib.ExitStack())
            running[-1].enter_context(span(names[id(module)]))

    def end(module: torch.nn.Module, *_: object) -> None:
        if id(module) in names:
            running.pop().close()

    # Global hooks leave the model as it is, so it can still be copied and pickled.
    with (
        register_module_forward_pre_hook(begin),
        register_module_forward_hook(end, always_call=True),
        comparing_with_float32(model, names),
    ):
        yield
