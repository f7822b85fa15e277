"""SimPy's event queue in a form that can be saved and taken up again, which its processes cannot."""

from collections.abc import Callable
from typing import Any

import simpy
from simpy.events import NORMAL, URGENT, EventCallbacks, EventPriority

Action = Callable[[Any], object]
_Entry = tuple[float, EventPriority, Action, Any]
SavedAgenda = tuple[float, tuple[_Entry, ...]]


class _Due(simpy.Event):
    """Triggered from the start, like a timeout, but with a priority of its own."""

    _ok, _value = True, None

    def __init__(self, env: simpy.Environment, callbacks: EventCallbacks) -> None:
        self.env, self.callbacks = env, callbacks


class Agenda:
    """Actions that are due at one time run by priority, lowest first, and then in the order in which they came."""

    def __init__(self, saved: SavedAgenda = (0.0, ())) -> None:
        self._env = simpy.Environment(0.0)
        self._entries: dict[simpy.Event, _Entry] = {}
        self.now = 0.0
        # From time 0, a delay is exactly the saved time. From any other it would be rounded.
        now, entries = saved
        self.add(now, _nothing, None, URGENT)
        for time_us, priority, action, subject in entries:
            self.add(time_us, action, subject, priority)
        self.step()

    def saved(self) -> SavedAgenda:
        return self.now, tuple(self._entries.values())

    def add(self, delay_us: float, action: Action, subject: Any, priority: EventPriority = NORMAL) -> None:
        event = _Due(self._env, [self._run])
        self._entries[event] = self.now + delay_us, priority, action, subject
        self._env.schedule(event, priority, delay_us)

    def step(self) -> bool:
        """Runs the next action, if there is one."""
        if not self._entries:
            return False
        self._env.step()
        return True

    def _run(self, event: simpy.Event) -> None:
        self.now, _, action, subject = self._entries.pop(event)
        action(subject)


def _nothing(subject: None) -> None:
    pass
