"""The cost model's error on timings from real hardware: the tables in docs/cost-model.md.

It repeats each built-in profile's fit too, and prints what the profile should say.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from benchmarks import timings
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import load_profile, profile_toml
from xpusim.timing.calibration import checked_on, cross_validate, fit
from xpusim.timing.evidence import beyond_datasheet, default_parameters
from xpusim.timing.measurements import Measurement, errors
from xpusim.timing.parameters import value_of


class Data(NamedTuple):
    phrase: str
    read: Callable[[], timings.Named]


def _layers(device: str, phrase: str) -> Data:
    return Data(phrase, partial(timings.layers, device, device))


FITTED_TO = {
    "k200": Data("two owners' timings of a K200", timings.k200_workloads),
    "r200": Data("Paddle-Lite's latencies of image models at batch 1", partial(timings.r200_models, "x86")),
    "p800": Data("the vendor's serving rates for Qwen models", timings.p800_serving),
    "tpu-v6e": _layers("tpu-v6e", "timings of products on a TPU v6e"),
    "tpu-v4": _layers("tpu-v4", "timings of products on a TPU v4"),
    "gemmini": _layers("gemmini", "cycle counts of layers on Gemmini"),
}


class Refit(NamedTuple):
    profile: Profile
    keys: list[str]
    on_all: np.ndarray
    held_out: np.ndarray | None


def refit(profile: Profile, keys: list[str], rows: Sequence[Measurement], phrase: str) -> Refit:
    fitted, held_out = fit(profile, keys, rows), cross_validate(profile, keys, rows)
    on_all = errors(fitted, rows)
    checked = checked_on(phrase, fitted, rows, on_all if held_out is None else held_out, held_out=held_out is not None)
    return Refit(replace(fitted, checked=checked), keys, on_all, held_out)


def refit_builtin(device: str, rows: timings.Named) -> Refit:
    profile = load_profile(device)
    return refit(profile, [*profile.calibration.unfitted], [*rows.values()], FITTED_TO[device].phrase)


def refit_arm_host() -> Refit:
    return refit(load_profile("r200"), ["host.framework_us"], [*timings.r200_models("arm").values()], "an Arm host")


def refit_h100(named: timings.Named) -> Refit:
    profile, rows = load_profile(timings.H100), [*named.values()]
    return refit(profile, default_parameters(profile, rows), rows, "an H100")


def by_group(names: Sequence[str], found: np.ndarray) -> dict[str, float]:
    groups = defaultdict(list)
    for name, error in zip(names, found):
        groups[name.partition(" ")[0]].append(error)
    return {group: float(np.mean(each)) for group, each in groups.items()}


def _report(title: str, result: Refit, names: Sequence[str] = ()) -> None:
    print(f"## {title}: {len(result.on_all)} measurements, {len(result.keys)} parameters\n")
    for label, found in (("Cross-validated", result.held_out), ("On the fitted rows", result.on_all)):
        if found is not None:
            groups = ", ".join(f"{group} {error:.1%}" for group, error in by_group(names, found).items())
            print(f"{label}: mean {found.mean():.1%}, worst {found.max():.0%}. {groups}")
    print(*(f"{key} = {value_of(result.profile, key):g}" for key in result.keys), sep="\n")
    print(*beyond_datasheet(result.profile), sep="\n")
    toml = profile_toml(result.profile)
    print(toml[toml.index("[checked]") :].partition("[families")[0], flush=True)


def main() -> None:
    if not timings.FOLDER.is_dir():
        print("Skipped: the timings are not beside the checkout.")
        return
    for device, data in FITTED_TO.items():
        rows = data.read()
        _report(device, refit_builtin(device, rows), [*rows])
    _report("r200 behind the Arm host", refit_arm_host())
    rows = timings.layers("h100", timings.H100)
    _report("h100", refit_h100(rows), [*rows])


if __name__ == "__main__":
    main()
