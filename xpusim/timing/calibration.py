"""Fits some of a profile's physical parameters to measured times."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import least_squares  # type: ignore[import-untyped]

from xpusim.schema.checked import Checked
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.text import MAX_TEXT_LENGTH, printable
from xpusim.timing.measurements import Measurement, errors, predictions, sample
from xpusim.timing.parameters import may_affect, parameters_of, require_known, unfitted, value_of, with_trial
from xpusim.timing.trust import coverage

FOLDS = 5

# A row's loss grows as its square up to this relative error and linearly beyond, so that outliers do not steer.
_ROBUST_SCALE = 0.05
_SLOPE_STEP = 1e-4
# Which term bounds a row changes with the parameters, so the search starts from compute-bound and memory-bound ends.
_RESTARTS: tuple[dict[str, float], ...] = (
    {},
    {"memory.efficiency": 0.3, "matrix.pipeline_bytes": 0.02, "matrix.load_rate": 0.3},
    {"matrix.pipeline_bytes": 10, "matrix.buffer_bytes": 0.2, "matrix.accumulator_bytes": 0.2},
)


class _Search:
    """A least-squares fit. Its unknowns are steps: each is log(value / start), and the fit draws it towards 0."""

    def __init__(self, profile: Profile, keys: Sequence[str], rows: Sequence[Measurement]) -> None:
        known = parameters_of(profile)
        self._profile, self._keys, self._rows = profile, keys, rows
        self._measured = np.array([row.time_us for row in rows])
        self._low, self._high, self._stiffness = np.array(
            [(known[key].low, known[key].high, known[key].stiffness) for key in keys]
        ).T
        starts = [value_of(profile, known[key].common or key) or known[key].start for key in keys]
        self._start = np.clip(starts, self._low, self._high)
        self._limits = np.log(self._low / self._start), np.log(self._high / self._start)
        self._follows = np.array([[other in (key, known[key].common) for other in keys] for key in keys], float)
        """Which steps add up to each value: a family's own key moves with the common one."""
        self._reached = [[index for index, row in enumerate(rows) if may_affect(key, row)] for key in keys]

    def values(self, steps: np.ndarray) -> dict[str, float]:
        values = np.clip(self._start * np.exp(self._follows @ steps), self._low, self._high)
        return dict(zip(self._keys, values.tolist()))

    def best_steps(self) -> np.ndarray:
        firsts = {tuple(factors.get(key, 1.0) for key in self._keys) for factors in _RESTARTS}
        return min(map(self._descend, sorted(firsts)), key=lambda result: result.cost).x

    def _descend(self, factors: Sequence[float]) -> Any:
        problem = {"fun": self._residuals, "jac": self._slopes, "bounds": self._limits}
        rough = least_squares(x0=np.clip(np.log(factors), *self._limits), ftol=1e-2, max_nfev=15, **problem)
        return least_squares(x0=rough.x, loss="soft_l1", f_scale=_ROBUST_SCALE, ftol=1e-3, max_nfev=30, **problem)

    def _log_times(self, steps: np.ndarray, rows: Sequence[Measurement]) -> np.ndarray:
        return np.log(predictions(with_trial(self._profile, self.values(steps)), rows))

    def _residuals(self, steps: np.ndarray) -> np.ndarray:
        return np.concatenate([self._log_times(steps, self._rows) - np.log(self._measured), self._stiffness * steps])

    def _slopes(self, steps: np.ndarray) -> np.ndarray:
        """The Jacobian. Each key is nudged only on the rows that it can affect, so families' keys are cheap."""
        here = self._log_times(steps, self._rows)
        slopes = np.zeros((len(self._rows), len(steps)))
        for column, (reached, nudge) in enumerate(zip(self._reached, np.eye(len(steps)) * _SLOPE_STEP)):
            there = self._log_times(steps + nudge, [self._rows[index] for index in reached])
            slopes[reached, column] = (there - here[reached]) / _SLOPE_STEP
        return np.vstack([slopes, np.diag(self._stiffness)])


def fit(profile: Profile, keys: Sequence[str], measurements: Sequence[Measurement]) -> Profile:
    """The profile with `keys` fitted. They owe nothing to an earlier fit, and the same input gives the same result."""
    for key in keys:
        require_known(profile, key)
    if not 1 <= len(keys) <= len(measurements):
        raise InvalidArgument(f"cannot fit {len(keys)} parameters to {len(measurements)} measurements: each needs one")
    profile = unfitted(profile, [*keys])
    search = _Search(profile, keys, sample(measurements))
    values = {key: float(f"{value:.4g}") for key, value in search.values(search.best_steps()).items()}
    before = {key: value_of(profile, key) for key in keys} | profile.calibration.unfitted
    return with_trial(profile, {**values, "calibration.unfitted": before})


def cross_validate(profile: Profile, keys: Sequence[str], measurements: Sequence[Measurement]) -> np.ndarray | None:
    """Each row's error under a fit that left out its fold, with row i in fold i mod 5. None if there are too few."""
    if len(measurements) - len(measurements[::FOLDS]) < len(keys):
        return None
    held_out = np.empty(len(measurements))
    for fold in range(min(FOLDS, len(measurements))):
        training = [each for index, each in enumerate(measurements) if index % FOLDS != fold]
        held_out[fold::FOLDS] = errors(fit(profile, keys, training), measurements[fold::FOLDS])
    return held_out


def checked_on(
    phrase: str, profile: Profile, measurements: Sequence[Measurement], found: np.ndarray, *, held_out: bool
) -> Checked:
    """What a profile keeps of its check, in which the measurements had the errors `found`."""
    return Checked(
        on=printable(phrase)[:MAX_TEXT_LENGTH],
        measurements=len(measurements),
        mean_error=float(f"{found.mean():.3g}"),
        cross_validated=held_out,
        covered=coverage(profile, measurements),
    )
