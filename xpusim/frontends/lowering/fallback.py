"""The record of the operators that ran on the CPU because the device lacks them."""

import collections
import contextlib
from collections.abc import Iterator

from xpusim.device.current import current_state
from xpusim.device.session import span
from xpusim.device.state import State


class _Fallbacks:
    def __init__(self, state: State) -> None:
        self.counts = collections.Counter[str]()


@contextlib.contextmanager
def falling_back(operator: str) -> Iterator[None]:
    """The block is a span, and is counted in the summary."""
    with span(f"CPU fallback: {operator}"):
        yield
    state = current_state()
    counts = state.part(_Fallbacks).counts
    counts[operator] += 1
    lines = (f"  {each}: {count} call(s)" for each, count in counts.most_common())
    state.notes[__name__] = "\n".join(["Operators that ran on the CPU (only their copies are timed):", *lines])
