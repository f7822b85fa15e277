"""Finds changes to one source line that would shorten a run, and measures each by replaying the changed records."""

from collections.abc import Iterator
from itertools import chain

from xpusim.analysis.hints.changes import Change, Run
from xpusim.analysis.hints.collectives import collective_candidates
from xpusim.analysis.hints.frontends import frontend_candidates, frontend_sites, host_bound_candidates
from xpusim.analysis.hints.kernels import cluster_candidates
from xpusim.analysis.hints.l3 import l3_candidates
from xpusim.analysis.hints.operands import operand_candidates
from xpusim.analysis.hints.polling import without_polling
from xpusim.analysis.hints.waits import wait_candidates
from xpusim.analysis.report import Hint
from xpusim.schema.records import Collective
from xpusim.timing.estimator import Estimator
from xpusim.timing.serial import is_serial, serial_finish_us
from xpusim.timing.timeline import Step, finish_us, replay_steps

_MOST_HINTS = 5
_LEAST_SHARE = 0.002
"""A saving under this share of the elapsed time is not worth a reader's attention."""
_CALLS_TO_REPLAY = 280_000
_CALLS_PER_ESTIMATE = 3
"""Estimating a new shape takes as long as replaying this many calls."""
_MOST_REPLAYS = 32
_REFUSAL_COST = 0.5
"""Finding that a change is unsafe takes up to this share of a replay's time."""


def find_hints(run: Run) -> list[Hint]:
    """Largest saving first. A longer trace gets fewer replays."""
    least_us = _LEAST_SHARE * run.elapsed_us
    replays_left: float = _affordable_replays(run)
    frontends = frontend_sites(run)
    candidates = chain(
        operand_candidates(run, frontends),
        wait_candidates(run, frontends),
        (candidate for candidate in l3_candidates(run) if candidate.site not in frontends),
        cluster_candidates(run),
        collective_candidates(run) if run.records.has(Collective) else (),
        frontend_candidates(run, frontends),
        host_bound_candidates(run),
    )
    hints = []
    for guess_us, site, make_change in sorted(candidates, key=lambda candidate: -candidate.guess_us):
        if replays_left <= 0 or guess_us <= least_us:
            break
        change = make_change(run, site)
        replays_left -= _REFUSAL_COST if change is None else 1
        if change is not None and (hint := _measured(run, site, change)).saving_us > least_us:
            hints.append(hint)
    hints = sorted(hints, key=lambda hint: -hint.saving_us)[:_MOST_HINTS]
    if polling := without_polling(run):  # It is given however little it saves, since nobody would expect the ticks.
        hints.append(_measured(run, *polling))
    return sorted(hints, key=lambda hint: -hint.saving_us)


def _affordable_replays(run: Run) -> int:
    shapes = len({id(activity.estimate) for activity in run.replayed})
    calls = len(run.replayed) + _CALLS_PER_ESTIMATE * shapes
    return min(max(_CALLS_TO_REPLAY // (calls or 1), 1), _MOST_REPLAYS)


def _measured(run: Run, site: str, change: Change) -> Hint:
    return Hint(change.kind, site, change.advice, change.size, max(run.elapsed_us - _elapsed_with(run, change), 0.0))


def _elapsed_with(run: Run, change: Change) -> float:
    steps = _changed_steps(run, change)
    if not run.focus and is_serial(run.records.distinct):
        return serial_finish_us(steps, run.profile.host)
    replayed = replay_steps(steps, run.profile, run.records.buffers_of)
    return run.focus.elapsed_in(replayed) if run.focus else finish_us(replayed)


def _changed_steps(run: Run, change: Change) -> Iterator[Step]:
    estimator = Estimator(change.profile or run.profile, warn=lambda already_given: None)
    for activity in run.replayed:
        if activity.index not in change.edits:
            yield activity.index, activity.record, activity.estimate
        elif (edited := change.edits[activity.index]) is not None:
            yield activity.index, edited, estimator.estimate(edited)
