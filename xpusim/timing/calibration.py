"""Fits a few of a profile's physical parameters to measured times."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares  # type: ignore[import-untyped]

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import with_values
from xpusim.schema.text import printable

if TYPE_CHECKING:
    from xpusim.frontends.layers import Layer

MAX_PARAMETERS = 10
FOLDS = 5


class Measurement(NamedTuple):
    predict: Callable[[Profile], float]
    """The estimate of the same thing on a profile: one layer, or the replay of a whole model."""
    time_us: float


class _Range(NamedTuple):
    low: float
    high: float
    start: float = 1.0
    """Where the search begins if the profile has the term turned off."""
    stiffness: float = 0.03
    """How strongly the fit is drawn back to its start, which settles what the measurements leave open."""


# A default fit takes these in order.
PARAMETERS = {
    "kernel.floor_us": _Range(1e-3, 1e5),
    "matrix.efficiency": _Range(1e-2, 10, stiffness=0.15),
    "memory.efficiency": _Range(1e-2, 100),
    "matrix.pipeline_bytes": _Range(64, 2**36, start=2**20),
    "kernel.scan_floor_us": _Range(1e-3, 1e5, start=4),
    "memory.write_cost": _Range(1e-2, 100),
    "matrix.load_rate": _Range(1e-2, 100),
    "matrix.gather_cost": _Range(1e-1, 100),
    "matrix.unroll_cycles": _Range(1e-5, 100, start=0.03),
    "matrix.thin_us": _Range(1e-3, 1e5, start=0.3),
    "matrix.thin_cost": _Range(1e-1, 100),
    "matrix.buffer_bytes": _Range(1024, 2**36),
    "matrix.accumulator_bytes": _Range(1024, 2**36),
    "l3.efficiency": _Range(1e-2, 100),
    "clusters.ops_per_cycle": _Range(1e-3, 1e3),
    "host.dispatch_us": _Range(1e-3, 1e5),
    "host.wait_us": _Range(1e-3, 1e5),
}

_ROWS_PER_PARAMETER = 2.5
_NOTICEABLE_CHANGE = 0.01
_MAX_FITTED_ROWS = 400
# A row's loss grows as its square up to this relative error and linearly beyond, so that outliers do not steer.
_ROBUST_SCALE = 0.05
# Which term bounds a row changes with the parameters, so the search starts from compute-bound and memory-bound ends.
_RESTARTS: tuple[dict[str, float], ...] = (
    {},
    {"memory.efficiency": 0.3, "matrix.pipeline_bytes": 0.02, "matrix.load_rate": 0.3},
    {"matrix.pipeline_bytes": 10, "matrix.buffer_bytes": 0.2, "matrix.accumulator_bytes": 0.2},
)


def layer_measurements(layers: Sequence["Layer"]) -> list[Measurement]:
    return [Measurement(layer.time_us, layer.measured_us) for layer in layers if layer.measured_us is not None]


def value_of(profile: Profile, key: str) -> float:
    return float(functools.reduce(getattr, key.split("."), profile))  # type: ignore[arg-type]


def unfitted(profile: Profile) -> Profile:
    """The profile as it was before any fit."""
    before = profile.calibration.unfitted
    source = f"profile {profile.name}: calibration.unfitted"
    for key, value in before.items():
        if key not in PARAMETERS or not 0 <= value <= PARAMETERS[key].high:
            raise InvalidArgument(printable(f"{source}: cannot use {key} = {value}"))
    return with_values(profile, {**before, "calibration.unfitted": {}}, source)


def default_parameters(profile: Profile, measurements: Sequence[Measurement]) -> list[str]:
    """The profile's earlier choice, or else the first that enough rows depend on. Measured times play no part."""
    base = unfitted(profile)
    start = _trial(base, {key: _start(base, key) for key in PARAMETERS})
    sample = _sample(measurements)
    predicted = _predict(start, sample)

    def has_support(key: str) -> bool:
        trials = (_trial(start, {key: value_of(start, key) * factor}) for factor in (1 / 8, 8))
        moved = np.any([np.abs(_predict(trial, sample) / predicted - 1) > _NOTICEABLE_CHANGE for trial in trials], 0)
        return int(moved.sum()) >= min(_ROWS_PER_PARAMETER, len(sample))

    if earlier := profile.calibration.unfitted:
        # A term that is turned off stays off unless these rows show it.
        keys = (key for key in earlier if value_of(base, key) or has_support(key))
    else:
        keys = (key for key in PARAMETERS if not key.startswith("host.") and has_support(key))
    count = min(MAX_PARAMETERS, max(1, int(len(measurements) / _ROWS_PER_PARAMETER)))
    return list(itertools.islice(keys, count)) or ["kernel.floor_us"]


