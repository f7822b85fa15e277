"""Runs a kernel that was compiled from `.xpu` source."""

import functools
import platform
from typing import NamedTuple

from xpusim.cluster.machine.arguments import Argument, pointer_argument
from xpusim.cluster.machine.description import KernelDescription, KernelOptions
from xpusim.cluster.machine.launch import Grid, launch
from xpusim.cluster.source.image import Image
from xpusim.cluster.source.names import plain_name
from xpusim.cluster.source.translation_cache import translation_of
from xpusim.cluster.source.translator.native import LoadedCode, MissingRoutine
from xpusim.cluster.source.translator.parameters import Parameter
from xpusim.device.calls import Call, Refused, require
from xpusim.device.streams import Stream
from xpusim.kernels.cluster.layout import Element
from xpusim.schema.work import Work

_REGISTER_PAIR = 16


class _Kernel(NamedTuple):
    description: KernelDescription
    parameters: list[Parameter]
    dtypes: tuple[str, ...]
    code: LoadedCode


def launch_kernel(
    call: Call, image: Image, symbol: str, clusters: int, cores: int, stream: Stream, arguments: list[bytes]
) -> None:
    """`symbol` is the kernel's mangled name in `image`. Each argument is its bytes as the host laid them out."""
    require(bool(clusters or cores), "it has no clusters and no cores; launch a kernel with <<<clusters, cores>>>")
    kernel = _load(image, symbol)
    require(len(arguments) == len(kernel.parameters), "the host and the device disagree on the kernel's parameters")
    passed: list[Argument] = []
    dims: dict[str, int | tuple[int, ...]] = {}
    for parameter, value in zip(kernel.parameters, arguments):
        passed.append(_argument(call, stream.device, parameter, value))
        if not parameter.is_pointer and parameter.element and Element.int8 <= parameter.element:
            dims[parameter.name] = int.from_bytes(value, "little", signed=parameter.element < Element.uint8)
    launch(call, stream, kernel.description, Grid(clusters, cores), passed, Work(dims, kernel.dtypes))


def _argument(call: Call, device: int, parameter: Parameter, value: bytes) -> Argument:
    if len(value) != parameter.size:
        raise Refused(f"{parameter.name} has {len(value)} bytes on the host, but {parameter.size} on the device")
    if parameter.is_pointer:
        address = int.from_bytes(value, "little")
        return pointer_argument(call, device, parameter.name, Element.uint8, address)  # A DMA needs no alignment.
    return value.ljust(_REGISTER_PAIR, b"\0")  # The kernel may read a small struct as whole registers.


@functools.lru_cache(maxsize=1024)
def _load(image: Image, symbol: str) -> _Kernel:
    require(platform.machine() == "x86_64", "kernels from .xpu source run only on an x86-64 host")
    code, parameters, sites, buffers, lines = translation_of(image.bitcode, symbol)
    try:
        loaded = LoadedCode(code)
    except MissingRoutine as problem:
        raise Refused(str(problem)) from None
    pointees = {index: each.element for index, each in enumerate(parameters, 1) if each.is_pointer and each.element}
    description = KernelDescription(
        plain_name(symbol),
        loaded.entry,
        sites,
        buffers.names,
        buffers.shared_count,
        buffers.group_count,
        KernelOptions(image.generation, image.fixes_fences),
        buffers.element_bytes | {index: 1 << (element & 3) for index, element in pointees.items()},
        tallied_lines=lines,
    )
    return _Kernel(description, parameters, tuple(dict.fromkeys(each.name for each in pointees.values())), loaded)
