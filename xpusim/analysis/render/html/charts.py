"""The data behind the page's charts. `charts.js` draws it."""

import base64
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from xpusim.analysis.render import formatting
from xpusim.analysis.report import MemoryUse, Report, TimedCommand

MAX_LANES = 64
MEMORY_POINTS = 4000


@dataclass
class _Lane:
    """Packed columns, so that a million bars stay small. A bar's kind is its row in a table shared by all lanes."""

    start: "array[float]" = field(default_factory=lambda: array("d"))
    duration: "array[float]" = field(default_factory=lambda: array("f"))
    kind: "array[int]" = field(default_factory=lambda: array("I"))

    def add(self, start_us: float, end_us: float, kind: int) -> None:
        self.start.append(start_us)
        self.duration.append(end_us - start_us)
        self.kind.append(kind)


def chart_data(report: Report) -> dict[str, Any]:
    return {
        "elapsed": report.elapsed_us,
        "operators": [operator.name for operator in report.operators],
        **_timeline(report),
        "roofline": [
            {"name": operator.name, "share": operator.share, **msgspec.to_builtins(operator.roofline)}
            for operator in report.operators
            if operator.roofline
        ],
        "bandwidth": report.profile.memory.bandwidth_gbs,
        "memory": [_memory_curve(memory, report.elapsed_us) for memory in report.memory if memory.peak],
    }


def _timeline(report: Report) -> dict[str, Any]:
    lanes: dict[tuple[int, int, int, str], _Lane] = defaultdict(_Lane)
    kinds: list[dict[str, Any]] = []
    kind_of: dict[Any, int] = {}
    several_hosts = len(report.hosts) > 1

    def kind(key: Any, name: str, group: str, details: Any) -> int:
        if key not in kind_of:
            kind_of[key] = len(kinds)
            kinds.append({"name": name, "group": group, "details": details()})
        return kind_of[key]

    for span in report.span_instances:
        label = "spans" if span.depth == 0 else f"spans, depth {span.depth + 1}"
        lane = lanes[0, span.host, span.depth, f"host {span.host} {label}" if several_hosts else label]
        lane.add(span.start_us, span.end_us, kind(("span", span.name), span.name, "span", list))
    for wait in report.host_waits:
        index = kind(("wait", wait.name, wait.site), wait.name, "wait", lambda site=wait.site: [site])
        label = f"host {wait.host} waits" if several_hosts else "host waits"
        lanes[1, wait.host, 0, label].add(wait.start_us, wait.end_us, index)
    for command in report.commands:
        part = command.collective
        key = (command.operator, command.site, id(command.work), command.bytes, command.cycles, part and part.ranks)
        index = kind(key, command.operator, "command", lambda command=command: _details(command))
        label = f"device {command.device}, stream {command.stream}"
        lane = lanes[2, command.device, command.stream, label]
        if part and part.ready_us < command.start_us:
            late = kind(("late", command.site), "waiting for other ranks", "wait", lambda site=command.site: [site])
            lane.add(part.ready_us, command.start_us, late)
        lane.add(command.start_us, command.end_us, index)

    busiest = sorted(lanes, key=lambda key: -len(lanes[key].kind))[:MAX_LANES]
    packed = [
        {"name": key[-1]} | {name: base64.b64encode(column).decode() for name, column in vars(lanes[key]).items()}
        for key in sorted(busiest)
    ]
    return {"lanes": packed, "kinds": kinds, "hidden_lanes": len(lanes) - len(packed)}


def _details(command: TimedCommand) -> list[str]:
    lines = [f"{command.cycles:,} cycles, {formatting.byte_size(command.bytes)}, bound by {command.bound}"]
    if command.work:
        lines.append(" ".join(f"{name}={size}" for name, size in command.work.dims.items()))
    if command.collective:
        lines.append(f"{command.collective.algorithm}, in a communicator of {command.collective.ranks:,}")
    terms = msgspec.structs.asdict(command.terms)
    lines.append(", ".join(f"{name[:-3]} {formatting.duration(time)}" for name, time in terms.items() if time))
    return [*filter(None, lines), command.site]


def _memory_curve(memory: MemoryUse, elapsed_us: float) -> dict[str, Any]:
    """A long curve keeps the highest and the last point of each stretch, so its peaks survive."""
    step = len(memory.used) * 2 // MEMORY_POINTS + 1
    stretches = (range(start, min(start + step, len(memory.used))) for start in range(0, len(memory.used), step))
    kept = sorted({index for each in stretches for index in (max(each, key=memory.used.__getitem__), each[-1])})
    return {
        "name": f"device {memory.device}, {memory.memory}",
        "times": [0, *(memory.times_us[index] for index in kept), elapsed_us],
        "used": [0, *(memory.used[index] for index in kept), memory.used[-1]],
    }
