"""The buffers at a memory's peak, by the line and the layer that allocated them."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from xpusim.analysis.layers import LayerMap
from xpusim.analysis.report import BufferGroup, MemoryUse
from xpusim.analysis.table import RecordTable
from xpusim.schema.records import BACKWARD, Allocate


def with_peak_groups(uses: Sequence[MemoryUse], records: RecordTable, layers: LayerMap) -> list[MemoryUse]:
    at_peaks = {buffer.buffer for use in uses for buffer in use.peak_buffers}
    layer_of = {}
    for index in records.using(at_peaks) if layers.top.children else ():
        if type(form := records.forms[index]) is Allocate:
            branch, is_backward = layers.place_of(form.host, index)
            layer_of[records.buffer_of(index)] = branch.name + BACKWARD * is_backward, branch.module
    return [replace(use, peak_groups=_groups(use, layer_of)) for use in uses]


def _groups(use: MemoryUse, layer_of: dict[int, tuple[str, str]]) -> tuple[BufferGroup, ...]:
    sizes = defaultdict(list)
    for buffer in use.peak_buffers:
        sizes[buffer.site, *layer_of.get(buffer.buffer, ("", ""))].append(buffer.reserved)
    groups = (BufferGroup(*key, len(own), sum(own)) for key, own in sizes.items())
    return tuple(sorted(groups, key=lambda group: -group.reserved))


def by_line(use: MemoryUse) -> list[tuple[BufferGroup, list[BufferGroup]]]:
    """Each line's total with its groups, largest first."""
    lines = defaultdict(list)
    for group in use.peak_groups:
        lines[group.site].append(group)
    return sorted(((total(own, site), own) for site, own in lines.items()), key=lambda line: -line[0].reserved)


def total(groups: Sequence[BufferGroup], site: str = "") -> BufferGroup:
    return BufferGroup(site, "", "", sum(group.buffers for group in groups), sum(group.reserved for group in groups))
