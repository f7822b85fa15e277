"""`xpusim estimate`"""

import json
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from xpusim.cli.layer_options import Dtype, MaxPointers, Timing, timed_profile
from xpusim.cli.options import AsJson, Device, TraceOutput, print_warning, print_warnings, writable
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile

_LOAD = {"batch": 1, "prompt": 1024, "generate": 128}
_LAYER_LIST_SUFFIXES = (".csv", ".tsv")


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
        from xpusim.cli.layer_table import layer_row, layers_text
        from xpusim.frontends.layers import read_layers

        _refuse_flags(for_model, "a model's config.json", "a layer list")
        layers = read_layers(file, profile, dtype=dtype, max_pointers=max_pointers, warn=print_warning)
        rows = [layer_row(profile, layer) for layer in layers]
        print(json.dumps(rows, indent=2) if as_json else "\n".join(layers_text(profile, layers, rows)))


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
