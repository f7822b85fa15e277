"""SCALE-Sim's topology files, as rows of a layer list. They go by position, and spell their headings in many ways."""

import itertools

from xpusim.frontends.layers.row import Row

_COLUMNS = {"fc": ["name", "m", "n", "k"], "conv2d": ["name", "h", "w", "kh", "kw", "c", "f", "stride"]}


def topology_operator(header: list[str]) -> str | None:
    if header[1:4] == ["m", "n", "k"]:
        return "fc"
    headings = list(itertools.takewhile(bool, header[1:]))
    return "conv2d" if len(headings) >= len(_COLUMNS["conv2d"][1:]) and "ifmap" in headings[0] else None


def is_layout(header: list[str]) -> bool:
    return any("intraline" in heading for heading in header)


def topology_columns(header: list[str], op: str) -> list[str]:
    """SCALE-Sim takes the cell after the sizes for a sparsity ratio, even under no heading."""
    positional = _COLUMNS[op]
    following, *rest = header[len(positional) :] or [""]
    if op == "conv2d" and following in ("batch", "batch_size") and "n" not in rest:
        following = "n"
    return [*positional, following or "sparsity", *rest]


def complete_topology_row(row: Row, op: str) -> None:
    row.cells["op"] = op
    if op == "conv2d" and "DP" in row.cells.get("name", ""):
        # SCALE-Sim gives each channel of a depthwise layer that many filters of its own.
        channels = row.whole("c")
        row.cells |= {"group": str(channels), "f": str(channels * row.whole("f"))}