def fit(profile: Profile, keys: Sequence[str], measurements: Sequence[Measurement]) -> Profile:
    """The profile with `keys` fitted. It owes nothing to an earlier fit, and the same input gives the same result."""
    _check_keys(keys, len(measurements))
    profile = unfitted(profile)
    sample = _sample(measurements)
    measured = np.array([each.time_us for each in sample])
    low, high, _, stiffness = np.array([PARAMETERS[key] for key in keys]).T
    bounds = np.log(low), np.log(high)
    start = np.clip(np.log([_start(profile, key) for key in keys]), *bounds)

    def residuals(steps: np.ndarray) -> np.ndarray:
        trial = _trial(profile, dict(zip(keys, np.exp(start + steps).tolist())))
        return np.concatenate([np.log(_predict(trial, sample) / measured), stiffness * steps])

    def search(factors: dict[str, float]) -> Any:
        limits = bounds[0] - start, bounds[1] - start
        steps = np.clip(np.log([factors.get(key, 1.0) for key in keys]), *limits)
        rough = least_squares(residuals, steps, bounds=limits, ftol=1e-2, max_nfev=15)
        return least_squares(
            residuals, rough.x, bounds=limits, loss="soft_l1", f_scale=_ROBUST_SCALE, ftol=1e-3, max_nfev=30
        )

    best = min(map(search, _RESTARTS), key=lambda result: result.cost)
    values = {key: float(f"{value:.4g}") for key, value in zip(keys, np.exp(start + best.x))}
    before = {key: value_of(profile, key) for key in keys}
    return with_values(profile, {**values, "calibration.unfitted": before}, "the fit")


def errors(profile: Profile, measurements: Sequence[Measurement]) -> np.ndarray:
    """|predicted - measured| / measured, for each."""
    return np.abs(_predict(profile, measurements) / [each.time_us for each in measurements] - 1)


def cross_validate(profile: Profile, keys: Sequence[str], measurements: Sequence[Measurement]) -> np.ndarray | None:
    """Each row's error under a fit that left out its fold, with row i in fold i mod 5. None if there are too few."""
    if len(measurements) < FOLDS or len(measurements) - len(measurements[::FOLDS]) < len(keys):
        return None
    held_out = np.empty(len(measurements))
    for fold in range(FOLDS):
        training = [each for index, each in enumerate(measurements) if index % FOLDS != fold]
        held_out[fold::FOLDS] = errors(fit(profile, keys, training), measurements[fold::FOLDS])
    return held_out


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


def _check_keys(keys: Sequence[str], rows: int) -> None:
    for key in keys:
        if key not in PARAMETERS:
            raise InvalidArgument(printable(f"cannot fit {key!r}; the parameters are {', '.join(PARAMETERS)}"))
    if not 1 <= len(keys) <= min(MAX_PARAMETERS, rows):
        raise InvalidArgument(
            f"cannot fit {len(keys)} parameters to {rows} measurements: the limit is one each, and {MAX_PARAMETERS}"
        )


def _start(profile: Profile, key: str) -> float:
    return value_of(profile, key) or PARAMETERS[key].start


def _trial(profile: Profile, values: Mapping[str, float]) -> Profile:
    """The profile with these values, each held to its range."""
    held = {key: min(max(value, PARAMETERS[key].low), PARAMETERS[key].high) for key, value in values.items()}
    return with_values(profile, held, "the fit")


def _sample(measurements: Sequence[Measurement]) -> Sequence[Measurement]:
    """Ten parameters gain nothing from thousands of rows. The choice is random as lists often cycle through sizes."""
    if len(measurements) <= _MAX_FITTED_ROWS:
        return measurements
    chosen = np.random.default_rng(0).choice(len(measurements), _MAX_FITTED_ROWS, replace=False)
    return [measurements[index] for index in chosen]


def _predict(profile: Profile, measurements: Sequence[Measurement]) -> np.ndarray:
    return np.array([each.predict(profile) for each in measurements])
