"""The happens-before order of device work, as vector clocks. Simulated time never enters into it.

A clock has an entry for each lane, not for each stream. A stream takes over a lane whose work it wholly follows, so
a program that chains thousands of short-lived streams still has clocks of a few entries.
"""

_LANES_LEFT_ALONE = 8
"""A stream takes over a lane only once it follows this many, since their own streams may well go on using them."""


class Lane:
    """Commands that each follow the one before. A command's tick is its place in its lane."""

    __slots__ = ("issued", "waited")

    def __init__(self) -> None:
        self.issued = 0
        self.waited = 0
        """The last tick that the host knows to have ended."""


Clock = dict[Lane, int]


def mark_waited(clock: Clock) -> None:
    """From here on, all that `clock` stands for precedes whatever the host issues."""
    for lane, tick in clock.items():
        if tick > lane.waited:
            lane.waited = tick


class Track:
    """Where one stream stands in the order: its latest command, and all else that its next one follows."""

    __slots__ = ("_after", "lane", "tick")

    def __init__(self) -> None:
        self.lane: Lane = _NO_LANE
        self.tick = 0
        self._after: Clock = {}

    def step(self) -> Lane:
        """Add a command, and return its lane. Its tick is then `tick`."""
        lane = self.lane
        if lane.issued != self.tick:
            lane = self._take_lane()
        self.lane, self.tick = lane, lane.issued + 1
        lane.issued += 1
        return lane

    def follow(self, clock: Clock) -> None:
        for lane, tick in clock.items():
            if tick > self.ordered_through(lane):
                self._after[lane] = tick

    def ordered_through(self, lane: Lane) -> int:
        """The last tick of `lane` that precedes this stream's next command."""
        return max(lane.waited, self._after.get(lane, 0), self.tick if lane is self.lane else 0)

    def clock(self) -> Clock:
        """All that will have ended when this stream has drained, and that the host has yet to wait for."""
        if self._after:
            self._after = {lane: tick for lane, tick in self._after.items() if tick > lane.waited}
        clock = self._after.copy()
        if self.tick > self.lane.waited:
            clock[self.lane] = max(self.tick, clock.pop(self.lane, 0))
        return clock

    def _take_lane(self) -> Lane:
        self._after = self.clock()
        followed = [lane for lane, tick in self._after.items() if tick == lane.issued]
        return followed[0] if len(followed) >= _LANES_LEFT_ALONE else Lane()


_NO_LANE = Lane()
_NO_LANE.issued = -1
