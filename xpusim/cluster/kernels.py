"""`@kernel`, and the launch `k[nclusters, ncores, stream](...)`."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from xpusim.checks.pointers import claim
from xpusim.cluster import plain
from xpusim.cluster.compiled import compile_lowered
from xpusim.cluster.instruction import DeviceFunction, Kind, compile_error
from xpusim.cluster.language import GlobalPtr
from xpusim.cluster.launch import ClusterCommand, Executable, Grid
from xpusim.cluster.lowering import ArgumentType, lower
from xpusim.cluster.machine import Argument, PointerArgument
from xpusim.cluster.values import element_for, float_word, kind_of, wrapped
from xpusim.device.calls import RUNTIME_CODES, Call, check, perform, require
from xpusim.device.memory.addresses import owner_of
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import Extent
from xpusim.device.streams import Stream
from xpusim.device.submit import submit
from xpusim.device_api.arguments import as_address, as_integer, as_scalar, in_order
from xpusim.device_api.runtime.streams import find_stream
from xpusim.kernels.cluster.layout import FIRST_SHARED, MAX_CLUSTERS, MAX_CORES, Element, Use
from xpusim.schema.arguments import expect
from xpusim.schema.work import Work

MAX_STEPS = 1_000_000_000
MAX_PLAIN_STEPS = 5_000_000


class Kernel:
    """A cluster kernel. `k[nclusters, ncores, stream](...)` launches it, and the stream may be left out."""

    def __init__(self, function: Callable[..., Any], max_steps: int | None = None) -> None:
        if hasattr(function, "_pointers"):
            raise TypeError("write @custom_operator(...) above @kernel")
        self._source = DeviceFunction(function)
        functools.update_wrapper(self, function)
        self._name = function.__name__
        try:
            self._signature = inspect.signature(function, eval_str=True)
        except NameError as error:
            problem = f"an annotation uses {error.name}, and one that is kept as text sees only the module's names"
            raise compile_error(self._source.file, self._source.parse().lineno, problem) from None
        self._declared = [declared_type(parameter) for parameter in self._signature.parameters.values()]
        expect(len(self._declared) < FIRST_SHARED, f"a kernel takes at most {FIRST_SHARED - 1} arguments")
        self._max_steps = None if max_steps is None else min(as_integer("max_steps", max_steps), 1 << 62)
        expect(self._max_steps is None or self._max_steps > 0, f"max_steps is {max_steps}; it must be positive")
        self._executables: dict[tuple[Any, ...], Executable] = {}
        self._compiled: list[object] = []

    def __repr__(self) -> str:
        return f"<cluster kernel {self._name}>"

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        raise TypeError(f"launch a kernel with its shape: {self._name}[nclusters, ncores](...)")

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(shape, tuple) or len(shape) not in (2, 3):
            raise TypeError(f"launch a kernel as {self._name}[nclusters, ncores] or [nclusters, ncores, stream]")

        def launcher(*arguments: Any, **keywords: Any) -> None:
            if keywords or len(arguments) != len(self._declared):
                arguments = in_order(self._name, self._signature, arguments, keywords)
            check(perform(self._name, RUNTIME_CODES, self._launch, arguments, *shape)[0])

        return launcher

    def _launch(self, call: Call, values: Sequence[Any], clusters: int, cores: int, stream: int | None = None) -> None:
        grid = Grid(as_integer("nclusters", clusters), as_integer("ncores", cores))
        launch_on_values(call, find_stream(call, "stream", stream), self, grid, values, Work())

    def _executable(self, types: tuple[ArgumentType, ...], is_plain: bool) -> Executable:
        if (is_plain, types) not in self._executables:
            lowered = lower(self._source, types, is_plain)
            if is_plain:
                executable = Executable(lowered, plain.define_lowered(lowered), self._max_steps or MAX_PLAIN_STEPS)
            else:
                self._compiled.append(compiled := compile_lowered(lowered))
                executable = Executable(lowered, compiled.address, self._max_steps or MAX_STEPS)
            self._executables[is_plain, types] = executable
        return self._executables[is_plain, types]


def launch_on_values(
    call: Call,
    stream: Stream,
    kernel: Kernel,
    grid: Grid,
    values: Sequence[Any],
    work: Work,
    inputs: Sequence[Claim] = (),
) -> None:
    """A value is what a program passes, or a `PointerArgument` that has been checked. `inputs` must be written."""
    settings, profile = call.state.settings, call.state.profile
    require(not settings.timing_only, "a cluster kernel is costed by running it, so a timing-only run cannot take it")
    require(1 <= grid.clusters <= MAX_CLUSTERS, f"nclusters is {grid.clusters}; it must be from 1 to {MAX_CLUSTERS}")
    most = min(profile.clusters.cores, MAX_CORES)
    require(1 <= grid.cores <= most, f"ncores is {grid.cores}; on {profile.name} it must be from 1 to {most}")
    names, values = list(kernel._signature.parameters), list(map(as_scalar, values))
    types = tuple(map(_type_of, names, kernel._declared, values))
    executable = kernel._executable(types, settings.plain_kernels)
    arguments = [_argument(call, stream.device, *each) for each in zip(names, types, values)]
    dims: dict[str, Any] = {name: word for name, type, word in zip(names, types, arguments) if type is Kind.INTEGER}
    dtypes = tuple(dict.fromkeys(type.name for type in types if isinstance(type, Element)))
    known = Work(dims, dtypes, vector_ops=work.vector_ops)
    submit(call, stream, ClusterCommand(inputs, (), (), executable, grid, arguments, known))


def declared_type(parameter: inspect.Parameter) -> ArgumentType | None:
    """POINTER for a bare `GlobalPtr`, and None if the argument is to decide."""
    annotation = parameter.annotation
    if typing.get_origin(annotation) is GlobalPtr:
        (pointee,) = typing.get_args(annotation)
        return Kind.POINTER if isinstance(pointee, typing.TypeVar) else element_for(pointee)
    if not isinstance(annotation, type):
        return None
    if issubclass(annotation, int | np.integer):
        return Kind.INTEGER
    return (
        Kind.FLOAT if issubclass(annotation, float | np.floating) else Kind.POINTER if annotation is GlobalPtr else None
    )


def _type_of(name: str, declared: ArgumentType | None, value: Any) -> ArgumentType:
    if isinstance(value, PointerArgument):
        return value.element
    if declared is Kind.INTEGER or declared is Kind.FLOAT:
        if kind_of(value) not in (Kind.INTEGER, Kind.FLOAT):
            raise TypeError(f"{name} must be a number, not {value!r}")
        return declared
    if hasattr(value, "ptr"):
        element = element_for(value.dtype)
        if isinstance(declared, Element) and element is not declared:
            raise TypeError(f"{name} is a {element.name} tensor, where {declared.name} is needed")
        return element
    kind = kind_of(value)
    if isinstance(value, str | list | tuple | dict):
        raise TypeError(f"{name} must be a number, a tensor or a device address, not {kind}")
    if declared is None and (kind is Kind.FLOAT or (kind is Kind.INTEGER and owner_of(int(value)) is None)):
        return kind
    return declared if isinstance(declared, Element) else Element.float32


def _argument(call: Call, device: int, name: str, type: ArgumentType, value: Any) -> Argument:
    if isinstance(value, PointerArgument):
        return value
    if not isinstance(type, Element):
        if type is Kind.FLOAT:
            return float_word(value)
        number = as_integer(name, value)
        require(wrapped(number) == number, f"{name} is {number}, which overflows 64 bits")
        return number
    if not (address := as_address(name, value)):
        return int(type)
    place = claim(call, Extent(name, "none", 0, 1 << (type & 3)), address, device)
    buffer, uses = place.buffer, Use.READ | Use.WRITE
    if block := buffer.blocks and buffer.blocks.at(place.offset):
        stop = block.start + block.size
        return PointerArgument(name, type, buffer, place.offset, block.start, stop, buffer.reserved - stop, uses)
    return PointerArgument(name, type, buffer, place.offset, 0, buffer.size, buffer.reserved - buffer.size, uses)


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(*, max_steps: int | None = None) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(function: Callable[..., None] | None = None, /, *, max_steps: int | None = None) -> Any:
    """Make a cluster kernel, as `__global__` does. A cluster that takes over `max_steps` is stopped as endless."""
    return functools.partial(Kernel, max_steps=max_steps) if function is None else Kernel(function, max_steps)
