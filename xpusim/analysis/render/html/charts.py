"""The data from which the page's scripts draw the timeline and the memory under it."""

from collections.abc import Callable, Hashable
from typing import Any

from xpusim.analysis.layers import Place
from xpusim.analysis.render import wording
from xpusim.analysis.render.formatting import MEMORY_NAMES, byte_size
from xpusim.analysis.render.html.calls import Calls, details, likeness, place_name
from xpusim.analysis.render.html.lanes import Track, packed_lanes
from xpusim.analysis.render.html.templating import OTHER_COLOUR, label, operator_colour
from xpusim.analysis.report import MemoryUse, Report, Span, TimedCommand
from xpusim.schema.records import BACKWARD

MEMORY_POINTS = 20_000
MAX_MEMORIES = 8
_MOST_NAMES = 10_000
_SHADES = {"span": "#cfdcee", "backward": "#e6d8ee", "wait": "#dcdcdc"}
_NO_ROOM = "The page has no room for its details, which --json lists."


class _Table:
    """Stores once what many bars share, so a bar holds only a row's number. When it is full, new keys get row 0."""

    def __init__(self, first: object) -> None:
        self.rows = [first]
        self._row_of: dict[Hashable, int] = {}

    def row(self, key: Hashable, make: Callable[..., object], *arguments: object) -> int:
        if key not in self._row_of and len(self.rows) < _MOST_NAMES:
            self._row_of[key] = len(self.rows)
            self.rows.append(make(*arguments))
        return self._row_of.get(key, 0)

    def spare_row(self, key: Hashable, value: object) -> int:
        """The number of a row that is added even if the table is full."""
        if (key := (key, "spare")) not in self._row_of:
            self._row_of[key] = len(self.rows)
            self.rows.append(value)
        return self._row_of[key]


class _Timeline:
    def __init__(self, report: Report, calls: Calls) -> None:
        self._calls = calls
        self._several_hosts = len(report.hosts) > 1
        self._colours = {operator.name: operator_colour(rank) for rank, operator in enumerate(report.operators)}
        self._tracks: dict[tuple[int, int, int], Track] = {}
        self._kinds, self._layers = _Table(_kind("unnamed", OTHER_COLOUR, Note=_NO_ROOM)), _Table("")
        # The pins come first, so that they have their rows even if the tables fill up.
        self._pins = {index: self._pin(command) for index, command in calls.pinnable.items()}
        for command in report.commands:
            self._add_command(command)
        for wait in report.host_waits:
            track = self._host_track(1, wait.host, 0, "waits" if self._several_hosts else "host waits")
            track.add(wait.start_us, wait.end_us, self._wait_kind(wait.name, wait.site))
        # Spans come last, as a program may give each of its steps a name of its own.
        for span in report.span_instances:
            self._add_span(span)

    def data(self) -> dict[str, Any]:
        lanes = packed_lanes([self._tracks[key] for key in sorted(self._tracks)])
        return {**lanes, "kinds": self._kinds.rows, "layers": self._layers.rows, "pins": self._pins}

    def _add_command(self, command: TimedCommand) -> None:
        track = self._stream_track(command)
        if (part := command.collective) and part.ready_us < command.start_us:
            track.add(part.ready_us, command.start_us, self._wait_kind("waiting for other ranks", command.site))
        track.add(
            command.start_us, command.end_us, self._call_kind(command), self._layer(self._calls.place_of(command))
        )

    def _add_span(self, span: Span) -> None:
        track = self._host_track(0, span.host, span.depth, f"spans, depth {span.depth + 1}" if span.depth else "spans")
        if not (kind := self._kinds.row((span.name, span.module, "span"), _span_kind, span)):
            kind = self._kinds.spare_row("span", _kind("a span", _SHADES["span"], is_pale=True, Note=_NO_ROOM))
        track.add(span.start_us, span.end_us, kind)

    def _pin(self, command: TimedCommand) -> dict[str, object]:
        return {
            "track": self._stream_track(command).name,
            "start": command.start_us,
            "end": command.end_us,
            "kind": self._call_kind(command),
            "layer": self._layer(self._calls.place_of(command)),
            "count": 1,
        }

    def _host_track(self, section: int, host: int, depth: int, name: str) -> Track:
        if (key := (section, host, depth)) not in self._tracks:
            self._tracks[key] = Track(f"host {host} {name}" if self._several_hosts else name)
        return self._tracks[key]

    def _stream_track(self, command: TimedCommand) -> Track:
        if (key := (2, command.device, command.stream)) not in self._tracks:
            self._tracks[key] = Track(f"device {command.device}, stream {command.stream}")
        return self._tracks[key]

    def _layer(self, place: Place) -> int:
        return self._layers.row(place, place_name, place)

    def _wait_kind(self, name: str, site: str) -> int:
        return self._kinds.row((name, site, "wait"), lambda: _kind(name, _SHADES["wait"], is_pale=True, Line=site))

    def _call_kind(self, command: TimedCommand) -> int:
        name, key = command.operator, likeness(command)
        if key in self._calls.described:
            return self._kinds.row(key, lambda: _kind(name, self._colours[name]) | details(command))
        return self._kinds.row(name, lambda: _kind(name, self._colours[name], Note=_NO_ROOM))


def _kind(name: str, colour: str, *, is_pale: bool = False, **facts: str) -> dict[str, object]:
    rows = [(heading, label(text)) for heading, text in facts.items()]
    return {"name": label(name), "colour": colour, "pale": is_pale, "facts": rows, "terms": []}


def _span_kind(span: Span) -> dict[str, object]:
    shade = _SHADES["backward" if span.module and span.name.endswith(BACKWARD) else "span"]
    return _kind(wording.layer_name(span.name, span.module), shade, is_pale=True)


def chart_data(report: Report, calls: Calls) -> dict[str, Any]:
    timeline = _Timeline(report, calls).data()
    memories = [use for use in report.memory if use.peak]
    used = {kind["colour"] for kind in timeline["kinds"]}
    return {
        **timeline,
        "elapsed": report.elapsed_us,
        "shades": {name: shade for name, shade in _SHADES.items() if shade in used},
        "memory": list(map(_memory_curve, memories[:MAX_MEMORIES])),
        "hidden_memories": len(memories[MAX_MEMORIES:]),
    }


def _memory_curve(use: MemoryUse) -> dict[str, Any]:
    """A long curve keeps the highest and the last point of each stretch, so its peaks survive."""
    step = len(use.used) * 2 // MEMORY_POINTS + 1
    stretches = (range(start, min(start + step, len(use.used))) for start in range(0, len(use.used), step))
    kept = sorted({index for each in stretches for index in (max(each, key=use.used.__getitem__), each[-1])})
    return {
        "name": f"device {use.device}, {MEMORY_NAMES[use.memory]}",
        "times": [0, *(use.times_us[index] for index in kept)],
        "used": [0, *(use.used[index] for index in kept)],
        "peak": use.peak,
        "peak_text": f"peak {byte_size(use.peak)}",
        "peak_us": use.peak_us,
    }
