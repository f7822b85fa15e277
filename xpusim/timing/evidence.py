"""What a set of measurements can determine. Their measured times play no part in it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from xpusim.schema.profile import Profile
from xpusim.schema.records import Launch
from xpusim.schema.work import family_of
from xpusim.timing.measurements import Measurement, predictions, sample
from xpusim.timing.parameters import Parameter, may_affect, parameters_of, unfitted, value_of, with_trial
from xpusim.timing.trust import gap, kind_of

_ROWS_PER_PARAMETER = 2.5
_NOTICEABLE_CHANGE = 0.01
_WIDE_STEP, _NARROW_STEP = 8.0, 1.25
# Fitted only if asked for. It describes one library's habit, which rows of one layout would take for an effect of size.
_ONLY_BY_NAME = ["matrix.deep_cost"]
_ALIKE = 0.9995
"""The cosine between two parameters' effects, above which a change of one can pass for a change of the other."""


def default_parameters(profile: Profile, measurements: Sequence[Measurement]) -> list[str]:
    """The keys that enough rows depend on, each in a way of its own. Those of an earlier fit come first."""
    rows, known, earlier = sample(measurements), parameters_of(profile), profile.calibration.unfitted
    base = unfitted(profile)
    left_out = {*earlier, *_redundant(known, rows), *_ONLY_BY_NAME}
    further = [key for key in known if key not in left_out] if _shows_more(profile, measurements) else []
    candidates = [*earlier, *further]
    common = [key for key in candidates if not known[key].family]
    start = with_trial(base, {key: value_of(base, key) or known[key].start for key in common})
    predicted = predictions(start, rows)

    def determined() -> Iterator[str]:
        taken: list[np.ndarray] = []
        for key in candidates:
            effect = _effect(start, key, known[key], rows, _WIDE_STEP) / predicted
            is_supported = np.sum(np.abs(effect) > _NOTICEABLE_CHANGE) >= min(_ROWS_PER_PARAMETER, len(rows))
            if is_supported and not any(_are_alike(effect, other) for other in taken):
                taken.append(effect)
                yield key

    most = max(1, int(len(measurements) / _ROWS_PER_PARAMETER))
    return list(itertools.islice(determined(), most)) or ["kernel.floor_us"]


def doubts(fitted: Profile, keys: Sequence[str], measurements: Sequence[Measurement]) -> list[str]:
    """A sentence for each key that the measurements leave open, and each pair that they cannot tell apart."""
    rows, known = sample(measurements), parameters_of(fitted)
    predicted = predictions(fitted, rows)
    # A measured family's keys need no warning: where its rows leave one open, it has the common value.
    effects = {
        key: _effect(fitted, key, known[key], rows, _NARROW_STEP) / predicted for key in keys if not known[key].family
    }
    replaced = {known[key].common for key in keys}
    idle = [key for key, effect in effects.items() if not effect.any() and key not in replaced]
    idle += [key for key in keys if known[key].family and not any(may_affect(key, row) for row in rows)]
    return [f"no row depends on {key} near its fitted value, so that value is a guess" for key in idle] + [
        f"the rows cannot tell {first} from {second}: trust them together, but neither alone"
        for first, second in itertools.combinations(effects, 2)
        if _are_alike(effects[first], effects[second])
    ]


def beyond_datasheet(profile: Profile) -> list[str]:
    """A sentence for each rate that is above the datasheet's."""
    shares = {"matrix rate": profile.matrix.efficiency}
    for name, pool in (("memory", profile.memory), ("L3", profile.l3)):
        shares[f"{name} read bandwidth"] = pool.efficiency
        shares[f"{name} write bandwidth"] = pool.efficiency / pool.write_cost
    return [
        f"the fitted {rate} exceeds the datasheet's: it is {share:.4g} times as high"
        for rate, share in shares.items()
        if share > 1
    ]


def _shows_more(profile: Profile, measurements: Sequence[Measurement]) -> bool:
    """Whether they may support keys that the profile's own measurements did not: they are more, or unlike those."""
    checked = profile.checked
    if checked is None or not profile.calibration.unfitted or len(measurements) > checked.measurements:
        return True
    rows = [[record for record, _ in each.timed() if kind_of(record)] for each in measurements]
    kinds = {kind_of(record) for row in rows for record in row}
    outside = sum(any(gap(checked.covered, record) for record in row) for row in rows)
    return not kinds.issubset(checked.covered.bytes) or outside > len(measurements) / 2


def _redundant(known: Iterable[str], rows: Sequence[Measurement]) -> list[str]:
    """The keys for each TGEMM if the rows have just one, and likewise for families. The common keys then suffice."""
    works = [record.work for row in rows for record in row.records if type(record) is Launch]
    tgemms, families = {work.tgemm for work in works}, {*map(family_of, works)}
    counts = {"matrix.rates.": len(tgemms - {None}), "families.": len(families - {None})}
    return [key for table, count in counts.items() if count < 2 for key in known if key.startswith(table)]


def _effect(profile: Profile, key: str, parameter: Parameter, rows: Sequence[Measurement], step: float) -> np.ndarray:
    """How much longer each row takes with the key's value multiplied by `step` than with it divided."""
    value = value_of(profile, key)
    lower, higher = (
        with_trial(profile, {key: min(max(each, parameter.low), parameter.high)})
        for each in (value / step, value * step)
    )
    return np.array([row.predict(higher) - row.predict(lower) if may_affect(key, row) else 0.0 for row in rows])


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(abs(first @ second) > _ALIKE * np.linalg.norm(first) * np.linalg.norm(second))
