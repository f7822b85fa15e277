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
            estimate = self._remembered[key] = self._worked_out(record)
        return estimate

    def _worked_out(self, record: CostedRecord) -> Estimate:
        profile = self._profile
        if isinstance(record, Copy):
            return estimate_copy(profile, record)
        if isinstance(record, Collective):
            return estimate_collective(profile, record)
        tgemm = record.work.tgemm
        if tgemm not in self._known_tgemms:
            self._known_tgemms.add(tgemm)
            cause = f"{profile.name} cannot run {record.name} with TGEMM {tgemm}"
            self._warn(printable(f"{cause}; assuming its slowest rate"))
        return estimate_launch(profile, record.work, record.operands, record.matrix_units, record.clusters)
