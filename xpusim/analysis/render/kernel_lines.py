"""The terminal's tables of cluster kernels' time by source line."""

from collections.abc import Sequence
from pathlib import Path

from xpusim.analysis.render.formatting import WIDTH, duration, left_out, percent, short_site, shortened, table, wrapped
from xpusim.analysis.report import ClusterKernel
from xpusim.schema.text import printable

_MOST_KERNELS = 4
_MOST_LINES = 6
_SITE_WIDTH = 32
_MOST_SOURCE_BYTES = 16 << 20
_HEADINGS = ("line", "each", "share", "scalar", "vector", "DMA issue", "DMA wait", "barrier")


def kernel_line_sections(kernels: Sequence[ClusterKernel]) -> list[list[str]]:
    with_lines = [kernel for kernel in kernels if kernel.lines]
    sections = [_section(kernel) for kernel in with_lines[:_MOST_KERNELS]]
    if others := len(with_lines[_MOST_KERNELS:]):
        sections.append([f"... and the lines of {others:,} more, which --json lists"])
    return sections


def _section(kernel: ClusterKernel) -> list[str]:
    shown = kernel.lines[:_MOST_LINES]
    rows = [
        (
            short_site(line.site, _SITE_WIDTH),
            duration(line.time_us / kernel.calls),
            *(percent(time_us, kernel.time_us) for time_us in (line.time_us, *line.split_us.values())),
        )
        for line in shown
    ]
    headings, rule, *body = table(_HEADINGS, rows)
    text = [*wrapped(f"Cluster kernel {kernel.name} on {kernel.clusters}x{kernel.cores}: time by line"), headings, rule]
    for line, row in zip(shown, body):
        source = _source_text(line.site)
        text += [row, shortened(f"    | {source}", WIDTH)] if source else [row]
    return text + left_out(len(kernel.lines) - len(shown))


def _source_text(site: str) -> str:
    """Empty if the file is not there. A trace can name any path, so only a regular file of a likely size is read."""
    file, _, number = site.rpartition(":")
    try:
        path = Path(file)
        if not path.is_file() or not 0 < path.stat().st_size <= _MOST_SOURCE_BYTES:
            return ""
        lines = path.read_bytes().splitlines()
    except OSError:
        return ""
    line = lines[int(number) - 1] if 0 < int(number) <= len(lines) else b""
    return printable(" ".join(line.decode("utf-8-sig", errors="replace").split())[:WIDTH])
