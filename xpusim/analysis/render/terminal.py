"""A report as plain text, at most 100 columns wide."""

from collections.abc import Sequence

from xpusim.analysis.layers import longest_layers, spans_besides_modules, time_outside_layers_us
from xpusim.analysis.memory_groups import by_line
from xpusim.analysis.render import wording
from xpusim.analysis.render.formatting import (
    MEMORY_NAMES,
    and_more,
    byte_size,
    duration,
    left_out,
    number_ranges,
    percent,
    scaled,
    short_site,
    shortened,
    table,
    wrapped,
)
from xpusim.analysis.render.kernel_lines import kernel_line_sections
from xpusim.analysis.render.outcome import outcome_lines
from xpusim.analysis.render.wording import counted
from xpusim.analysis.report import DeviceUse, Idle, MemoryUse, Report
from xpusim.analysis.summary import operator_table

_MOST_ROWS = 12
_MOST_LAYERS = 20
_MOST_CAUSES = 5
_MOST_RANKS = 64
_MOST_DEVICES = 8
_BAR_WIDTH = 20


def render_text(report: Report) -> str:
    shown, hidden = report.devices[:_MOST_DEVICES], {use.device for use in report.devices[_MOST_DEVICES:]}
    sections = [
        outcome_lines(report.outcome),
        _heading(report),
        ["Time by operator", *operator_table(report.operators)],
        _layers(report),
        _spans(report),
        _roofline(report),
        _kernel_use(report),
        _kernel_time(report),
        *kernel_line_sections(report.cluster_kernels),
        _hosts(report),
        _communication(report),
        _delays(report),
        *(section for use in shown for section in (_utilisation(use), _idle(use, report.elapsed_us))),
        left_out(len(hidden), "more device" if len(hidden) == 1 else "more devices"),
        _critical_path(report),
        *(_memory(use) for use in report.memory if use.device not in hidden),
        _hints(report),
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)


def _heading(report: Report) -> list[str]:
    copies = sum(operator.calls for operator in report.operators if operator.is_copy)
    where = report.profile.name
    if report.recorded_on != where:
        where += f" (recorded on {report.recorded_on})"
    parts = sum(operator.calls for operator in report.operators if operator.is_collective)
    kinds = [counted(len(report.commands) - copies - parts, "launch", "launches"), counted(copies, "copy", "copies")]
    if parts:
        kinds.append(counted(parts, "collective call", "collective calls"))
    counts, run = f"{', '.join(kinds[:-1])} and {kinds[-1]}", short_site(report.trace) + and_more(report.traces)
    if report.only_span is not None:
        run += f", span {shortened(report.only_span, 40)} alone"
    return [
        *wrapped(f"{run}: an estimated {duration(report.elapsed_us)} on {where}, for {counts}"),
        *wrapped(report.caveat),
        *wrapped(report.trust.text),
    ]


def _layers(report: Report) -> list[str]:
    if not any(layer.module for layer in report.layers):
        return []
    rows = [
        (
            "  " * layer.depth + wording.layer_name(layer.name, layer.module),
            *map(duration, (layer.forward_us, layer.backward_us, layer.time_us)),
            percent(layer.share),
            _bar(layer.share),
        )
        for layer in longest_layers(report.layers, _MOST_LAYERS)
    ]
    rest = left_out(len(report.layers) - len(rows), "shorter")
    if outside_us := time_outside_layers_us(report):
        rows.append(
            (wording.OUTSIDE_LAYERS, "", "", *_share(outside_us, sum(each.time_us for each in report.operators)))
        )
    return _section("Time by layer", ("layer", "forward", "backward", "time", "share", ""), rows, len(rows)) + rest


def _spans(report: Report) -> list[str]:
    rows = [
        (
            name,
            f"{span.count:,}",
            f"{span.launches:,}",
            duration(span.each_us),
            *_share(span.elapsed_us, report.elapsed_us),
        )
        for name, span in spans_besides_modules(report).items()
    ]
    return _section("Time by span", ("span", "passes", "launches", "each", "time", "share", ""), rows)


def _roofline(report: Report) -> list[str]:
    rows = [
        (
            operator.name,
            f"{place.ops_per_byte:.4g}",
            _rate(place.achieved_gops),
            _rate(place.roof_gops),
            "bandwidth" if place.roof_gops < place.peak_gops else place.unit,
            percent(place.achieved_gops, place.roof_gops),
            _bar(place.achieved_gops / place.roof_gops),
        )
        for operator in report.operators
        if (place := operator.roofline)
    ]
    return _section("Roofline", ("operator", "ops/byte", "achieved", "roof", "set by", "of roof", ""), rows)


def _kernel_use(report: Report) -> list[str]:
    device = report.profile.clusters
    rows = [
        (
            kernel.name,
            f"{kernel.clusters}x{kernel.cores}",
            f"{kernel.calls:,}",
            f"{kernel.busy_cores:,}",
            f"{kernel.imbalance:.2f}",
            f"{kernel.dmas:,}",
            *map(byte_size, (kernel.mean_dma_bytes, kernel.local_bytes, kernel.shared_bytes)),
            "",
        )
        for kernel in report.cluster_kernels
    ]
    title = (
        f"Cluster kernels (the device has {device.count * device.cores:,} cores, "
        f"{byte_size(device.local_bytes)} local and {byte_size(device.shared_bytes)} shared)"
    )
    headings = ("kernel", "launch", "calls", "busy", "slowest/mean", "DMAs", "mean DMA", "local", "shared", "")
    return _section(title, headings, rows)


