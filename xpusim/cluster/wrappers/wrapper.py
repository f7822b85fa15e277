"""A wrapper as a Python function. Its symbol gives the parameters' types, and a Python stub their names."""

import ctypes
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from xpusim.cluster.wrappers.symbols import Function
from xpusim.cluster.wrappers.values import ANY, Form, ValueType, annotated_type, passed, spelled_type
from xpusim.device.calls import failure_count, set_last_error
from xpusim.device_api.arguments import in_order
from xpusim.device_api.context import Context, state_of
from xpusim.device_api.native.lending import lent

if TYPE_CHECKING:
    from xpusim.cluster.wrappers.library import Library

_CONTEXTS = ("baidu::xpu::api::Context*", "baidu::xpu::api::Context const*")


class Overload(NamedTuple):
    function: Function
    types: dict[str, ValueType]


def takes_a_context(function: Function) -> bool:
    return bool(function.parameters and function.parameters[0] in _CONTEXTS)


def listing(functions: Sequence[Function]) -> str:
    return "".join(sorted(f"\n  {function}" for function in functions))


class Wrapper:
    """Called as an xdnn function is. The tensors' types choose among a template's instantiations."""

    def __init__(self, library: "Library", functions: Sequence[Function], stub: Callable[..., Any]) -> None:
        functools.update_wrapper(self, stub, updated=())
        self._library, self._name = library, stub.__name__
        parameters = inspect.signature(stub, eval_str=True).parameters
        if "ctx" in parameters:
            raise TypeError(f"leave ctx out of the parameters of {self._name}: every wrapper takes it first")
        fitting = [each for each in functions if each.parameters is None or len(each.parameters) == 1 + len(parameters)]
        if not fitting:
            names = f"{self._name} names {len(parameters)} parameters after the context"
            raise TypeError(f"{names}, but the library has:{listing(functions)}")
        self.overloads = [Overload(function, _types(function, parameters)) for function in fitting]
        context = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        self.__signature__ = inspect.Signature([context, *parameters.values()])

    def __repr__(self) -> str:
        return f"<wrapper {self._name} of {self._library!r}>"

    def __call__(self, *arguments: Any, **keywords: Any) -> int:
        ctx, *rest = in_order(self._name, self.__signature__, arguments, keywords)
        values = dict(zip(self.overloads[0].types, rest))
        elements = {name: value.dtype.name for name, value in values.items() if hasattr(value, "dtype")}
        return self._run(ctx, values, elements)

    def _run(self, ctx: Context, values: Mapping[str, Any], elements: Mapping[str, str]) -> int:
        """`elements` has what each pointer points to, where that is known."""
        state_of(self._name, ctx)
        function, types = self._overload_for(elements)
        words = [passed(name, type, values[name]) for name, type in types.items()]
        failures = failure_count()
        with lent(ctx) as context:
            code: int = self._library.handle[function.symbol](ctypes.byref(context), *words)
        if code and failure_count() == failures:
            set_last_error(f"{self._name}: the wrapper returned {code}")
        return code

    def _overload_for(self, elements: Mapping[str, str]) -> Overload:
        def fits(overload: Overload) -> bool:
            pointers = ((name, type) for name, type in overload.types.items() if type.form is Form.POINTER)
            return all(type.element in (ANY, elements.get(name, type.element)) for name, type in pointers)

        fitting = list(filter(fits, self.overloads))
        if len(fitting) > 1:
            functions = listing([each.function for each in fitting])
            raise TypeError(f"{self._name} could be any of these, so choose one with wrapper(name=...):{functions}")
        if not fitting:
            given = ", ".join(f"{element} {name}" for name, element in elements.items())
            functions = listing([each.function for each in self.overloads])
            raise TypeError(f"{self._name} is given {given}, but the library has:{functions}")
        return fitting[0]


def _types(function: Function, parameters: Mapping[str, inspect.Parameter]) -> dict[str, ValueType]:
    types = {}
    for index, (name, parameter) in enumerate(parameters.items(), 1):
        if function.parameters is None:
            type = annotated_type(parameter)
            problem = (
                f'{function} is extern "C", so its symbol has no types: annotate {name}, '
                "as in x: GlobalPtr[np.float32], n: np.int64, factor: float"
            )
        else:
            spelling = function.parameters[index]
            type = spelled_type(spelling) or (None if spelling.endswith("&") else annotated_type(parameter))
            problem = (
                f"{name} of {function.name} is a {spelling}, and Python passes only pointers, numbers and "
                "const std::vector& of numbers; annotate an enumeration as int, or add a wrapper with plainer types"
            )
        if type is None:
            raise TypeError(problem)
        types[name] = type
    return types
