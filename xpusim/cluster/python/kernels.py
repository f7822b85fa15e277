"""`@kernel`, and the launch `k[nclusters, ncores, stream](...)`."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from xpusim.cluster.machine.arguments import Argument, PointerArgument, pointer_argument
from xpusim.cluster.machine.description import KernelDescription, KernelOptions
from xpusim.cluster.machine.launch import MAX_ARGUMENTS, Grid, launch
from xpusim.cluster.python import plain
from xpusim.cluster.python.compiled import compile_lowered, fingerprint_of
from xpusim.cluster.python.instruction import DeviceFunction, Kind, compile_error
from xpusim.cluster.python.language import GlobalPtr, group_shared, shared
from xpusim.cluster.python.lowered import LoweredKernel
from xpusim.cluster.python.lowering import ArgumentType, lower
from xpusim.cluster.python.nesting import room_to_recurse
from xpusim.cluster.python.outside import Outside
from xpusim.cluster.python.values import element_for, float_word, kind_of, wrapped
from xpusim.device.calls import RUNTIME_CODES, Call, check, perform, require
from xpusim.device.memory.addresses import owner_of
from xpusim.device.memory.claim import Claim
from xpusim.device.streams import Stream
from xpusim.device_api.arguments import as_address, as_integer, as_scalar, in_order
from xpusim.device_api.runtime.streams import find_stream
from xpusim.kernels.cluster.layout import Element
from xpusim.schema.arguments import expect
from xpusim.schema.profile_files import PROFILE_OF_GENERATION
from xpusim.schema.work import Work


class Kernel:
    """A cluster kernel. `k[nclusters, ncores, stream](...)` launches it, and the stream may be left out."""

    def __init__(
        self,
        function: Callable[..., Any],
        max_steps: int | None = None,
        generation: int | None = None,
        fix_mfence: bool = False,
    ) -> None:
        if hasattr(function, "_pointers"):  # A `CustomOperator`, which this package may not import.
            raise TypeError("write @custom_operator(...) above @kernel")
        self._source = DeviceFunction(function)
        functools.update_wrapper(self, function)
        self._name = function.__name__
        try:
            self._signature = inspect.signature(function, eval_str=True)
        except NameError as error:
            problem = f"an annotation uses {error.name}, and one that is kept as text sees only the module's names"
            raise compile_error(self._source.file, self._source.parse().lineno, problem) from None
        self._names = list(self._signature.parameters)
        self._declared = [declared_type(parameter) for parameter in self._signature.parameters.values()]
        expect(len(self._declared) <= MAX_ARGUMENTS, f"a kernel takes at most {MAX_ARGUMENTS} arguments")
        max_steps = None if max_steps is None else as_integer("max_steps", max_steps)
        expect(max_steps is None or max_steps > 0, f"max_steps is {max_steps}; it must be positive")
        generation = None if generation is None else as_integer("generation", generation)
        expect(generation in (None, *PROFILE_OF_GENERATION), f"generation is {generation}; it must be 1, 2 or 3")
        self._options = KernelOptions(generation, bool(fix_mfence), max_steps)
        self._descriptions: dict[tuple[Any, ...], tuple[KernelDescription, Outside]] = {}
        self._compiled: dict[str, Any] = {}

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

    def _description(self, types: tuple[ArgumentType, ...], is_plain: bool) -> KernelDescription:
        known = self._descriptions.get((is_plain, types))
        if known and not known[1].has_changed():
            return known[0]
        with room_to_recurse(self._source):
            lowered = lower(self._source, types, is_plain)
            entry = self._entry(lowered)
        description = KernelDescription(
            self._name,
            entry,
            lowered.sites,
            lowered.buffer_names,
            lowered.buffer_count(shared),
            lowered.buffer_count(group_shared),
            self._options,
            step_limit_syntax="@kernel(max_steps=...)",
            tallied_lines=list(lowered.lines),
        )
        self._descriptions[is_plain, types] = description, lowered.outside
        return description

    def _entry(self, lowered: LoweredKernel) -> int | Callable[..., None]:
        if lowered.is_plain:
            return functools.partial(plain.run, lowered, plain.define_lowered(lowered))
        if (fingerprint := fingerprint_of(lowered)) not in self._compiled:
            self._compiled[fingerprint] = compile_lowered(lowered, fingerprint)
        return self._compiled[fingerprint].address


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
    names, values = kernel._names, list(map(as_scalar, values))
    types = tuple(map(_type_of, names, kernel._declared, values))
    description = kernel._description(types, call.state.settings.plain_kernels)
    arguments = [_argument(call, stream.device, *each) for each in zip(names, types, values)]
    integers, dtypes = _recorded(types)
    dims: dict[str, Any] = {names[index]: arguments[index] for index in integers}
    known = Work(dims, dtypes, vector_ops=work.vector_ops)
    launch(call, stream, description, grid, arguments, known, inputs)


@functools.lru_cache(maxsize=1024)
def _recorded(types: tuple[ArgumentType, ...]) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """What the trace keeps of the arguments: the positions of the integers, and the pointers' element types."""
    integers = tuple(index for index, type in enumerate(types) if type is Kind.INTEGER)
    return integers, tuple(dict.fromkeys(type.name for type in types if isinstance(type, Element)))


def declared_type(parameter: inspect.Parameter) -> ArgumentType | None:
    """The type that the annotation gives: POINTER for a bare `GlobalPtr`, and None if it is left to the argument."""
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
    return pointer_argument(call, device, name, type, as_address(name, value))


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, max_steps: int | None = None, generation: int | None = None, fix_mfence: bool = False
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    max_steps: int | None = None,
    generation: int | None = None,
    fix_mfence: bool = False,
) -> Any:
    """Make a cluster kernel, as `__global__` does. A cluster that takes over `max_steps` is stopped as endless.

    With a `generation` it launches only on devices of that one. `fix_mfence` stands for the compiler's
    `-fix-mfence=all`, which puts in the fences that a kernel lacks.
    """
    make = functools.partial(Kernel, max_steps=max_steps, generation=generation, fix_mfence=fix_mfence)
    return make if function is None else make(function)
