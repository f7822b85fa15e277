"""How far to trust a run's times: the profile's error where it was checked, and how much of the run lies elsewhere."""

from collections import defaultdict
from collections.abc import Mapping

from xpusim.analysis.render.formatting import percent, shortened
from xpusim.analysis.render.wording import BOUNDS
from xpusim.analysis.report import Trust
from xpusim.schema.checked import Checked, Coverage
from xpusim.schema.records import CostedRecord, Launch
from xpusim.schema.text import printable
from xpusim.schema.work import Bound
from xpusim.timing.cost import Estimate
from xpusim.timing.trust import gap, kind_of, limit_of

_INSIDE = ""
_MOST_REMEMBERED = 16384
_MOST_NAMED = 3
_LEAST_NAMED = 0.05
"""Of the time outside."""
_LEAST_SHOWN = 0.001
"""Of all the time. A smaller share may print as 0.0%."""
_LONGEST_NAME = 48
_WORDS = {
    "product": "matrix products",
    "convolution": "convolutions",
    "depthwise": "depthwise convolutions",
    "elementwise": "elementwise operators",
    "reduction": "reductions",
    "norm": "norms",
    "batch_norm": "batch norms",
    "movement": "data movement",
    "host_to_device": "copies to the device",
    "device_to_host": "copies to the host",
    "device_to_device": "copies within the device",
    "peer": "copies between devices",
    "collective": "collectives",
}
"""A kind that is not here is called by its own name."""


class TrustTotals:
    """Takes launches, copies and collectives one at a time, with estimates that come from an `Estimator`."""

    def __init__(self, checked: Checked | None) -> None:
        self._checked = checked
        self.time_us: defaultdict[str, float] = defaultdict(float)
        """By the words for what lies outside. All that lies inside is under no words."""
        self._known: dict[int, tuple[Estimate, str | None]] = {}
        """Like commands share one estimate, which is held here so that its id stays its own."""

    def add(self, record: CostedRecord, estimate: Estimate) -> None:
        if self._checked is None:
            return
        if (known := self._known.get(id(estimate))) is None:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            known = self._known[id(estimate)] = estimate, _words_for(self._checked.covered, record, estimate.bound)
        words = known[1]
        self.time_us[record.name or "unnamed kernels" if words is None else words] += estimate.time_us

    def trust(self) -> Trust:
        return trust_in(self._checked, self.time_us)


def trust_in(checked: Checked | None, time_us: Mapping[str, float]) -> Trust:
    """`time_us` is as in `TrustTotals`."""
    if checked is None:
        return Trust(None, 1.0, {}, "This profile was checked on nothing, so its error is unknown.")
    total_us = sum(time_us.values())
    longest_first = sorted(time_us.items(), key=lambda item: (-item[1], item[0]))
    outside = {words: own_us / total_us for words, own_us in longest_first if words != _INSIDE and own_us}
    share = min(sum(outside.values(), 0.0), 1.0)
    sentences = [_error_sentence(checked), *([_share_sentence(share, outside)] if total_us else [])]
    return Trust(checked.mean_error, share, outside, printable(" ".join(sentences)))


def _words_for(covered: Coverage, record: CostedRecord, bound: Bound) -> str | None:
    """None for a launch that has only its own name to go by."""
    if (kind := kind_of(record)) is None:
        return None
    words, found = _WORDS.get(kind, kind), gap(covered, record)
    tgemm = record.work.tgemm if isinstance(record, Launch) else None
    if found:
        return {"kind": words, "tgemm": f"{words} with TGEMM {tgemm}"}.get(found, f"{words} of other {found}s")
    if limit_of(record, bound) in covered.limits:
        return _INSIDE
    return f"work limited by {f'the {tgemm} matrix rate' if bound == 'matrix' and tgemm else BOUNDS[bound]}"


def _error_sentence(checked: Checked) -> str:
    count = f"{checked.measurements:,} measurement{'s' * (checked.measurements > 1)}"
    how = "cross-validated" if checked.cross_validated else "not cross-validated, so expect more elsewhere"
    return f"This profile was checked on {checked.on}: its mean error over {count} is {checked.mean_error:.1%} ({how})."


def _share_sentence(share: float, outside: Mapping[str, float]) -> str:
    if not outside:
        return "All of this run's device time lies within what was checked."
    if share < _LEAST_SHOWN:
        return f"Less than {percent(_LEAST_SHOWN)} of this run's device time lies outside what was checked."
    sentence = f"Of this run's device time, {percent(share)} lies outside what was checked"
    least = max(_LEAST_NAMED * share, _LEAST_SHOWN)
    main = [(shortened(words, _LONGEST_NAME), own) for words, own in outside.items() if own >= least][:_MOST_NAMED]
    if not main:
        return f"{sentence}, spread over {len(outside)} kinds of command."
    if len(outside) == 1:
        return f"{sentence}: {main[0][0]}."
    *others, last = (f"{words} ({percent(own)})" for words, own in main)
    named = f"{', '.join(others)} and {last}" if others else last
    return f"{sentence}{', mainly' if len(outside) > len(main) else ':'} {named}."
