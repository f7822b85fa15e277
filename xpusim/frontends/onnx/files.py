"""The files around a run: the model, its inputs and its outputs."""

import itertools
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from xpusim.frontends.onnx.graph import UNNAMED, Input, blaming
from xpusim.schema.arguments import expect
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

MAX_RANDOM_ELEMENTS = 2**31 - 1


def read_model(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path, format="protobuf")
    except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
        raise InvalidArgument(f"cannot read {path} as an ONNX model: {' '.join(str(error).split())}") from None


def gather_inputs(
    declared: Sequence[Input], files: Sequence[str], dimensions: Sequence[str], seed: int
) -> dict[str, np.ndarray]:
    """`files` are `[NAME=]FILE` and `dimensions` are `NAME=N`. An input that no file gives is random."""
    names = [each.name for each in declared]
    feeds: dict[str, np.ndarray] = {}
    for spec in files:
        for name, array in _read_arrays(spec, [name for name in names if name not in feeds]).items():
            expect(name in names, f"the model has no input {name!r}; it has {names}")
            expect(name not in feeds, f"input {name!r} is given twice")
            feeds[name] = declared[names.index(name)].checked(array)
    drawn = _with_sizes(
        [each for each in declared if each.name not in feeds], _given_sizes(declared, dimensions, feeds)
    )
    random = np.random.default_rng(seed)
    feeds.update((each.name, _draw(each, random)) for each in drawn)
    return {name: feeds[name] for name in names}


def check_output_file(path: Path, names: Sequence[str]) -> None:
    expect(path.suffix in (".npy", ".npz"), f"the outputs go to a .npz or .npy file, not {path}")
    expect(path.suffix == ".npz" or len(names) == 1, f"the model has {len(names)} outputs, which need a .npz file")


def write_outputs(path: Path, outputs: Mapping[str, np.ndarray]) -> None:
    try:
        if path.suffix == ".npy":
            np.save(path, next(iter(outputs.values())))
            return
        with zipfile.ZipFile(path, "w") as archive:  # np.savez would take an output named "file" for its own argument.
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    except OSError as error:
        raise InvalidArgument(f"cannot write the outputs {path}: {error.strerror}") from None


def _read_arrays(spec: str, missing: list[str]) -> dict[str, np.ndarray]:
    """A .npy file without a name is the first input that is still missing."""
    name, _, file = ("", "", spec) if Path(spec).is_file() or "=" not in spec else spec.partition("=")
    try:
        content = np.load(file)
        if isinstance(content, np.ndarray):
            expect(name or missing, "every input is given already")
            return {name or missing[0]: content}
        with content:
            return {each: np.asarray(content[each]) for each in ([name] if name else content)}
    except Exception as error:  # What a damaged file raises in NumPy, zipfile and zlib shares no narrower base.
        raise InvalidArgument(printable(f"cannot read the input {file}: {error}")) from None


def _given_sizes(
    declared: Sequence[Input], specs: Sequence[str], feeds: Mapping[str, np.ndarray]
) -> dict[str, list[int]]:
    """Only `UNNAMED` may have several that differ."""
    dynamic = sorted({size for each in declared for size in each.shape or () if isinstance(size, str)})
    sizes: dict[str, list[int]] = {}
    for spec in specs:
        name, _, size = spec.rpartition("=")
        expect(name and size.isdecimal() and int(size), f"--dim takes NAME=N with N of 1 or more, not {spec!r}")
        expect(name in dynamic, f"the model has no dynamic dimension {name!r}; it has {dynamic or 'none'}")
        sizes.setdefault(name, []).append(int(size))
        expect(name == UNNAMED or sizes[name][0] == int(size), f"--dim gives {name!r} both {sizes[name][0]} and {size}")
    for each in declared:
        for dimension, found in zip(each.shape or (), feeds[each.name].shape if each.name in feeds else ()):
            if isinstance(dimension, str) and dimension != UNNAMED:
                wanted = sizes.setdefault(dimension, [found])[0]
                expect(wanted == found, f"input {each.name!r} has {dimension} = {found}, but it is {wanted} elsewhere")
    return sizes


def _with_sizes(inputs: Sequence[Input], sizes: Mapping[str, list[int]]) -> list[Input]:
    """The dimensions that have no name take their sizes in order, or all the same one."""
    for each in inputs:
        expect(each.shape is not None, f"input {each.name!r} has no declared shape: give it with --input")
    dynamic = [(each.name, size) for each in inputs for size in each.shape or () if isinstance(size, str)]
    if unknown := [(name, size) for name, size in dynamic if size not in sizes]:
        wanted = [size for _, size in unknown]
        flags = [f"--dim {size}=N" for at, size in enumerate(wanted) if size == UNNAMED or size not in wanted[:at]]
        advice = printable(" ".join(flags))
        raise InvalidArgument(f"input {unknown[0][0]!r} has a dynamic shape: give {advice}, or --input")
    given, count = sizes.get(UNNAMED, []), sum(size == UNNAMED for _, size in dynamic)
    expect(
        len(set(given)) < 2 or len(given) == count,
        f"--dim {UNNAMED} has {len(given)} sizes, but the inputs without a file have {count} dimension(s) with no name",
    )
    turns = {name: itertools.cycle(values) for name, values in sizes.items()}
    return [
        each._replace(shape=tuple(next(turns[size]) if isinstance(size, str) else size for size in each.shape or ()))
        for each in inputs
    ]


def _draw(declared: Input, random: np.random.Generator) -> np.ndarray:
    """Integers are 0 or 1, which suits a mask and is an index into any table."""
    shape = list(map(int, declared.shape or ()))
    with blaming(f"input {declared.name!r}"):
        expect(np.prod(shape, dtype=float) <= MAX_RANDOM_ELEMENTS, f"{shape} is over {MAX_RANDOM_ELEMENTS} elements")
        if declared.dtype.kind in "biu":
            return random.integers(0, 2, shape, np.uint8).astype(declared.dtype)
        return random.standard_normal(shape, np.float32).astype(declared.dtype, copy=False)
