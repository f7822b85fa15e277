"""One row of a layer list: what its call records, and the time that a clock around it would show."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from xpusim.schema.profile import Profile
from xpusim.schema.records import Copy, CostedRecord
from xpusim.timing.cost import Estimate
from xpusim.timing.estimator import estimate_record

RowTiming = Literal["device", "call", "dispatch"]


class Layer(NamedTuple):
    name: str
    op: str
    records: tuple[CostedRecord, ...]
    """What the call records. An operator that is made of others has several records."""
    measured_us: float | None = None
    timing: RowTiming | None = None
    """What its time covers, or None for the profile's kind."""
    repeats: int = 1
    """The calls that were made back to back, before one wait. The time is that of one."""

    @property
    def blocks(self) -> bool:
        """Whether the call itself waits for the device."""
        return isinstance(last := self.records[-1], Copy) and last.blocking

    def estimates(self, profile: Profile) -> list[Estimate]:
        return [estimate_record(profile, record) for record in self.records]

    def time_us(self, profile: Profile) -> float:
        """The time that compares with `measured_us`."""
        timing = self.timing or profile.calibration.timing
        if timing == "dispatch":
            return self.host_us(profile, ())
        device_us = [estimate.time_us for estimate in self.estimates(profile)]
        return sum(device_us) if timing == "device" else sum(device_us) + self.host_us(profile, device_us)

    def host_us(self, profile: Profile, device_us: Sequence[float]) -> float:
        """The host's part of that time, given the device's time for each record."""
        host, timing = profile.host, self.timing or profile.calibration.timing
        if timing == "device":
            return 0.0
        dispatches_us = host.dispatch_us * len(self.records)
        if timing == "dispatch":
            return dispatches_us
        if self.blocks:
            # A peer copy first waits for the device that it reads.
            is_peer = getattr(self.records[-1], "direction", None) == "peer"
            return dispatches_us + host.wait_us * (1 + is_peer)
        # The device idles for as long as the host ever lags it: within one call, and more with each further call.
        lag_us = idle_us = 0.0
        for time_us in device_us:
            lag_us += host.dispatch_us
            idle_us = max(idle_us, lag_us)
            lag_us -= time_us
        return (idle_us + max(lag_us, 0.0) * (self.repeats - 1) + host.wait_us) / self.repeats
