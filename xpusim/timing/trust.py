"""What a set of measurements covered, and whether a command is like those that they ran."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal, TypeVar

from xpusim.schema.checked import COLLECTIVE, Coverage
from xpusim.schema.profile import TGEMMS, Profile
from xpusim.schema.records import Copy, CostedRecord, Launch
from xpusim.schema.work import Bound, family_of
from xpusim.timing.estimator import Estimator
from xpusim.timing.measurements import Measurement

MARGIN = 2
"""A measurement speaks for commands down to 1 / MARGIN of its size, and up to MARGIN times it."""
Gap = Literal["kind", "tgemm", "size", "shape"]
_Number = TypeVar("_Number", int, float)


def kind_of(record: CostedRecord) -> str | None:
    """None for a launch of no family, which no other's timing speaks for."""
    if isinstance(record, Launch):
        return family_of(record.work)
    return record.direction if isinstance(record, Copy) else COLLECTIVE


def limit_of(record: CostedRecord, bound: Bound) -> str:
    """Its name in `Coverage.limits`. Each TGEMM has a matrix rate of its own, which says nothing of the others."""
    if bound == "matrix" and isinstance(record, Launch) and record.work.tgemm:
        return f"matrix.{record.work.tgemm}"
    return bound


def coverage(profile: Profile, measurements: Sequence[Measurement]) -> Coverage:
    """For `Checked.covered`. `profile` is the one that was compared with the measurements."""
    estimator = Estimator(profile)
    timed = [commands for each in measurements if (commands := each.timed())]
    sizes: dict[str, tuple[int, int]] = {}
    intensities: dict[str, tuple[float, float]] = {}
    tgemms = set()
    for record, _ in chain.from_iterable(timed):
        if (kind := kind_of(record)) is None:
            continue
        _widen(sizes, kind, _bytes(record))
        if isinstance(record, Launch) and record.work.products:
            tgemms.add(record.work.tgemm)
            _widen(intensities, kind, _macs_per_byte(record))
    return Coverage(
        tgemms=tuple(name for name in TGEMMS if name in tgemms),
        limits=tuple(sorted({_main_limit(commands, estimator) for commands in timed})),
        bytes=dict(sorted(sizes.items())),
        macs_per_byte=dict(sorted(intensities.items())),
    )


def gap(covered: Coverage, record: CostedRecord) -> Gap | None:
    """The first way in which the command differs from all that were measured, or None if it lies among them."""
    kind = kind_of(record)
    if kind not in covered.bytes:
        return "kind"
    if not _is_near(covered.bytes[kind], _bytes(record)):
        return "size"
    if isinstance(record, Launch) and record.work.products:
        if record.work.tgemm not in (None, *covered.tgemms):
            return "tgemm"
        if kind in covered.macs_per_byte and not _is_near(covered.macs_per_byte[kind], _macs_per_byte(record)):
            return "shape"
    return None


def _main_limit(commands: Iterable[tuple[CostedRecord, float]], estimator: Estimator) -> str:
    """An error in any other limit could hide in the measurement's total, so it does not count as tested."""
    time_us: defaultdict[str, float] = defaultdict(float)
    for record, weight in commands:
        estimate = estimator.estimate(record)
        time_us[limit_of(record, estimate.bound)] += weight * estimate.time_us
    return max(time_us, key=time_us.__getitem__)


def _bytes(record: CostedRecord) -> int:
    return sum(operand.bytes for operand in record.operands) if isinstance(record, Launch) else record.bytes


def _macs_per_byte(launch: Launch) -> float:
    """To three figures, which keeps a profile easy to read."""
    macs = sum(each.m * each.n * each.k * each.count for each in launch.work.products)
    return float(f"{macs / (_bytes(launch) or 1):.3g}")


def _widen(ranges: dict[str, tuple[_Number, _Number]], kind: str, value: _Number) -> None:
    least, most = ranges.get(kind, (value, value))
    ranges[kind] = min(least, value), max(most, value)


def _is_near(measured: tuple[float, float], value: float) -> bool:
    return measured[0] / MARGIN <= value <= measured[1] * MARGIN
