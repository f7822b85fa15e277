"""What a plan costs with its operands in particular memories, and the trace's lines for such launches."""

from collections.abc import Sequence

from xpusim.device.calls import Call
from xpusim.device.issuer import issuer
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
        self.line_ends: dict[tuple[str, int, int, str], tuple[bytes, bytes]] = {}
        """All of a line but its operands, by site, stream, host and front end. It is as slow to encode as a kernel."""

    def new_line_ends(self, call: Call, stream: Stream) -> tuple[bytes, bytes]:
        if len(self.line_ends) >= _MOST_CALLERS:
            self.line_ends.clear()
        host, frontend = call.state.thread.host, issuer.frontend
        launch = Launch(call.name, stream.device, stream.id, call.site, *self._figures, frontend, host=host)
        ends = self.line_ends[call.site, stream.id, host, frontend] = encode_around_operands(launch)
        return ends
