"""The cost model's error on timings from real hardware: the table in docs/cost-model.md."""

from pathlib import Path

from xpusim.frontends.layers import read_layers
from xpusim.schema.profile_files import load_profile
from xpusim.timing import calibration

TIMINGS = Path(__file__).resolve().parents[2] / "shared" / "data" / "timings"
DEVICES = ("tpu-v6e", "tpu-v4", "gemmini", "k200")


def main() -> None:
    if not TIMINGS.is_dir():
        print("Skipped: the timings are not beside the checkout.")
        return
    print("| Profile | Rows | Parameters | Cross-validated mean | Worst | Mean on the fitted rows | Worst |")
    print("|---" * 7 + "|")
    flags = []
    for device in DEVICES:
        profile = load_profile(device)
        measurements = calibration.layer_measurements(read_layers(TIMINGS / f"{device}.csv", profile, measured=True))
        keys = calibration.default_parameters(profile, measurements)
        errors = calibration.cross_validate(profile, keys, measurements), calibration.errors(profile, measurements)
        figures = " | ".join(f"{each.mean():.1%} | {each.max():.0%}" for each in errors)
        print(f"| `{device}` | {len(measurements)} | {len(keys)} | {figures} |", flush=True)
        flags += [f"- `{device}`: {flag}" for flag in calibration.beyond_datasheet(profile)]
    print("", *flags, sep="\n")


if __name__ == "__main__":
    main()
