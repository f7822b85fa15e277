"""Times a new node straight from the nodes before it, which is exact as long as it has its device to itself."""

from collections import defaultdict
from dataclasses import dataclass

from xpusim.schema.profile import Host
from xpusim.timing.collectives import fixed_and_moving_us
from xpusim.timing.cost import end_alone_us
from xpusim.timing.graph import Node


@dataclass(slots=True)
class _Use:
    """Times by which a device's launches, copies and collectives have all ended."""

    last_stream: int | None = None
    all_us: float = -1.0
    others_us: float = -1.0
    """For those that are not in `last_stream`."""


class Uncontended:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._uses: defaultdict[int, _Use] = defaultdict(_Use)

    def place(self, node: Node) -> bool:
        """Sets its start, end and return. False if it may meet another stream's work, and so needs the engine."""
        if node.parts > 1 or node.group or node.source_device is not None:
            return False
        now = max([earlier.returned_us for earlier in node.after])
        awaited_us = node.awaited.end_us if node.awaited else 0.0
        if node.stream is None:
            node.start_us = now
            node.end_us = max(now, awaited_us) + self._host.wait_us if node.blocks else now + node.advance_us
            node.returned_us = node.end_us
            return True
        issued_us = max(now, node.makes_room.end_us if node.makes_room else 0.0) + node.dispatch_us
        node.start_us = max(issued_us, node.ahead.end_us if node.ahead else 0.0)
        if node.estimate is None:
            node.end_us = max(node.start_us, awaited_us)
        else:
            use = self._uses[node.device]
            if node.start_us <= (use.others_us if use.last_stream == node.stream else use.all_us):
                return False
            if node.meeting is None:
                node.end_us = end_alone_us(node.start_us, node.estimate)
            else:
                fixed_us, moving_us = fixed_and_moving_us(node.estimate)
                node.end_us = node.start_us + fixed_us + moving_us
        node.returned_us = node.end_us + self._host.wait_us if node.blocks else issued_us
        self.note(node)
        return True

    def note(self, node: Node) -> None:
        """Takes account of a node's end, whoever worked it out."""
        if node.estimate is not None:
            self._note_on(self._uses[node.device], node)
            if node.source_device is not None:
                self._note_on(self._uses[node.source_device], node)

    @staticmethod
    def _note_on(use: _Use, node: Node) -> None:
        if use.last_stream != node.stream:
            if node.end_us > use.all_us:
                use.last_stream, use.others_us = node.stream, use.all_us
            else:
                use.others_us = max(use.others_us, node.end_us)
        use.all_us = max(use.all_us, node.end_us)
