"""How far to trust a sizing, whose run holds only samples of each phase of the serving."""

from collections import defaultdict
from collections.abc import Mapping

from xpusim.analysis.report import Trust
from xpusim.analysis.trust import TrustTotals, trust_in
from xpusim.device.state import current_state
from xpusim.schema.records import CostedRecord, SpanBegin
from xpusim.timing.estimator import Estimator


def serving_trust(phases_ms: Mapping[str, float]) -> Trust:
    """Judge the current simulation. The samples in the spans of each name stand for the whole time of that phase."""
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
    return trust_in(checked, weighted)
