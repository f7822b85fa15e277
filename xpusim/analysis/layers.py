"""The tree of a run's layers. They are its modules' spans or, in a trace that has none, all of its spans."""

import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xpusim.analysis.report import Layer, Report, Span, SpanTotal, TimedCommand
from xpusim.schema.records import BACKWARD


@dataclass(slots=True, eq=False)
class Branch:
    """One layer, with all its passes."""

    name: str = ""
    module: str = ""
    parent: "Branch | None" = None
    children: "list[Branch]" = field(default_factory=list)


Place = tuple[Branch, bool]
"""A layer, and whether this is in a backward pass."""


class LayerMap:
    """Says which layer a record lies in: the innermost that its own thread has open."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self.top = Branch()
        self.branches = [self.top]
        """Each comes after its parent."""
        self._known: dict[tuple[Branch, str, str], Branch] = {}
        self._changes: dict[int, tuple[list[int], list[Place]]] = {}
        by_host = defaultdict(list)
        for span in [span for span in spans if span.module] or spans:
            by_host[span.host].append(span)
        for host, own in by_host.items():
            self._changes[host] = self._follow(own)

    def place_of(self, host: int, index: int) -> Place:
        return self.place_and_end(host, index)[0]

    def place_and_end(self, host: int, index: int) -> tuple[Place, int]:
        """With the index of the record at which the thread's place next changes."""
        if host not in self._changes:
            return (self.top, False), sys.maxsize
        indexes, places = self._changes[host]
        following = bisect_right(indexes, index)
        return places[following - 1], indexes[following] if following < len(indexes) else sys.maxsize

    def _follow(self, spans: list[Span]) -> tuple[list[int], list[Place]]:
        """The records at which one thread's place changes, and its place from each on."""
        outside = self.top, False
        indexes, places = [-1], [outside]
        opened: dict[int, Place] = {}
        begins = [(span.begin_index, True, number) for number, span in enumerate(spans)]
        ends = [(span.end_index, False, number) for number, span in enumerate(spans) if span.end_index is not None]
        for index, is_begin, number in sorted(begins + ends):
            if is_begin:
                opened[number] = self._enter(spans[number], places[-1], next(iter(opened.values()), outside)[0])
            else:
                del opened[number]
            indexes.append(index)
            places.append(next(reversed(opened.values()), outside))
        return indexes, places

    def _enter(self, span: Span, around: Place, model: Branch) -> Place:
        parent, in_backward = around
        name = span.name.removesuffix(BACKWARD) if span.module else span.name
        # A module has one place in its model, even when a checkpoint runs it again from inside another's backward pass.
        key = model if span.module else parent, name, span.module
        if key not in self._known:
            branch = self._known[key] = Branch(name, span.module, parent)
            parent.children.append(branch)
            self.branches.append(branch)
            if span.module and parent is self.top:
                self._known[branch, name, span.module] = branch
        return self._known[key], in_backward or name != span.name


@dataclass(slots=True)
class _Totals:
    forward_us: float = 0.0
    backward_us: float = 0.0
    own_us: float = 0.0
    calls: int = 0
    longest_us: float = -1.0
    longest_call: int = 0

    @property
    def time_us(self) -> float:
        return self.forward_us + self.backward_us

    def add_call(self, command: TimedCommand, is_backward: bool) -> None:
        if is_backward:
            self.backward_us += command.time_us
        else:
            self.forward_us += command.time_us
        self.own_us += command.time_us
        self.calls += 1
        if command.time_us > self.longest_us:
            self.longest_us, self.longest_call = command.time_us, command.index

    def add_child(self, child: "_Totals") -> None:
        self.forward_us += child.forward_us
        self.backward_us += child.backward_us
        self.calls += child.calls
        if child.longest_us > self.longest_us:
            self.longest_us, self.longest_call = child.longest_us, child.longest_call


def layer_tree(layers: LayerMap, commands: Iterable[TimedCommand]) -> list[Layer]:
    """Those that made a call. Each is followed by its children, longest first. `commands` are in program order."""
    if not layers.top.children:
        return []
    totals = {branch: _Totals() for branch in layers.branches}
    host = end = -1
    for command in commands:
        if command.index >= end or command.host != host:
            (branch, is_backward), end = layers.place_and_end(host := command.host, command.index)
        totals[branch].add_call(command, is_backward)
    for branch in reversed(layers.branches):
        if branch.parent:
            totals[branch.parent].add_child(totals[branch])
    tree, pending, whole_us = [], [(layers.top, -1)], totals[layers.top].time_us
    while pending:
        branch, depth = pending.pop()
        if (own := totals[branch]).calls and branch.parent:
            times = own.time_us, own.forward_us, own.backward_us, own.own_us
            share = own.time_us / whole_us if whole_us else 0.0
            tree.append(Layer(branch.name, branch.module, depth, own.calls, *times, share, own.longest_call))
        children = sorted(branch.children, key=lambda child: -totals[child].time_us)
        pending += ((child, depth + 1) for child in reversed(children))
    return tree


def longest_layers(tree: Sequence[Layer], most: int) -> list[Layer]:
    """Still a tree, as no layer is longer than its parent."""
    by_time = sorted(range(len(tree)), key=lambda row: -tree[row].time_us)
    return [tree[row] for row in sorted(by_time[:most])]


def time_outside_layers_us(report: Report) -> float:
    inside = [layer for layer in report.layers if layer.depth == 0]
    if sum(layer.calls for layer in inside) == len(report.commands):
        return 0.0
    return sum(operator.time_us for operator in report.operators) - sum(layer.time_us for layer in inside)


def spans_besides_modules(report: Report) -> dict[str, SpanTotal]:
    names = {span.name for span in report.span_instances if not span.module}
    return {name: total for name, total in report.spans.items() if name in names}
