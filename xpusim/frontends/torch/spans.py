"""Module names as spans in the trace."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from xpusim.device.session import module_span
from xpusim.frontends.torch.accuracy import comparing_with_float32
from xpusim.frontends.torch.backward_spans import Modules, mark_nodes
from xpusim.frontends.torch.internals import next_node_number


class _Call(NamedTuple):
    modules: Modules
    first_node: int
    span: contextlib.ExitStack


@contextlib.contextmanager
def module_spans(model: torch.nn.Module) -> Iterator[None]:
    """In the block, each forward call of `model` or a module in it is a span with the module's dotted name.

    Its part of a backward pass, in the block or after it, is a span too, with " (backward)" after the name.
    With the precision report on, each one's output is also compared with that of a float32 run.
    """
    names = {id(module): name or type(model).__name__ for name, module in model.named_modules()}
    running: list[_Call] = []

    def begin(module: torch.nn.Module, *_: object) -> None:
        if id(module) in names:
            own, outer = (names[id(module)], type(module).__name__), running[-1].modules if running else ()
            running.append(_Call((*outer, own), next_node_number(), contextlib.ExitStack()))
            running[-1].span.enter_context(module_span(*own))

    def end(module: torch.nn.Module, _: object, output: object) -> None:
        if id(module) in names:
            call = running.pop()
            call.span.close()
            mark_nodes(output, call.first_node, call.modules)

    # Global hooks leave the model as it is, so it can still be copied and pickled.
    with (
        register_module_forward_pre_hook(begin),
        register_module_forward_hook(end, always_call=True),
        comparing_with_float32(model, names),
    ):
        yield
