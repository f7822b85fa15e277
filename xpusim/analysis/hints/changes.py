"""What the search for hints works with: a run, and the changes to it that are worth a replay."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from xpusim.analysis.focus import Focus
from xpusim.analysis.report import HintKind
from xpusim.analysis.table import RecordTable
from xpusim.schema.profile import Profile
from xpusim.schema.records import Copy, CostedRecord, Launch, Record
from xpusim.timing.cost import Estimate
from xpusim.timing.timeline import Activity

_Call = TypeVar("_Call", bound=Record)


class Run(NamedTuple):
    """A trace and its replay as it stands."""

    profile: Profile
    device_count: int
    records: RecordTable
    activities: list[Activity]
    """Of the calls that may be changed, in program order: the span's, or else the whole run's. They hold forms."""
    replayed: list[Activity]
    """Of all the records that a replay needs to give `elapsed_us`."""
    focus: Focus | None
    critical: set[int]
    elapsed_us: float
    framework_us: float = 0.0
    """What frameworks add to the critical path."""

    def calls(self, kind: type[_Call]) -> Iterator[tuple[int, _Call]]:
        """Those of one kind that may be changed, each with its index."""
        return ((each.index, each.record) for each in self.activities if type(each.record) is kind)

    def critical_commands(self) -> Iterator[tuple[Launch | Copy, Estimate]]:
        """Making any other launch or copy shorter saves nothing."""
        for activity in self.activities:
            if activity.index in self.critical and activity.estimate and isinstance(activity.record, (Launch, Copy)):
                yield activity.record, activity.estimate


class Change(NamedTuple):
    kind: HintKind
    advice: str
    size: int
    """How many calls or buffers."""
    edits: Mapping[int, CostedRecord | None]
    """By index, what takes a record's place."""
    profile: Profile | None = None
    """What prices the edited records, if the run's own does not."""


class Candidate(NamedTuple):
    guess_us: float
    """A rough saving, which only decides what is tried first."""
    site: str
    change: Callable[[Run, str], Change | None]
    """None if it is not safe."""
