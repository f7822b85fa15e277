"""The timeline's lanes, packed so that a page stays small however long the run is."""

import base64
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MAX_LANES = 64
MAX_BARS = 150_000
"""Beyond this many, bars that begin close together are joined."""
_FEWEST_BARS = 1000
_MOST_OVERLAPPING = 16
_ROUNDING = 1e-12
_COLUMNS = {"start": "<f8", "end": "<f8", "kind": "<u2", "layer": "<u2", "count": "<u4"}
_BAR = np.dtype(list(_COLUMNS.items()))


@dataclass
class Track:
    """The bars of one stream, or of one thread's waits or spans of one depth. It takes more lanes if they overlap."""

    name: str
    _numbers: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, start_us: float, end_us: float, kind: int, layer: int = 0) -> None:
        if end_us > start_us:
            self._numbers.extend((start_us, end_us, kind, layer, 1))

    def lanes(self) -> Iterator[np.ndarray]:
        bars = np.rec.fromarrays(np.reshape(self._numbers, (-1, len(_COLUMNS))).T, dtype=_BAR).view(np.ndarray)
        bars = bars[np.argsort(bars["start"], kind="stable")]
        rows = _rows(bars["start"].tolist(), bars["end"].tolist())
        return (bars[rows == row] for row in np.unique(rows))


def _rows(starts: list[float], ends: list[float]) -> np.ndarray:
    """The first row in which each bar has room. The last takes all that find none."""
    free_from, rows = [0.0] * _MOST_OVERLAPPING, []
    for start, end in zip(starts, ends):
        row = 0
        while free_from[row] > start * (1 + _ROUNDING) and row < _MOST_OVERLAPPING - 1:
            row += 1
        free_from[row] = end
        rows.append(row)
    return np.array(rows)


def packed_lanes(tracks: list[Track]) -> dict[str, Any]:
    lanes = [(track.name, bars) for track in tracks for bars in track.lanes()]
    busiest = sorted(range(len(lanes)), key=lambda row: -len(lanes[row][1]))[:MAX_LANES]
    total = sum(len(lanes[row][1]) for row in busiest)
    kept = [
        (name, _thinned(bars, max(len(bars) * MAX_BARS // total, _FEWEST_BARS)))
        for name, bars in map(lanes.__getitem__, sorted(busiest))
    ]
    return {
        "lanes": [
            {"name": name} | {column: base64.b64encode(bars[column].tobytes()).decode() for column in _COLUMNS}
            for name, bars in kept
        ],
        "hidden_lanes": len(lanes) - len(kept),
        "joined": sum(len(bars) for _, bars in kept) < total,
    }


def _thinned(bars: np.ndarray, most: int) -> np.ndarray:
    """Cut the lane into `most` equal stretches. The bars that begin in one are joined, and look like the longest."""
    if len(bars) <= most:
        return bars
    starts, ends = bars["start"], bars["end"]
    stretches = ((starts - starts[0]) / (ends.max() - starts[0]) * most).astype(int)
    _, firsts, counts = np.unique(stretches, return_index=True, return_counts=True)
    joined = bars[np.lexsort((starts - ends, stretches))[firsts]]
    joined["start"], joined["end"], joined["count"] = starts[firsts], np.maximum.reduceat(ends, firsts), counts
    return joined