def _kernel_time(report: Report) -> list[str]:
    rows = [
        (
            kernel.name,
            f"{kernel.clusters}x{kernel.cores}",
            duration(kernel.time_us / kernel.calls),
            *(percent(time_us, kernel.time_us) for time_us in kernel.split_us.values()),
            kernel.bound,
        )
        for kernel in report.cluster_kernels
    ]
    headings = ("kernel", "launch", "each", "fixed", "scalar", "vector", "DMA issue", "DMA wait", "barrier", "bound")
    return _section("Cluster kernels: where the time goes", headings, rows)


def _hosts(report: Report) -> list[str]:
    rows = [
        (
            f"host {use.host}",
            f"{use.commands:,}",
            *map(duration, (use.start_us, use.end_us, use.dispatch_us, use.waiting_us, use.sleeping_us)),
            duration(use.following_us),
            "",
        )
        for use in report.hosts
    ]
    headings = ("thread", "commands", "from", "until", "dispatch", "waiting", "sleeping", "following", "")
    return _section("Host threads", headings, rows) if len(rows) > 1 else []


def _communication(report: Report) -> list[str]:
    rows = [
        (
            f"device {use.device}",
            str(own.rank),
            f"{own.collectives:,}",
            duration(own.transfer_us),
            duration(own.waiting_us),
            *_share(own.exposed_us, report.elapsed_us),
        )
        for use in report.devices
        if (own := use.communication)
    ]
    headings = ("device", "rank", "collectives", "transfer", "waiting", "not hidden", "share", "")
    note = wrapped(wording.missing_ranks(report.missing_ranks)) if rows and report.missing_ranks else []
    return [*_section("Communication", headings, rows, _MOST_RANKS), *note]


def _delays(report: Report) -> list[str]:
    rows = [
        (
            f"device {delay.device} at {short_site(delay.site, 30)}",
            f"{delay.count:,}",
            duration(delay.time_us),
            duration(max(delay.waiting.values())),
            shortened(number_ranges(delay.waiting), 20),
        )
        for delay in report.delays
    ]
    headings = ("came last", "times", "all waits", "most for one", "devices that waited")
    return _section("Who kept whom waiting", headings, rows)


def _utilisation(use: DeviceUse) -> list[str]:
    rows = [(name, percent(share), _bar(share)) for name, share in use.utilisation.items()]
    lines = _section(f"Device {use.device}: utilisation", ("resource", "used", ""), rows)
    if use.copy_us:
        hidden = f"{duration(use.overlap_us)} ({percent(use.overlap_us, use.copy_us)})"
        lines.append(f"Copies ran for {duration(use.copy_us)}, of which {hidden} overlapped a kernel.")
    return lines


def _idle(use: DeviceUse, elapsed_us: float) -> list[str]:
    idle_us = elapsed_us - use.compute_us
    title = f"Device {use.device}: no kernel ran for {duration(idle_us)} ({percent(idle_us, elapsed_us)})"
    rows = [(_idle_cause(idle), *_share(idle.time_us, elapsed_us)) for idle in use.idle]
    return _section(title, ("because", "time", "share", ""), rows, _MOST_CAUSES)


def _idle_cause(idle: Idle) -> str:
    return f"{wording.IDLE_CAUSES[idle.cause]} {short_site(idle.site, 30)}".rstrip()


def _critical_path(report: Report) -> list[str]:
    rows = [
        (wording.path_step(part), f"{part.count:,}", *_share(part.time_us, report.elapsed_us))
        for part in report.critical_path
    ]
    return _section("Critical path", ("step", "count", "time", "share", ""), rows)


def _memory(use: MemoryUse) -> list[str]:
    rows = [
        (short_site(line.site), f"{line.buffers:,}", byte_size(line.reserved), percent(share), _bar(share))
        for line, _ in (by_line(use) if use.peak else ())
        for share in [line.reserved / use.peak]
    ]
    title = f"Device {use.device}: {MEMORY_NAMES[use.memory]} {wording.peak(use)}"
    return _section(title, ("allocated at", "buffers", "reserved", "share", ""), rows, _MOST_CAUSES)


def _hints(report: Report) -> list[str]:
    if not report.hints:
        return [wording.NO_HINTS]
    lines = ["Hints (each saving comes from a replay with that one change)"]
    for rank, hint in enumerate(report.hints, 1):
        heading = f"{wording.saving(hint, report.elapsed_us)} at {short_site(hint.site)}{wording.hint_calls(hint)}"
        lines += [f"{rank}. {heading}", *wrapped(hint.advice, "   ")]
    return lines


def _section(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]], most: int = _MOST_ROWS) -> list[str]:
    """The last column is aligned to the left, for bars or words."""
    if not rows:
        return []
    return [title, *table(headings, rows[:most], left=[len(headings) - 1]), *left_out(len(rows) - most)]


def _share(time_us: float, elapsed_us: float) -> tuple[str, str, str]:
    return duration(time_us), percent(time_us, elapsed_us), _bar(time_us / elapsed_us if elapsed_us else 0.0)


def _bar(share: float) -> str:
    return ("#" * round(min(share, 1.0) * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")


def _rate(gops: float) -> str:
    return scaled(gops, ("Gop/s", "Top/s", "Pop/s"))
