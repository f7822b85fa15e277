"""Totals by operator, and each operator's place under the roofline."""

from collections import defaultdict
from dataclasses import dataclass, field

from xpusim.analysis.report import Operator, Roofline
from xpusim.schema.profile import Profile
from xpusim.schema.records import Collective, Copy, CostedRecord, Launch
from xpusim.schema.work import Work
from xpusim.timing.cost import Bound, Estimate, bandwidth_gbs, peak_macs_per_us, peak_vector_ops_per_us

_MOST_REMEMBERED = 16384
_DIRECTIONS = {"host_to_device": "to device", "device_to_host": "to host", "device_to_device": "on device"}


def operator_name(record: CostedRecord) -> str:
    if type(record) is Copy and record.direction in _DIRECTIONS:
        return f"{record.name} ({_DIRECTIONS[record.direction]})"
    return record.name


def multiply_adds(work: Work) -> int:
    return work.macs + sum([product.m * product.n * product.k * product.count for product in work.products])


@dataclass(slots=True)
class _Totals:
    is_copy: bool
    is_collective: bool
    calls: int = 0
    cycles: int = 0
    time_us: float = 0.0
    bytes: int = 0
    vector_ops: int = 0
    least_transfer_us: float = 0.0
    """To move each operand once, at the peak bandwidth of its memory."""
    macs_by_tgemm: defaultdict[str | None, int] = field(default_factory=lambda: defaultdict(int))
    time_by_bound: defaultdict[Bound, float] = field(default_factory=lambda: defaultdict(float))


class OperatorTotals:
    """Takes launches, copies and collectives one at a time, so a long run need not be held in memory."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._rows: dict[str, _Totals] = {}
        self._known: dict[int, tuple[Estimate, int, float]] = {}
        """Like launches share one estimate. It is held here, with their multiply-adds and least transfer time."""

    def add(self, record: CostedRecord, estimate: Estimate) -> None:
        name = record.name if type(record) is Launch else operator_name(record)
        if (row := self._rows.get(name)) is None:
            row = self._rows[name] = _Totals(type(record) is Copy, type(record) is Collective)
        row.calls += 1
        row.cycles += estimate.cycles
        row.time_us += estimate.time_us
        row.bytes += estimate.bytes
        row.time_by_bound[estimate.bound] += estimate.time_us
        if type(record) is Launch:
            _, macs, least_transfer_us = self._known.get(id(estimate)) or self._remember(record, estimate)
            row.vector_ops += record.work.vector_ops
            row.least_transfer_us += least_transfer_us
            if macs:
                row.macs_by_tgemm[record.work.tgemm] += macs

    def operators(self) -> list[Operator]:
        """Longest first."""
        total_us = sum(row.time_us for row in self._rows.values())
        return [
            Operator(
                name=name,
                is_copy=row.is_copy,
                calls=row.calls,
                cycles=row.cycles,
                time_us=row.time_us,
                share=row.time_us / total_us if total_us else 0.0,
                bytes=row.bytes,
                bandwidth_gbs=bandwidth_gbs(row.bytes, row.time_us),
                macs=sum(row.macs_by_tgemm.values()),
                vector_ops=row.vector_ops,
                bound=max(row.time_by_bound, key=row.time_by_bound.__getitem__),
                roofline=self._roofline(row),
                is_collective=row.is_collective,
            )
            for name, row in sorted(self._rows.items(), key=lambda item: (-item[1].time_us, item[0]))
        ]

    def _remember(self, launch: Launch, estimate: Estimate) -> tuple[Estimate, int, float]:
        if len(self._known) >= _MOST_REMEMBERED:
            self._known.clear()
        in_l3 = 0
        for operand in launch.operands:
            if operand.memory == "l3":
                in_l3 += 2 * operand.bytes if operand.mode == "update" else operand.bytes
        main, l3 = self._profile.memory, self._profile.l3
        least_transfer_us = max((estimate.bytes - in_l3) / main.bandwidth_gbs, in_l3 / l3.bandwidth_gbs) / 1e3
        return self._known.setdefault(id(estimate), (estimate, multiply_adds(launch.work), least_transfer_us))

    def _roofline(self, row: _Totals) -> Roofline | None:
        by_tgemm = row.macs_by_tgemm
        if by_tgemm:
            operations = 2 * sum(by_tgemm.values())
            at_peak_us = sum(macs / peak_macs_per_us(self._profile, tgemm) for tgemm, macs in by_tgemm.items())
        else:
            operations = row.vector_ops
            at_peak_us = operations / peak_vector_ops_per_us(self._profile)
        if not (operations and row.bytes and row.time_us):
            return None
        return Roofline(
            unit="matrix" if by_tgemm else "vector",
            ops_per_byte=operations / row.bytes,
            achieved_gops=operations / row.time_us / 1e3,
            peak_gops=operations / at_peak_us / 1e3,
            roof_gops=operations / max(at_peak_us, row.least_transfer_us) / 1e3,
        )
