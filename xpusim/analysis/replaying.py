"""Times the records of a table, and leaves out those that take no time."""

from collections.abc import Callable, Iterator
from itertools import compress, count
from operator import attrgetter

from xpusim.analysis.table import RecordTable
from xpusim.schema.profile import Profile
from xpusim.schema.records import Allocate, CostedRecord, Free
from xpusim.timing.estimator import Estimator
from xpusim.timing.graph import BOOKKEEPING
from xpusim.timing.serial import is_serial, serial_replay
from xpusim.timing.timeline import Activity, Step, replay_steps


def replay_table(records: RecordTable, profile: Profile, warn: Callable[[str], object]) -> list[Activity]:
    """In program order."""
    estimator = Estimator(profile, warn)
    estimates = records.each(lambda form: estimator.estimate(form) if isinstance(form, CostedRecord) else None)
    needed = _needed_in_a_replay(records)

    def steps() -> Iterator[Step]:
        return compress(zip(count(), records.forms, estimates), needed)

    serial = serial_replay(steps(), profile.host) if is_serial(records.distinct) else None
    return serial or sorted(replay_steps(steps(), profile, records.buffers_of), key=attrgetter("index"))


def _needed_in_a_replay(records: RecordTable) -> bytearray:
    """Allocations and frees take no time and are most of a long trace. One stays only if it starts a host."""
    needed = bytearray(records.column(lambda form: type(form) is not Allocate and type(form) is not Free, bool).data)
    unstarted = {form.host for form in records.distinct} - {0}
    for index, form in enumerate(records.forms if unstarted else ()):
        if form.host in unstarted:
            unstarted.remove(form.host)
            needed[index] = True
    return needed


def without_bookkeeping(activities: list[Activity]) -> Iterator[Activity]:
    """Those that a replay needs to give the same times."""
    started = {0}
    for activity in activities:
        if type(activity.record) not in BOOKKEEPING or activity.record.host not in started:
            started.add(activity.record.host)
            yield activity
