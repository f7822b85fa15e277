"""Totals by operator, and each operator's place under the roofline."""

from collections import defaultdict
from dataclasses import dataclass, field

from xpusim.analysis.report import Operator, Roofline
from xpusim.schema.profile import Profile
from xpusim.schema.records import Collective, Copy, CostedRecord, Launch
from xpusim.schema.work import Bound, Work
from xpusim.timing.cost import Estimate, bandwidth_gbs, peak_macs_per_us, peak_vector_ops_per_us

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


@dataclass(slots=True)
class _Alike:
    """Calls of one name that share an estimate, and whose whole numbers have yet to be added to their row."""

    row: _Totals
    estimate: Estimate
    work: Work | None = None
    least_transfer_us: float = 0.0
    calls: int = 0


class OperatorTotals:
    """Takes launches, copies and collectives one at a time, so a long run need not be held in memory."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._rows: dict[str, _Totals] = {}
        self._alike: dict[tuple[int, str], _Alike] = {}

    def add(self, record: CostedRecord, estimate: Estimate) -> None:
        alike = self._alike.get((id(estimate), record.name)) or self._first_of_its_kind(record, estimate)
        alike.calls += 1
        row = alike.row
        row.time_us += estimate.time_us
        row.time_by_bound[estimate.bound] += estimate.time_us
        row.least_transfer_us += alike.least_transfer_us

    def operators(self) -> list[Operator]:
        """Longest first."""
        self._add_counts()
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

    def _first_of_its_kind(self, record: CostedRecord, estimate: Estimate) -> _Alike:
        if len(self._alike) >= _MOST_REMEMBERED:
            self._add_counts()
        if (name := operator_name(record)) not in self._rows:
            self._rows[name] = _Totals(type(record) is Copy, type(record) is Collective)
        alike = self._alike[id(estimate), record.name] = _Alike(self._rows[name], estimate)
        if type(record) is Launch:
            alike.work, alike.least_transfer_us = record.work, self._least_transfer_us(record, estimate)
        return alike

    def _add_counts(self) -> None:
        for alike in self._alike.values():
            row, calls, work = alike.row, alike.calls, alike.work
            row.calls += calls
            row.cycles += calls * alike.estimate.cycles
            row.bytes += calls * alike.estimate.bytes
            if work:
                row.vector_ops += calls * work.vector_ops
                if macs := multiply_adds(work):
                    row.macs_by_tgemm[work.tgemm] += calls * macs
        self._alike.clear()

    def _least_transfer_us(self, launch: Launch, estimate: Estimate) -> float:
        in_l3 = 0
        for operand in launch.operands:
            if operand.memory == "l3":
                in_l3 += 2 * operand.bytes if operand.mode == "update" else operand.bytes
        main, l3 = self._profile.memory, self._profile.l3
        return max((estimate.bytes - in_l3) / main.bandwidth_gbs, in_l3 / l3.bandwidth_gbs) / 1e3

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
