"""A run's launches, copies and collectives in groups, with the details that the page shows of one."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from heapq import nlargest

import msgspec

from xpusim.analysis.layers import Branch, LayerMap, Place
from xpusim.analysis.render import wording
from xpusim.analysis.render.formatting import byte_size, duration
from xpusim.analysis.render.html.templating import label
from xpusim.analysis.report import Layer, Report, TimedCommand
from xpusim.schema.records import BACKWARD

GROUPS_OF_AN_OPERATOR = 12
_MOST_DESCRIBED = 3000
_LAYERS_NAMED = 3
_LEAST_TERM_US = 0.005


@dataclass(slots=True)
class Group:
    """Calls of one operator from one line, in one shape."""

    longest: TimedCommand
    calls: int = 0
    time_us: float = 0.0
    branches: dict[Branch, None] = field(default_factory=dict)

    @property
    def shape(self) -> str:
        command = self.longest
        return label((command.work and wording.shape(command.work)) or byte_size(command.bytes))

    @property
    def layers(self) -> str:
        names = [label(branch.name) for branch in self.branches if branch.parent]
        rest = f" and {len(names) - _LAYERS_NAMED:,} more" if len(names) > _LAYERS_NAMED else ""
        return ", ".join(names[:_LAYERS_NAMED]) + rest

    def absorb(self, other: "Group") -> None:
        self.calls += other.calls
        self.time_us += other.time_us
        self.branches |= other.branches
        if other.longest.time_us > self.longest.time_us:
            self.longest = other.longest


class Calls:
    """The calls that the page can show: the costliest of each listed operator, and the longest of each layer."""

    def __init__(self, report: Report, operators: Sequence[str], layers: Sequence[Layer]) -> None:
        self.layer_map = LayerMap(report.span_instances)
        self.pinnable: dict[int, TimedCommand] = {}
        """The commands that a table links to, by their index."""
        alike: dict[Hashable, Group] = {}
        longest_of_layers = {layer.longest_call for layer in layers}
        for command in report.commands:
            if (group := alike.get(key := likeness(command))) is None:
                group = alike[key] = Group(command)
            group.calls += 1
            group.time_us += command.time_us
            group.branches[self.place_of(command)[0]] = None
            if command.index in longest_of_layers:
                self.pinnable[command.index] = command
        self.groups = _longest_groups(list(alike.values()), operators)
        self.pinnable |= {group.longest.index: group.longest for own in self.groups.values() for group in own}
        longest = nlargest(_MOST_DESCRIBED, alike, key=lambda key: alike[key].time_us)
        self.described = {*longest, *map(likeness, self.pinnable.values())}
        """The `likeness` of each call whose details the page has room for."""

    def place_of(self, command: TimedCommand) -> Place:
        return self.layer_map.place_of(command.host, command.index)


def likeness(command: TimedCommand) -> Hashable:
    """A key that is equal for calls whose details are the same."""
    part = command.collective
    return command.operator, command.site, id(command.work), command.bytes, command.cycles, part and part.ranks


def _longest_groups(alike: list[Group], operators: Sequence[str]) -> dict[str, list[Group]]:
    by_shape: defaultdict[str, dict[tuple[str, str], Group]] = defaultdict(dict)
    listed = set(operators)
    for group in alike:
        if (command := group.longest).operator in listed:
            by_shape[command.operator].setdefault((command.site, group.shape), Group(command)).absorb(group)
    return {
        name: nlargest(GROUPS_OF_AN_OPERATOR, by_shape[name].values(), key=lambda group: group.time_us)
        for name in operators
    }


def place_name(place: Place) -> str:
    branch, is_backward = place
    return label(wording.layer_name(branch.name + BACKWARD * is_backward, branch.module))


def details(command: TimedCommand) -> dict[str, list[tuple[str, str]]]:
    """Labels with their values: `facts` about the call, and the `terms` of its estimate."""
    work, part = command.work, command.collective
    facts = {
        "Line": command.site,
        "Shape": work and wording.shape(work),
        "Types": work
        and ", ".join(dict.fromkeys(work.dtypes)) + (f", multiplied in {work.tgemm}" if work.tgemm else ""),
        "Algorithm": part and f"{part.algorithm}, in a communicator of {part.ranks:,}",
        "Data": byte_size(command.bytes),
        "Limited by": wording.BOUNDS[command.bound],
        "On its own": f"{duration(command.time_us)}, {command.cycles:,} cycles",
    }
    terms = sorted(msgspec.structs.asdict(command.terms).items(), key=lambda term: -term[1])
    return {
        "facts": [(name, label(value)) for name, value in facts.items() if value],
        "terms": [(duration(time_us), wording.TERMS[name]) for name, time_us in terms if time_us >= _LEAST_TERM_US],
    }
