"""`xpusim calibrate`"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from xpusim.cli.layer_options import Dtype, MaxPointers, Timing, timed_profile
from xpusim.cli.options import Device, print_warning, print_warnings, writable
from xpusim.schema.profile_files import profile_toml
from xpusim.schema.text import MAX_TEXT_LENGTH, printable

_QUICK_KEYS = 20


def calibrate(
    timings: Annotated[Path, typer.Argument(help="A layer list with a measured time_us in every row.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="TOML", help="Write the fitted profile here.")],
    device: Device = None,
    fit: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY,...", help="The profile keys to fit. By default, all that the rows determine."),
    ] = None,
    dtype: Dtype = None,
    max_pointers: MaxPointers = False,
    timing: Timing = None,
) -> None:
    """Fit a profile's physical parameters to measured times, and print the cross-validated error."""
    from xpusim.analysis.render.formatting import table
    from xpusim.frontends.layers import read_layers
    from xpusim.schema.output import write_whole
    from xpusim.timing import calibration, evidence
    from xpusim.timing.measurements import errors, layer_measurements
    from xpusim.timing.parameters import value_of

    profile = timed_profile(device, timing)
    layers = read_layers(timings, profile, dtype=dtype, max_pointers=max_pointers, measured=True, warn=print_warning)
    writable("profile", output, input=timings)
    measurements = layer_measurements(layers)
    chosen = (key.strip() for keys in fit or () for key in keys.split(","))
    keys = list(dict.fromkeys(chosen)) or evidence.default_parameters(profile, measurements)

    if len(keys) > _QUICK_KEYS:
        print(f"xpusim: fitting {len(keys)} keys, which may take a few minutes", file=sys.stderr)
    fitted = calibration.fit(profile, keys, measurements)
    on_all, held_out = errors(fitted, measurements), calibration.cross_validate(profile, keys, measurements)
    verdict = ["Too few rows to cross-validate"] if held_out is None else []
    folds = min(calibration.FOLDS, len(measurements))
    for rows, found in ((f"Cross-validated in {folds} folds", held_out), ("On the fitted rows", on_all)):
        if found is not None:
            verdict.append(f"{rows}: mean error {found.mean():.1%}, worst {found.max():.1%}")
    quoted = on_all if held_out is None else held_out
    fitted = replace(
        fitted,
        name=printable(output.stem)[:MAX_TEXT_LENGTH],
        description=printable(f"{profile.name}, fitted to {timings.name}")[:MAX_TEXT_LENGTH],
        checked=calibration.checked_on(timings.name, fitted, measurements, quoted, held_out=held_out is not None),
    )
    comments = "".join(f"# {line}\n" for line in ["The keys in [calibration.unfitted] are fitted", *verdict])
    write_whole(output, [f"{comments}\n{profile_toml(fitted)}".encode()])

    changes = [(key, f"{fitted.calibration.unfitted[key]:.4g}", f"{value_of(fitted, key):.4g}") for key in keys]
    print(*table(["Parameter", "Unfitted", "Fitted"], changes), "", *verdict, printable(f"Wrote {output}"), sep="\n")
    print_warnings([*evidence.doubts(fitted, keys, measurements), *evidence.beyond_datasheet(fitted)])
