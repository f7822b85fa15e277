"""What a plan costs with its operands in particular memories, and the trace's lines for such launches."""

from collections.abc import Sequence

from xpusim.device.calls import Call
from xpusim.device.streams import Stream
from xpusim.device_api.context_state import Units
from xpusim.schema.profile import Profile
from xpusim.schema.records import Access, Launch
from xpusim.schema.work import Work
from xpusim.timing.cost import estimate_launch
from xpusim.trace.writer import encode_around_operands

_MOST_CALLERS = 64


class Price:
    def __init__(self, profile: Profile, work: Work, accesses: Sequence[Access], units: Units) -> None:
        estimate = estimate_launch(profile, work, accesses, *units)
        self.cycles = estimate.cycles
        self._figures = work, (), estimate.cycles, round(estimate.bandwidth_gbs, 3), *units
        self._line_ends: dict[tuple[str, int, int], tuple[bytes, bytes]] = {}

    def line(self, call: Call, stream: Stream, operands: bytes) -> bytes:
        """Encoding the rest takes as long as a small kernel, so it is kept for each site, stream and thread."""
        host = call.state.thread.host
        ends = self._line_ends.get((call.site, stream.id, host))
        if ends is None:
            if len(self._line_ends) >= _MOST_CALLERS:
                self._line_ends.clear()
            launch = Launch(call.name, stream.device, stream.id, call.site, *self._figures, host=host)
            ends = self._line_ends[call.site, stream.id, host] = encode_around_operands(launch)
        return operands.join(ends)
