"""Finds changes to one source line that would shorten a run, and measures each by replaying the changed records."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain

from msgspec.structs import replace

from xpusim.analysis.changes import Candidate, Change, Run
from xpusim.analysis.cluster_hints import cluster_candidates
from xpusim.analysis.collective_hints import collective_candidates
from xpusim.analysis.dependencies import droppable_waits
from xpusim.analysis.frontend_hints import frontend_candidates, frontend_sites, host_bound_candidates
from xpusim.analysis.l3_hints import l3_candidates
from xpusim.analysis.polling_hint import without_polling
from xpusim.analysis.report import Hint
from xpusim.schema.records import Collective, Copy, Launch, Wait
from xpusim.timing.cost import scanned_operands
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
_HOW_TO_PIN = {
    "": "Keep the host's side of this copy in pinned memory (xpu_host_alloc).",
    "torch": "Copy from or into a pinned tensor: use tensor.pin_memory(), or DataLoader(pin_memory=True).",
}
"""By front end. An ONNX model's copies are not its user's to change."""


def find_hints(run: Run) -> list[Hint]:
    """Largest saving first. A longer trace gets fewer replays."""
    least_us = _LEAST_SHARE * run.elapsed_us
    replays_left: float = _affordable_replays(run)
    frontends = frontend_sites(run)
    candidates = chain(
        _command_candidates(run, frontends),
        _wait_candidates(run, frontends),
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
        if change is not None and (saving_us := run.elapsed_us - _elapsed_with(run, change)) > least_us:
            hints.append(Hint(change.kind, site, change.advice, change.size, saving_us))
    hints = sorted(hints, key=lambda hint: -hint.saving_us)[:_MOST_HINTS]
    if polling := without_polling(run):  # It is given however little it saves, since nobody would expect the ticks.
        site, change = polling
        saving_us = max(run.elapsed_us - _elapsed_with(run, change), 0.0)
        hints.append(Hint(change.kind, site, change.advice, change.size, saving_us))
    return sorted(hints, key=lambda hint: -hint.saving_us)


def _affordable_replays(run: Run) -> int:
    shapes = len({id(activity.estimate) for activity in run.replayed})
    calls = len(run.replayed) + _CALLS_PER_ESTIMATE * shapes
    return min(max(_CALLS_TO_REPLAY // (calls or 1), 1), _MOST_REPLAYS)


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


def _command_candidates(run: Run, frontends: Mapping[str, str]) -> Iterator[Candidate]:
    dma = run.profile.dma
    guesses: defaultdict[tuple[str, Callable[[Run, str], Change]], float] = defaultdict(float)
    pins = {frontend: partial(_pin, advice) for frontend, advice in _HOW_TO_PIN.items()}
    for command, estimate in run.critical_commands():
        if isinstance(command, Launch):
            if estimate.terms.scan_us and command.site not in frontends:
                guesses[command.site, _pass_max_pointers] += estimate.terms.scan_us
        elif _is_pageable(command) and (frontend := frontends.get(command.site, "")) in pins:
            guesses[command.site, pins[frontend]] += command.bytes * (1 / dma.pageable_gbs - 1 / dma.pinned_gbs) / 1e3
    return (Candidate(guess_us, site, change) for (site, change), guess_us in guesses.items())


def _pass_max_pointers(run: Run, site: str) -> Change:
    scanned = partial(scanned_operands, run.profile)
    scanning = {
        activity.index: record
        for activity in run.activities
        if type(record := activity.record) is Launch and record.site == site and scanned(record.work)
    }
    works = {id(launch.work): launch.work for launch in scanning.values()}
    operands = " and ".join(dict.fromkeys(name for work in works.values() for name in scanned(work)))
    calls = ", ".join(dict.fromkeys(launch.name for launch in scanning.values()))
    advice = f"Pass {calls} a max pointer for {operands}. A null one costs an extra pass to find the max."
    unscanned = {key: replace(work, scanned=(), unscaled=()) for key, work in works.items()}
    edits = {index: replace(launch, work=unscanned[id(launch.work)]) for index, launch in scanning.items()}
    return Change("max-pointer", advice, len(edits), edits)


def _is_pageable(copy: Copy) -> bool:
    return not copy.pinned and copy.direction in ("host_to_device", "device_to_host")


def _pin(advice: str, run: Run, site: str) -> Change:
    edits = {
        activity.index: replace(record, pinned=True)
        for activity in run.activities
        if type(record := activity.record) is Copy and record.site == site and _is_pageable(record)
    }
    return Change("pinned", advice, len(edits), edits)


def _wait_candidates(run: Run, frontends: Mapping[str, str]) -> Iterator[Candidate]:
    host = run.profile.host
    # With several streams, another could have run for as long as the host was blocked.
    forms = (activity.record for activity in run.activities) if run.focus else run.records.distinct
    several_streams = len({getattr(form, "stream", None) for form in forms} - {None}) > 1
    guesses: defaultdict[str, float] = defaultdict(float)
    for activity in run.activities:
        if type(wait := activity.record) is Wait and wait.name == "xpu_wait" and frontends.get(wait.site) != "onnx":
            blocked_us = activity.end_us - activity.called_us if several_streams else host.wait_us
            guesses[wait.site] += blocked_us + host.dispatch_us
    drop = partial(_drop_waits, "synchronize()" if "torch" in frontends.values() else "xpu_wait")
    return (Candidate(guess_us, site, drop) for site, guess_us in guesses.items())


def _drop_waits(call: str, run: Run, site: str) -> Change | None:
    waits = {
        activity.index
        for activity in run.activities
        if type(wait := activity.record) is Wait and wait.site == site and wait.name == "xpu_wait"
    }
    dropped, kept = droppable_waits(run.records, waits, run.device_count)
    if not dropped:
        return None
    advice = f"Drop this {call}: no other stream and no copy to or from the host depends on it."
    if kept:
        advice = f"Keep this {call} only for each stream's last pass: nothing depends on the earlier ones."
    return Change("drop-wait", advice, len(dropped), dict.fromkeys(dropped))
