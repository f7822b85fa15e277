"""`xpusim calibrate`"""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from xpusim.cli.estimate import Dtype, MaxPointers, Timing, timed_profile
from xpusim.cli.options import Device, print_warnings, writable
from xpusim.schema.profile import MAX_TEXT_LENGTH
from xpusim.schema.profile_files import profile_toml
from xpusim.schema.text import printable


def calibrate(
    timings: Annotated[Path, typer.Argument(help="A layer list with a measured time_us in every row.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="TOML", help="Write the fitted profile here.")],
    device: Device = None,
    fit: Annotated[
        list[str] | None, typer.Option(metavar="KEY,...", help="The profile keys to fit, at most 10.")
    ] = None,
    dtype: Dtype = None,
    max_pointers: MaxPointers = False,
    timing: Timing = None,
) -> None:
    """Fit a few physical parameters of a profile to measured times, and print the cross-validated error."""
    from xpusim.analysis.render.formatting import table
    from xpusim.frontends.layers import read_layers
    from xpusim.schema.output import write_whole
    from xpusim.timing import calibration

    profile = timed_profile(device, timing)
    layers = read_layers(timings, profile, dtype=dtype, max_pointers=max_pointers, measured=True)
    writable("profile", output, input=timings)
    measurements = calibration.layer_measurements(layers)
    chosen = (key.strip() for keys in fit or () for key in keys.split(","))
    keys = list(dict.fromkeys(chosen)) or calibration.default_parameters(profile, measurements)

    fitted = calibration.fit(profile, keys, measurements)
    on_all = calibration.errors(fitted, measurements)
    held_out = calibration.cross_validate(profile, keys, measurements)
    verdict = ["Too few rows to cross-validate"] if held_out is None else []
    for rows, errors in ((f"Cross-validated in {calibration.FOLDS} folds", held_out), ("On the fitted rows", on_all)):
        if errors is not None:
            verdict.append(f"{rows}: mean error {errors.mean():.1%}, worst {errors.max():.1%}")
    name, description = printable(output.stem), printable(f"{profile.name}, fitted to {timings.name}")
    fitted = replace(fitted, name=name[:MAX_TEXT_LENGTH], description=description[:MAX_TEXT_LENGTH])
    comments = "".join(f"# {line}\n" for line in ["The keys in [calibration.unfitted] are fitted", *verdict])
    write_whole(output, [f"{comments}\n{profile_toml(fitted)}".encode()])

    changes = [
        (key, f"{before:.4g}", f"{calibration.value_of(fitted, key):.4g}")
        for key, before in fitted.calibration.unfitted.items()
    ]
    print(*table(["Parameter", "Unfitted", "Fitted"], changes), "", *verdict, printable(f"Wrote {output}"), sep="\n")
    print_warnings(calibration.beyond_datasheet(fitted))
