"""The timeline as Chrome trace events, in the dialect of PyTorch's profiler (Kineto).

Perfetto reads any such file. HolisticTraceAnalysis goes by CUDA's names for categories, host calls, copies and
collectives, so those are kept, and each host event has xpusim's name for the call in its arguments.
"""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from xpusim.analysis.render.ranks import device_ranks
from xpusim.analysis.report import Part, Report, TimedCommand
from xpusim.analysis.spans import MAX_OPEN_SPANS

_HOST = 1000
"""The host's process id, unless there are more devices. A device's is its own number."""
_ROWS_FOR_A_HOST = 1 + MAX_OPEN_SPANS
"""A host thread has one row for its calls, and one for each depth of span."""
_COPY_NAMES = {"host_to_device": "HtoD", "device_to_host": "DtoH", "device_to_device": "DtoD", "peer": "PtoP"}
_MISLEADING_IN_A_KERNEL = re.compile(r"^(dma|nccl(?=.*Kernel)|Memset)|Memcpy|Sync|ProfilerStep")
"""HolisticTraceAnalysis would not count a kernel with such a name as computation."""
_MISLEADING_IN_A_SPAN = re.compile(
    r"(?<=.)ProfilerStep|ProfilerStep(?!\s*#\s*\d)|(?<=^Event )Sync$|(?<=^Context )Sync$"
)
"""HolisticTraceAnalysis takes a span with such a name for one of its own marks, and fails or drops events."""
_EVENTS_IN_A_CHUNK = 10_000

Event = dict[str, Any]


def chrome_events(report: Report, rank: int | None = None) -> Iterator[bytes]:
    """The file, in chunks. By default it is labelled with the lowest rank in it."""
    header = {
        "schemaVersion": 1,
        "distributedInfo": {"rank": min(device_ranks(report).values(), default=0) if rank is None else rank},
        "otherData": {"profile": report.profile.name, "note": f"{report.caveat} {report.trust.text}"},
    }
    # HolisticTraceAnalysis searches the text for the rank, and needs the space that `json` puts after a colon.
    yield json.dumps(header).encode()[:-1] + b',"traceEvents":[\n'
    lines, separator = map(msgspec.json.encode, _events(report)), b""
    while chunk := list(itertools.islice(lines, _EVENTS_IN_A_CHUNK)):
        yield separator + b",\n".join(chunk)
        separator = b",\n"
    yield b"\n]}\n"


def _events(report: Report) -> Iterator[Event]:
    hosts = max(_HOST, report.device_count)
    yield _label("process_name", hosts, _calls_row(0), "host (estimated)")
    prefixes = {use.host: f"host {use.host} " if len(report.hosts) > 1 else "" for use in report.hosts}
    for host, prefix in prefixes.items():
        yield _label("thread_name", hosts, _calls_row(host), f"{prefix}calls")
    for device, stream in sorted({(command.device, command.stream) for command in report.commands}):
        yield _label("process_name", device, _stream_row(stream), f"{report.profile.name} {device} (estimated)")
        yield _label("thread_name", device, _stream_row(stream), f"stream {stream}")

    drawn_to_us: dict[int, float] = {}
    for command in report.commands:
        # A collective holds its stream while it waits. Those of a group overlap, which the slices of a row must not.
        start_us = command.collective.ready_us if command.collective else command.start_us
        start_us = max(start_us, drawn_to_us.get(command.stream, 0.0))
        end_us = drawn_to_us[command.stream] = max(start_us, command.end_us)
        yield from _command_events(command, start_us, end_us, hosts)
    for wait in report.host_waits:
        arguments: Event = {"call": wait.name, "site": wait.site}
        thread = _calls_row(wait.host)
        yield _slice("cuda_runtime", "cudaStreamSynchronize", hosts, thread, wait.start_us, wait.end_us, arguments)
    for span in report.span_instances:
        arguments = {"span": span.name, "elapsed_us": span.elapsed_us}
        thread, name = _spans_row(span.host, span.depth), _defused(span.name, _MISLEADING_IN_A_SPAN)
        yield _slice("user_annotation", name, hosts, thread, span.host_start_us, span.host_end_us, arguments)
    for host, depth in sorted({(span.host, span.depth) for span in report.span_instances}):
        yield _label("thread_name", hosts, _spans_row(host, depth), f"{prefixes[host]}spans")
    for memory in report.memory:
        for time_us, used in zip(memory.times_us, memory.used):
            name = f"{memory.memory} memory"
            yield {"ph": "C", "name": name, "pid": memory.device, "ts": _whole(time_us), "args": {"bytes": used}}


