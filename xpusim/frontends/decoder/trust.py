"""How far to trust a sizing, whose run holds only samples of each phase of the serving."""

from collections import defaultdict

from msgspec.structs import replace

from xpusim.analysis.render.formatting import percent
from xpusim.analysis.report import Trust
from xpusim.analysis.trust import TrustTotals, trust_in
from xpusim.device.current import current_state
from xpusim.schema.records import CostedRecord, SpanBegin
from xpusim.timing.estimator import Estimator


def serving_trust(prefill_ms: float, decode_ms: float) -> Trust:
    """Judge the current simulation. The samples in the spans of each name stand for the whole time of that phase."""
    phases_ms = {"prefill": prefill_ms, "decode": decode_ms}
    state = current_state()
    checked = state.profile.checked
    estimator = Estimator(state.profile, warn=lambda already_given: None)
    sampled = {phase: TrustTotals(checked) for phase in phases_ms}
    totals = None
    for record in state.trace.records() if checked else ():
        if type(record) is SpanBegin:
            totals = sampled.get(record.name, totals)
        elif totals and isinstance(record, CostedRecord):
            totals.add(record, estimator.estimate(record))
    weighted: defaultdict[str, float] = defaultdict(float)
    for phase, own in sampled.items():
        for words, time_us in own.time_us.items():
            weighted[words] += phases_ms[phase] * time_us / sum(own.time_us.values())
    whole = trust_in(checked, weighted)
    if not whole.outside or not decode_ms:
        return whole
    # The first token is a figure of its own, and a long generation would hide how little of it was checked.
    first = percent(sampled["prefill"].trust().outside_share)
    return replace(whole, text=f"{whole.text} Of the time to the first token alone, {first} lies outside.")
