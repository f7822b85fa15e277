"""Puts each step of a backward pass in the spans of the modules whose forward calls made it.

A forward call marks its nodes of autograd's graph. Module hooks would do less: they refuse in-place operators.
"""

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch.autograd.graph import GradientEdge, Node

from xpusim.device.session import module_span
from xpusim.frontends.torch.internals import AccumulateGrad, node_number, tree_leaves
from xpusim.schema.records import BACKWARD

Modules = tuple[tuple[str, str], ...]
"""The name and type of each module that is running, from the outermost in."""

_MARK = "xpusim.modules"
_any_marked = False


def mark_nodes(output: object, first_node: int, modules: Modules) -> None:
    """Marks those behind `output`, from the sequence number `first_node` on, that no inner module has marked."""
    global _any_marked
    for node in _nodes_behind(tree_leaves(output), first_node):
        node.metadata.setdefault(_MARK, modules)  # type: ignore[attr-defined]
        _any_marked = True


@contextlib.contextmanager
def backward_spans(roots: Iterable[object]) -> Iterator[None]:
    """For one pass. A span lasts until a node of another module runs, so it holds the sums of its gradients."""
    opened: list[tuple[tuple[str, str], contextlib.ExitStack]] = []

    def move_to(modules: Modules, *_: object) -> None:
        while tuple(module for module, _ in opened) != modules[: len(opened)]:
            opened.pop()[1].close()
        for name, kind in modules[len(opened) :]:
            opened.append(((name, kind), contextlib.ExitStack()))
            opened[-1][1].enter_context(module_span(name + BACKWARD, kind))

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(move_to, ())
        for node in _nodes_behind(roots, 0) if _any_marked else ():
            modules = node.metadata.get(_MARK, ())  # type: ignore[attr-defined]
            cleanup.enter_context(node.register_prehook(partial(move_to, modules)))
        yield


def _nodes_behind(values: Iterable[object], first_node: int) -> Iterator[Node]:
    """Without those that store a leaf's gradient, which outlive a pass and run just after the node that feeds them."""
    pending: list[Any] = [
        value.node if isinstance(value, GradientEdge) else value.grad_fn
        for value in values
        if isinstance(value, torch.Tensor | GradientEdge)
    ]
    seen = {None}
    while pending:
        if (node := pending.pop()) in seen or isinstance(node, AccumulateGrad):
            continue
        seen.add(node)
        if node_number(node) >= first_node:
            yield node
            pending += (earlier for earlier, _ in node.next_functions)