def _command_events(command: TimedCommand, start_us: float, end_us: float, hosts: int) -> Iterator[Event]:
    link, row = command.index + 1, _stream_row(command.stream)
    arguments: Event = {"stream": row, "device": command.device, "correlation": link}
    arguments |= {"bytes": command.bytes, "cycles": command.cycles, "bound": command.bound, "site": command.site}
    arguments |= {"start_us": command.start_us, "end_us": command.end_us}
    if command.direction:
        category, name, call = "gpu_memcpy", f"Memcpy {_COPY_NAMES[command.direction]}", "cudaMemcpyAsync"
        arguments["memory bandwidth (GB/s)"] = command.bytes / (1e3 * (command.end_us - command.start_us or 1))
    elif command.collective:
        category, name, call = "kernel", f"ncclKernel_{command.collective.kind}", "cudaLaunchKernel"
        arguments |= _collective_arguments(command.collective)
    else:
        category, name, call = "kernel", _defused(command.name, _MISLEADING_IN_A_KERNEL), "cudaLaunchKernel"
        arguments["dims"] = command.work and command.work.dims
    called_us = max(command.issued_us - command.dispatch_us, 0)
    thread, call_arguments = _calls_row(command.host), {"correlation": link, "call": command.name}
    host = _slice("cuda_runtime", call, hosts, thread, called_us, command.issued_us, call_arguments)
    device = _slice(category, name, command.device, row, start_us, end_us, arguments)
    for phase, event in (("s", host), ("f", device)):
        yield event
        yield {key: event[key] for key in ("pid", "tid", "ts")} | {
            "ph": phase,
            "id": link,
            "cat": "ac2g",
            "name": "ac2g",
            "bp": "e",
        }


def _collective_arguments(part: Part) -> Event:
    in_kinetos_words = {
        "Collective name": part.kind,
        "Process Group Name": part.communicator,
        "Group size": part.ranks,
        "Rank": part.rank,
    }
    return msgspec.structs.asdict(part) | in_kinetos_words


def _defused(name: str, misleading: re.Pattern[str]) -> str:
    """Put the misleading part in capitals, which HolisticTraceAnalysis's patterns do not match."""
    return misleading.sub(lambda match: match[0].upper(), name)


def _stream_row(stream: int) -> int:
    """HolisticTraceAnalysis counts an event as a device's only if its stream is above 0."""
    return 1 + stream


def _calls_row(host: int) -> int:
    return 1 + host * _ROWS_FOR_A_HOST


def _spans_row(host: int, depth: int) -> int:
    return _calls_row(host) + 1 + depth


def _whole(time_us: float) -> int:
    """HolisticTraceAnalysis rounds fractions inward, which gives a short kernel a negative duration."""
    return round(time_us)


def _slice(category: str, name: str, process: int, thread: int, start: float, end: float, arguments: Event) -> Event:
    where = {"pid": process, "tid": thread, "ts": _whole(start), "dur": _whole(end) - _whole(start)}
    return {"ph": "X", "cat": category, "name": name, **where, "args": arguments}


def _label(kind: str, process: int, thread: int, name: str) -> Event:
    return {"ph": "M", "name": kind, "pid": process, "tid": thread, "ts": 0, "args": {"name": name}}
