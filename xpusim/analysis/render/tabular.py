"""A report as JSON or CSV, in chunks so that a long one is never held whole."""

import csv
import io
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import TypeVar

import msgspec

from xpusim.analysis.launches import TimedLaunch
from xpusim.analysis.render.formatting import spreadsheet_text
from xpusim.analysis.report import Report, TimedCommand
from xpusim.timing.cost import Terms, bandwidth_gbs

_Item = TypeVar("_Item")
_BATCH = 4096
_FIGURES = ("device", "stream", "issued_us", "start_us", "end_us", "time_us", "cycles", "bytes", "macs", "vector_ops")


def json_chunks(report: Report) -> Iterator[bytes]:
    """The report's own fields, with `commands` split into `launches`, `copies` and `collectives`."""
    fields = msgspec.structs.asdict(report)
    commands: list[TimedCommand] = fields.pop("commands")
    del fields["outcome_warnings"]
    fields["copies"] = [command for command in commands if command.direction]
    fields["collectives"] = [command for command in commands if command.collective]
    yield msgspec.json.encode(fields)[:-1] + b',"launches":['
    for number, batch in enumerate(_batches(filter(None, map(_as_launch, commands)))):
        yield (b"," if number else b"") + msgspec.json.encode(batch)[1:-1]
    yield b"]}\n"


def csv_chunks(report: Report) -> Iterator[bytes]:
    """A row for each launch, copy and collective, in program order."""
    terms = (f"term_{name}" for name in Terms.__struct_fields__)
    yield _csv([("name", "kind", "site", *_FIGURES, "bandwidth_gbs", "bound", "critical", *terms)])
    text, figures = lru_cache(_BATCH)(spreadsheet_text), attrgetter(*_FIGURES)
    for batch in _batches(report.commands):
        yield _csv(
            (
                text(command.name),
                command.collective.kind if command.collective else command.direction or "launch",
                text(command.site),
                *figures(command),
                bandwidth_gbs(command.bytes, command.time_us),
                command.bound,
                int(command.critical),
                *msgspec.structs.astuple(command.terms),
            )
            for command in batch
        )


def _as_launch(command: TimedCommand) -> TimedLaunch | None:
    if command.work is None:
        return None
    return TimedLaunch(
        name=command.name,
        cycles=command.cycles,
        time_us=command.time_us,
        bytes=command.bytes,
        bandwidth_gbs=bandwidth_gbs(command.bytes, command.time_us),
        bound=command.bound,
        site=command.site,
        stream=command.stream,
        device=command.device,
        start_us=command.start_us,
        end_us=command.end_us,
        work=command.work,
        terms=command.terms,
    )


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch
