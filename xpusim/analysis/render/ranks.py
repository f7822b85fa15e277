"""Splits a run's timeline by device, for tools that take a file for each rank."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from xpusim.analysis.report import Report, TimedCommand


def device_ranks(report: Report) -> dict[int, int]:
    """The rank of each device that has work. It is the device's number, unless collectives give each its own rank."""
    busy = {command.device for command in report.commands}
    ranks = {use.device: use.communication.rank for use in report.devices if use.communication}
    return ranks if len(set(ranks.values())) == len(busy) else {device: device for device in sorted(busy)}


def timelines_by_rank(report: Report) -> Iterator[tuple[int, Report]]:
    """Each has one device's commands and memory, and the threads that drive it. The totals stay the whole run's."""
    commands: defaultdict[int, list[TimedCommand]] = defaultdict(list)
    for command in report.commands:
        commands[command.device].append(command)
    device_of: dict[int | None, int] = {stream: stream for stream in range(report.device_count)}
    device_of |= {command.stream: command.device for command in report.commands}
    # A thread that only starts the others often has the outermost spans, so every rank gets it. With several traces
    # it is left out, as nothing says which rank's process it belongs to.
    onlookers = {use.host for use in report.hosts if not use.commands and len(report.traces) == 1}
    for device, rank in device_ranks(report).items():
        hosts = onlookers | {command.host for command in commands[device]}
        waits = [each for each in report.host_waits if each.host in hosts]
        timeline = replace(
            report,
            commands=commands[device],
            host_waits=[wait for wait in waits if device_of.get(wait.stream, device) == device],
            span_instances=[span for span in report.span_instances if span.host in hosts],
            hosts=[use for use in report.hosts if use.host in hosts],
            memory=[use for use in report.memory if use.device == device],
        )
        yield rank, timeline
