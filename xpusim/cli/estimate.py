"""`xpusim estimate`"""

import enum
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer
from msgspec.structs import replace

from xpusim.cli.options import AsJson, Device, TraceOutput, print_warning, print_warnings, writable
from xpusim.device.settings import DEFAULT_DEVICE, variable_for
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import load_profile
from xpusim.schema.work import Work

if TYPE_CHECKING:
    from xpusim.frontends.layers import Layer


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


_LOAD = {"batch": 1, "prompt": 1024, "generate": 128}
_LAYER_LIST_SUFFIXES = (".csv", ".tsv")
_FIXED_TERMS = ("host_us", "launch_us", "floor_us")
_USUAL_TERMS = ("scan_us", "ramp_us", "matrix_us", "memory_us")


def _count(name: str, meaning: str) -> Any:
    return typer.Option(f"--{name}", metavar=name[0].upper(), help=f"For a model: {meaning}. Default: {_LOAD[name]}.")


def estimate(
    file: Annotated[
        Path,
        typer.Argument(help="A CSV file of layers, a SCALE-Sim topology, or a model's config.json or its folder."),
    ],
    device: Device = None,
    dtype: Dtype = None,
    max_pointers: MaxPointers = False,
    timing: Timing = None,
    batch: Annotated[int | None, _count("batch", "the sequences that are served together")] = None,
    prompt: Annotated[int | None, _count("prompt", "the tokens of each prompt")] = None,
    generate: Annotated[int | None, _count("generate", "the new tokens of each sequence")] = None,
    device_count: Annotated[
        int | None, typer.Option(metavar="N", help="For a model: the devices that it is split over. Default: 1.")
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="TYPE", help="For a model: float32, float16, bfloat16, int8 or int4. Default: its own."),
    ] = None,
    trace: TraceOutput = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the time of each layer in a list, or whether a language model fits and how fast it would serve."""
    load = _given(batch=batch, prompt=prompt, generate=generate)
    for_model = load | _given(device_count=device_count, weights=weights, trace=trace)
    for_layers = _given(dtype=dtype, max_pointers=max_pointers or None, timing=timing)
    suffix, profile = file.suffix.lower(), timed_profile(device, timing)
    seems_a_model = for_model or not (for_layers or file.exists())
    if file.is_dir() or suffix == ".json" or (seems_a_model and suffix not in _LAYER_LIST_SUFFIXES):
        _refuse_flags(for_layers, "a layer list", "a model, whose type is set by --weights")
        options = _LOAD | load | _given(cards=device_count, weights=weights)
        _size_model(file, profile, options, trace, as_json)
    else:
        from xpusim.frontends.layers import read_layers

        _refuse_flags(for_model, "a model's config.json", "a layer list")
        layers = read_layers(file, profile, dtype=dtype, max_pointers=max_pointers, warn=print_warning)
        rows = [_row(profile, layer) for layer in layers]
        print(json.dumps(rows, indent=2) if as_json else "\n".join(_text(profile, layers, rows)))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse_flags(given: dict[str, Any], purpose: str, found: str) -> None:
    for name in given:
        raise InvalidArgument(f"--{name.replace('_', '-')} is for {purpose}, but this is {found}")


def _size_model(path: Path, profile: Profile, options: dict[str, Any], trace: Path | None, as_json: bool) -> None:
    from xpusim.cli.sizing import sizing_text
    from xpusim.frontends import decoder
    from xpusim.frontends.decoder.keys import config_file

    trace = trace and writable("trace", trace, config=config_file(path))
    sizing = decoder.estimate(path, profile, trace=trace, **options)
    print_warnings(sizing.warnings)
    if trace and not sizing.fits:
        print_warnings(["no trace was written, as the model does not fit"])
    print(json.dumps(msgspec.to_builtins(sizing), indent=2) if as_json else "\n".join(sizing_text(sizing, profile)))


def timed_profile(device: str | None, timing: TimingKind | None) -> Profile:
    profile = load_profile(device or os.environ.get(variable_for("device")) or DEFAULT_DEVICE)
    return replace(profile, calibration=replace(profile.calibration, timing=timing.value)) if timing else profile


def _row(profile: Profile, layer: "Layer") -> dict[str, Any]:
    parts = layer.estimates(profile)
    device_us = [part.time_us for part in parts]
    longest = device_us.index(max(device_us))
    work = getattr(layer.records[longest], "work", Work())
    terms = {name: sum(getattr(part.terms, name) for part in parts) for name in parts[0].terms.__struct_fields__}
    row: dict[str, Any] = {
        "name": layer.name,
        "op": layer.op,
        "dtype": next(iter(work.dtypes), None),
        "tgemm": work.tgemm,
        "time_us": layer.time_us(profile),
        "device_us": sum(device_us),
        "cycles": sum(part.cycles for part in parts),
        "bytes": sum(part.bytes for part in parts),
        "bound": parts[longest].bound,
        "terms": terms | {"host_us": layer.host_us(profile, device_us)},
    }
    if layer.measured_us is not None:
        row |= {"measured_us": layer.measured_us, "error": row["time_us"] / layer.measured_us - 1}
    return row


def _text(profile: Profile, layers: list["Layer"], rows: list[dict[str, Any]]) -> list[str]:
    from xpusim.analysis.render.formatting import table, wrapped

    errors = [abs(row["error"]) for row in rows if "error" in row]
    others = [name for name in rows[0]["terms"] if name not in (*_FIXED_TERMS, *_USUAL_TERMS)]
    shown = [*_USUAL_TERMS, *(name for name in others if any(row["terms"][name] for row in rows))]
    headings = ["Layer", "Time", "Bound", "Fixed", *(name.removesuffix("_us").capitalize() for name in shown)]
    body = []
    for row in rows:
        terms = row["terms"]
        parts = sum(terms[name] for name in _FIXED_TERMS), *(terms[name] for name in shown)
        cells = [row["name"], f"{row['time_us']:.2f}", row["bound"], *(f"{part:.2f}" for part in parts)]
        if errors:
            cells += [f"{row['measured_us']:.2f}", f"{row['error']:+.0%}"] if "error" in row else ["", ""]
        body.append(cells)
    if errors:
        headings += ["Measured", "Error"]
    footer = ["Total", f"{sum(row['time_us'] for row in rows):.2f}"] + [""] * (len(headings) - 2)

    kinds = {(layer.timing or profile.calibration.timing, layer.repeats > 1) for layer in layers}
    covers = "each row as it was timed"
    if kinds == {("call", False)}:
        covers = "a call and a wait for it"
    elif all(timing == "device" for timing, _ in kinds):
        covers = "device time"
    lines = [f"Estimates in us on {profile.name}: {covers}", "", *table(headings, body, footer, left=[2])]
    if errors:
        lines += [
            "",
            f"Against the measured times: mean error {sum(errors) / len(errors):.1%}, worst {max(errors):.1%}",
        ]
    return [*lines, "", *wrapped(_trust_text(profile, layers))]


def _trust_text(profile: Profile, layers: list["Layer"]) -> str:
    from xpusim.analysis.trust import TrustTotals

    totals = TrustTotals(profile.checked)
    for layer in layers:
        for record, cost in zip(layer.records, layer.estimates(profile)):
            totals.add(record, cost)
    return totals.trust().text
