"""Estimates for records on one profile, remembered because programs repeat themselves."""

import warnings
from collections.abc import Callable
from operator import attrgetter

import msgspec

from xpusim.schema.profile import Profile
from xpusim.schema.records import Collective, Copy, CostedRecord, Launch
from xpusim.schema.text import printable
from xpusim.timing.collectives import estimate_collective
from xpusim.timing.cost import Estimate, estimate_copy, estimate_launch

_MOST_REMEMBERED = 16384
_encode = msgspec.json.Encoder().encode
# Which buffers a call uses has no bearing on its cost, and a loop often allocates new ones in each pass.
_costly_fields = attrgetter("name", "bytes", "mode", "memory")


class Estimator:
    def __init__(self, profile: Profile, warn: Callable[[str], object] = warnings.warn) -> None:
        self._profile = profile
        self._warn = warn
        self._known_tgemms: set[str | None] = {None, *profile.matrix.rates}
        self._remembered: dict[bytes, Estimate] = {}

    def estimate(self, record: CostedRecord) -> Estimate:
        operands = [*map(_costly_fields, record.operands)]
        if isinstance(record, Launch):
            key = _encode((record.work, record.matrix_units, record.clusters, operands))
        elif isinstance(record, Collective):
            ends = None if record.peer is None else (record.rank, record.peer)
            key = _encode((record.kind, record.bytes, record.ranks, record.stride, ends, operands))
        else:
            key = _encode((record.direction, record.bytes, record.pinned, operands))
        estimate = self._remembered.get(key)
        if estimate is None:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            if isinstance(record, Launch):
                self._warn_of_unknown_tgemm(record)
            estimate = self._remembered[key] = estimate_record(self._profile, record)
        return estimate

    def _warn_of_unknown_tgemm(self, launch: Launch) -> None:
        tgemm = launch.work.tgemm
        if tgemm not in self._known_tgemms:
            self._known_tgemms.add(tgemm)
            cause = f"{self._profile.name} cannot run {launch.name} with TGEMM {tgemm}"
            self._warn(printable(f"{cause}; assuming its slowest rate"))


def estimate_record(profile: Profile, record: CostedRecord) -> Estimate:
    if isinstance(record, Copy):
        return estimate_copy(profile, record)
    if isinstance(record, Collective):
        return estimate_collective(profile, record)
    return estimate_launch(profile, record.work, record.operands, record.matrix_units, record.clusters)
