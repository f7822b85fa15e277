"""Makes a declaration callable as its C++ function is."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from xpusim.device.calls import XDNN_CODES, Call, Refused, perform
from xpusim.device_api.arguments import as_address
from xpusim.device_api.codes import Error_t
from xpusim.device_api.context import Context, usable_context
from xpusim.device_api.declare.execute import execute
from xpusim.device_api.declare.launch import Launch
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.declare.parameters import PointerParameter, ValueParameter, describe_parameter
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.dtypes import TGEMM, type_name
from xpusim.schema.profile import Profile

Templates = Mapping[Any, Sequence[str]]
"""The types that each template parameter may be, in C++ order. The first of each is its default."""

_CACHED_PLANS = 4096

DECLARED: dict[str, "Operator"] = {}


def not_implemented(reason: str) -> Refused:
    return Refused(reason, Error_t.NOT_IMPLEMENT)


def operator(templates: Templates | None = None, *, name: str = "") -> Callable[[Callable[..., Launch]], "Operator"]:
    """Declare an operator. A declaration that has a keyword-only `tgemm` is given the name of its TGEMM."""

    def declare(declaration: Callable[..., Launch]) -> Operator:
        declared = Operator(name or declaration.__name__, declaration, templates or {})
        DECLARED[declared.name] = declared
        return declared

    return declare


class Operator:
    """An xdnn function. `function[types]` gives its template arguments, and a call returns an `Error_t`."""

    def __init__(self, name: str, declaration: Callable[..., Launch], templates: Templates) -> None:
        functools.update_wrapper(self, declaration)
        self.name = name
        self.templates = templates
        self.__name__ = name.rpartition(".")[2]
        self._declaration = declaration
        self._explicit_types: tuple[str, ...] = ()
        self._specialised: dict[Any, Operator] = {}

        declared = [p for p in inspect.signature(declaration).parameters.values() if p.kind is not p.KEYWORD_ONLY]
        context = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        self.__signature__ = inspect.Signature([context, *(p.replace(annotation=p.empty) for p in declared)])
        self.parameters = [describe_parameter(parameter) for parameter in declared]
        self._defaults = tuple(p.default for p in declared if p.default is not p.empty)
        self._pointers = [(i, p.name) for i, p in enumerate(self.parameters) if isinstance(p, PointerParameter)]
        self._cache_keys = [
            (index, parameter.kind.cache_key)
            for index, parameter in enumerate(self.parameters)
            if isinstance(parameter, ValueParameter) and parameter.kind.cache_key
        ]

    def __repr__(self) -> str:
        return f"<xdnn.{self.name}{self.__signature__}>"

    def __getitem__(self, types: Any) -> "Operator":
        if types not in self._specialised:
            names = tuple(map(type_name, types if isinstance(types, tuple) else (types,)))
            if len(names) > len(self.templates):
                raise TypeError(f"{self.name} takes {len(self.templates)} template arguments, not {len(names)}")
            specialised = self._specialised[types] = copy.copy(self)
            specialised._explicit_types = names
        return self._specialised[types]

    def __call__(self, *arguments: Any, **keywords: Any) -> int:
        omitted = 1 + len(self.parameters) - len(arguments)
        if keywords or not 0 <= omitted <= len(self._defaults):
            try:
                bound = self.__signature__.bind(*arguments, **keywords)
            except TypeError as error:
                raise TypeError(f"{self.name}: {error}") from None
            bound.apply_defaults()
            arguments = bound.args
        elif omitted:
            arguments += self._defaults[-omitted:]
        return perform(self.name, XDNN_CODES, self._run, arguments[0], arguments[1:])[0]

    def _run(self, call: Call, context: Context, arguments: tuple[Any, ...]) -> None:
        # A plan depends on every argument, but of a pointer only on whether it is null and on a tensor's type.
        key = [*arguments, self]
        addresses = []
        for index, name in self._pointers:
            pointer = arguments[index]
            if pointer is None:
                continue
            if hasattr(pointer, "ptr"):
                address = pointer.ptr
                key[index] = (address == 0, pointer.dtype)
            else:
                address = pointer if type(pointer) is int else as_address(name, pointer)
                key[index] = address == 0
            if address:
                addresses.append(address)
        plans = call.state.plans
        try:
            for index, cache_key in self._cache_keys:
                key[index] = cache_key(arguments[index])
            plan = plans[tuple(key)]
        except (KeyError, TypeError):
            plan = self._plan(arguments, call.state.profile)
            if len(plans) >= _CACHED_PLANS:
                plans.clear()
            plans[tuple(key)] = plan
        execute(call, usable_context(call, context), plan, addresses)

    def _plan(self, arguments: tuple[Any, ...], profile: Profile) -> Plan:
        types = self._deduce_types(arguments)
        values: dict[str, Any] = {}
        for parameter, argument in zip(self.parameters, arguments):
            name = parameter.name
            if isinstance(parameter, ValueParameter):
                values[name] = parameter.kind.convert(name, argument)
            else:
                pointee = types.get(parameter.pointee, parameter.pointee)
                values[name] = parameter.role(name, pointee, null=as_address(name, argument) == 0)
        operands = [value for value in values.values() if isinstance(value, Operand)]
        for operand in operands:
            if not operand.nullable:
                operand.required()

        tgemm = types.pop(TGEMM, None)
        if tgemm and tgemm not in profile.matrix.rates:
            raise not_implemented(f"{profile.name} has no {tgemm} TGEMM")
        launch = self._declaration(**values, tgemm=tgemm) if tgemm else self._declaration(**values)
        dims = {name: value for name, value in values.items() if type(value) in (int, tuple)}
        launch.work = msgspec.structs.replace(launch.work, dims=dims, dtypes=tuple(types.values()))
        return Plan(launch, operands, profile)

    def _deduce_types(self, arguments: tuple[Any, ...]) -> dict[Any, Any]:
        """Each template parameter's type: as given, else that of a tensor argument, else its default."""
        known: dict[Any, str] = dict(zip(self.templates, self._explicit_types))
        for parameter, argument in zip(self.parameters, arguments):
            if isinstance(parameter, PointerParameter) and hasattr(argument, "ptr"):
                given, pointee = type_name(argument.dtype), parameter.pointee
                expected = pointee if isinstance(pointee, str) else known.setdefault(pointee, given)
                if expected not in (given, "void"):
                    raise TypeError(f"{self.name}: {parameter.name} is a {given} tensor, where {expected} is needed")
        types = {template: known.get(template, allowed[0]) for template, allowed in self.templates.items()}
        for template, name in types.items():
            if name not in self.templates[template]:
                allowed = ", ".join(self.templates[template])
                raise TypeError(f"{self.name}: {template.__name__} cannot be {name}, only one of {allowed}")
        return types
