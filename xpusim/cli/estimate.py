"""`xpusim estimate`"""

import enum
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer
from msgspec.structs import replace

from xpusim.cli.options import AsJson, Device
from xpusim.device.settings import DEFAULT_DEVICE
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import load_profile

if TYPE_CHECKING:
    from xpusim.timing.layers import Layer


class TimingKind(enum.Enum):
    device = "device"
    call = "call"


Timing = Annotated[
    TimingKind | None,
    typer.Option(help="What a time covers: the device's part, or a call and a wait for it. Default: the profile's."),
]
Dtype = Annotated[str | None, typer.Option(metavar="TYPE", help="The data type of rows that name none.")]
MaxPointers = Annotated[
    bool, typer.Option("--max-pointers", help="The calls pass max pointers, so nothing is scanned.")
]


def estimate(
    layer_list: Annotated[Path, typer.Argument(help="A CSV file of layers, or a SCALE-Sim topology.")],
    device: Device = None,
    dtype: Dtype = None,
    max_pointers: MaxPointers = False,
    timing: Timing = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the time of each layer in a list, and what bounds it."""
    from xpusim.timing.layer_list import read_layers

    profile = timed_profile(device, timing)
    rows = [_row(profile, layer) for layer in read_layers(layer_list, profile, dtype=dtype, max_pointers=max_pointers)]
    print(json.dumps(rows, indent=2) if as_json else "\n".join(_text(profile, rows)))


def timed_profile(device: str | None, timing: TimingKind | None) -> Profile:
    profile = load_profile(device or DEFAULT_DEVICE)
    return replace(profile, calibration=replace(profile.calibration, timing=timing.value)) if timing else profile


def _row(profile: Profile, layer: "Layer") -> dict[str, Any]:
    from xpusim.timing.layers import host_us

    launch = layer.estimate(profile)
    row = {
        "name": layer.name,
        "op": layer.op,
        "dtype": layer.work.dtypes[0],
        "tgemm": layer.work.tgemm,
        "time_us": launch.time_us + host_us(profile),
        "device_us": launch.time_us,
        "cycles": launch.cycles,
        "bytes": launch.bytes,
        "bound": launch.bound,
        "terms": msgspec.to_builtins(launch.terms) | {"host_us": host_us(profile)},
    }
    if layer.measured_us is not None:
        row |= {"measured_us": layer.measured_us, "error": row["time_us"] / layer.measured_us - 1}
    return row


def _text(profile: Profile, rows: list[dict[str, Any]]) -> list[str]:
    from xpusim.analysis.render.formatting import table

    errors = [abs(row["error"]) for row in rows if "error" in row]
    headings = ["Layer", "Time", "Bound", "Fixed", "Scan", "Ramp", "Matrix", "Memory"]
    body = []
    for row in rows:
        terms = row["terms"]
        fixed_us = terms["host_us"] + terms["launch_us"] + terms["floor_us"]
        parts = fixed_us, terms["scan_us"], terms["ramp_us"], terms["matrix_us"], terms["memory_us"]
        cells = [row["name"], f"{row['time_us']:.2f}", row["bound"], *(f"{part:.2f}" for part in parts)]
        if errors:
            cells += [f"{row['measured_us']:.2f}", f"{row['error']:+.0%}"] if "error" in row else ["", ""]
        body.append(cells)
    if errors:
        headings += ["Measured", "Error"]
    footer = ["Total", f"{sum(row['time_us'] for row in rows):.2f}"] + [""] * (len(headings) - 2)

    covers = "a call and a wait for it" if profile.calibration.timing == "call" else "device time"
    fitted = "fitted" if profile.calibration.unfitted else "uncalibrated"
    lines = [f"Estimates in us on {profile.name} ({fitted}): {covers}", "", *table(headings, body, footer, left=[2])]
    if errors:
        lines += [
            "",
            f"Against the measured times: mean error {sum(errors) / len(errors):.1%}, worst {max(errors):.1%}",
        ]
    return lines
