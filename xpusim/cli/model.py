"""`xpusim run model.onnx`"""

import gc
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from xpusim.cli.options import writable
from xpusim.cli.stdout import escape_what_cannot_be_encoded
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

if TYPE_CHECKING:
    import numpy as np

Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="[NAME=]FILE", help="ONNX: a .npy or .npz file. Inputs left out are random."),
]
Dimensions = Annotated[
    list[str] | None, typer.Option("--dim", metavar="NAME=N", help="ONNX: the size of a dynamic dimension.")
]
Seed = Annotated[int | None, typer.Option(min=0, metavar="N", help="ONNX: the seed of random inputs (default 0).")]
Output = Annotated[Path | None, typer.Option(metavar="FILE", help="ONNX: write the outputs to a .npz or .npy file.")]
Compare = Annotated[bool, typer.Option("--compare", help="ONNX: report each output's error against onnxruntime.")]
Tgemm = Annotated[str | None, typer.Option(metavar="TYPE", help="ONNX: the arithmetic of products (default int16).")]
CpuFallback = Annotated[
    bool, typer.Option("--cpu-fallback", help="ONNX: run the nodes that the device cannot with onnxruntime.")
]


class ModelFlags(NamedTuple):
    inputs: list[str] | None = None
    dimensions: list[str] | None = None
    seed: int | None = None
    output: Path | None = None
    compare: bool = False
    tgemm: str | None = None
    cpu_fallback: bool = False


class RunCommand(TyperCommand):
    """What follows a program is its own. A model takes no arguments, so flags may follow it too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        target = self.make_parser(ctx).parse_args(list(args))[0].get("named")
        ctx.allow_interspersed_args = is_model(Path(str(target)))
        return super().parse_args(ctx, args)


def is_model(target: Path) -> bool:
    return target.suffix.lower() == ".onnx"


def run_model(path: Path, arguments: list[str], flags: ModelFlags) -> int:
    if arguments:
        raise InvalidArgument(printable(f"a model takes no arguments, but got {arguments[0]!r}: see --input"))
    # The imports make many objects that never die. Searching them for garbage would take a tenth of a short run.
    gc.disable()
    from xpusim.device import sites
    from xpusim.device.session import current_simulation
    from xpusim.device.settings import resolve_settings
    from xpusim.frontends.onnx import files, prepare

    gc.freeze()
    gc.enable()
    escape_what_cannot_be_encoded()

    if flags.compare and not importlib.util.find_spec("onnxruntime"):
        raise InvalidArgument("--compare needs the onnxruntime package: pip install onnxruntime")
    timing_only = resolve_settings({"trace": ""}, None).timing_only
    if timing_only and (flags.compare or flags.output):
        raise InvalidArgument("--compare and --output need data, which a timing-only run does not hold")
    model = prepare(files.read_model(path), tgemm=flags.tgemm or "int16", cpu_fallback=flags.cpu_fallback)
    if flags.output:
        files.check_output_file(writable("outputs", flags.output, model=path), model.graph.outputs)
    feeds = files.gather_inputs(model.graph.inputs, flags.inputs or [], flags.dimensions or [], flags.seed or 0)
    if timing_only:
        current_simulation().suppress("no-data")  # No value is shown.
    sites.foreign.site = printable(str(path))  # Or findings and hints would name a line of this file.
    outputs = dict(zip(model.graph.outputs, model.run(feeds)))
    if flags.output:
        files.write_outputs(flags.output, outputs)
    expected = _from_onnxruntime(path, feeds) if flags.compare else {}
    for name, array in outputs.items():
        comparison = f"; {_comparison(array, expected[name])}" if expected else ""
        print(printable(f"{name}: {array.dtype} {list(array.shape)}{comparison}"))
    sys.stdout.flush()
    print(f"Inference: {_inference_us():.1f} us (estimated), with the weights already on the device", file=sys.stderr)
    return 0


def _inference_us() -> float:
    from xpusim.device.current import current_state
    from xpusim.frontends.onnx.schedule import inference_us

    return inference_us(current_state().trace.records(), current_state().profile)


def _from_onnxruntime(path: Path, feeds: "dict[str, np.ndarray]") -> "dict[str, np.ndarray]":
    import onnxruntime  # type: ignore[import-untyped]

    from xpusim.frontends.onnx.host import EXACT_INTEGER_PRODUCTS

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry(*EXACT_INTEGER_PRODUCTS)
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds)))
    except Exception as error:  # Its errors share no narrower base.
        raise InvalidArgument(printable(f"onnxruntime cannot run {path}: {' '.join(str(error).split())}")) from None


def _comparison(ours: "np.ndarray", theirs: "np.ndarray") -> str:
    import numpy as np

    if ours.shape != theirs.shape:
        return f"onnxruntime's shape is {list(theirs.shape)}"
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    error = np.abs(ours[differs] - theirs[differs]).max(initial=0)
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    share = f" ({error / largest:.2g} of the largest value)" if largest else ""
    return f"largest difference from onnxruntime {error:.3g}{share}"
