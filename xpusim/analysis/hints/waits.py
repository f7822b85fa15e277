"""The hint to drop a wait that nothing depends on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from xpusim.analysis.hints.changes import Candidate, Change, Run
from xpusim.analysis.hints.dependencies import droppable_waits
from xpusim.schema.records import Wait


def wait_candidates(run: Run, frontends: Mapping[str, str]) -> Iterator[Candidate]:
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
    waits = {index for index, wait in run.calls(Wait) if wait.site == site and wait.name == "xpu_wait"}
    dropped, kept = droppable_waits(run.records, waits, run.device_count)
    if not dropped:
        return None
    advice = f"Drop this {call}: no other stream and no copy to or from the host depends on it."
    if kept:
        advice = f"Keep this {call} only for each stream's last pass: nothing depends on the earlier ones."
    return Change("drop-wait", advice, len(dropped), dict.fromkeys(dropped))
