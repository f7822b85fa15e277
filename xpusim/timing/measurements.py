"""Times from real hardware, each with the way to estimate the same thing."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import NamedTuple, Protocol

import numpy as np

from xpusim.schema.profile import Profile
from xpusim.schema.records import CostedRecord, Launch
from xpusim.schema.work import Family, family_of

_MOST_FITTED = 600


class Measurement(NamedTuple):
    predict: Callable[[Profile], float]
    """The estimate of the same thing on a profile: one layer, or the replay of a whole model."""
    time_us: float
    records: Sequence[CostedRecord] = ()
    """The commands that it ran."""
    weights: Sequence[float] = ()
    """How many times each one's time on the device counts in the measured time, if that is not once."""

    def timed(self) -> list[tuple[CostedRecord, float]]:
        """The commands whose time on the device it holds, each with its weight."""
        return [(record, weight) for record, weight in zip(self.records, self.weights or repeat(1.0)) if weight]

    @property
    def families(self) -> set[Family | None]:
        return {family_of(record.work) for record in self.records if type(record) is Launch}


class _Layer(Protocol):
    @property
    def measured_us(self) -> float | None: ...

    @property
    def records(self) -> Sequence[CostedRecord]: ...

    @property
    def timing(self) -> str | None: ...

    def time_us(self, profile: Profile) -> float: ...


def layer_measurements(layers: Iterable[_Layer]) -> list[Measurement]:
    """A row that timed only the host's dispatch says nothing about the device."""
    return [
        Measurement(each.time_us, each.measured_us, each.records, [each.timing != "dispatch"] * len(each.records))
        for each in layers
        if each.measured_us
    ]


def predictions(profile: Profile, measurements: Iterable[Measurement]) -> np.ndarray:
    return np.array([each.predict(profile) for each in measurements])


def errors(profile: Profile, measurements: Sequence[Measurement]) -> np.ndarray:
    """|predicted - measured| / measured, for each."""
    return np.abs(predictions(profile, measurements) / [each.time_us for each in measurements] - 1)


def sample(measurements: Sequence[Measurement]) -> Sequence[Measurement]:
    """As many rows as a fit has use for. They are picked at random, since lists often cycle through sizes."""
    if len(measurements) <= _MOST_FITTED:
        return measurements
    chosen = np.random.default_rng(0).choice(len(measurements), _MOST_FITTED, replace=False)
    return [measurements[index] for index in chosen]
