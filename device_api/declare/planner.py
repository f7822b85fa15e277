"""Runs a declaration on a call's sizes and types, which gives the call's plan."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import msgspec

from xpusim.device.calls import Refused
from xpusim.device_api.arguments import as_address
from xpusim.device_api.declare.annotations import describe_parameter
from xpusim.device_api.declare.parameters import PointerParameter, ValueParameter
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.declare.recipe import Recipe
from xpusim.device_api.dtypes import TGEMM, type_name
from xpusim.schema.codes import Error_t
from xpusim.schema.profile import Profile

Templates = Mapping[Any, Sequence[str]]
"""The types that each template parameter may be, in C++ order. The first of each is its default."""


def not_implemented(reason: str) -> Refused:
    return Refused(reason, Error_t.NOT_IMPLEMENT)


class Planner:
    """What an operator knows with no simulation: its parameters, its types and its plans."""

    def __init__(self, name: str, declaration: Callable[..., Recipe], templates: Templates) -> None:
        self.name = name
        self.templates = templates
        self.__name__ = name.rpartition(".")[2]
        self.declaration = declaration
        self._family = declaration.__globals__.get("FAMILY")
        self._explicit_types: tuple[str, ...] = ()
        self._specialised: dict[Any, Any] = {}

        signature = inspect.signature(declaration).parameters.values()
        self._asked = [p.name for p in signature if p.kind is p.KEYWORD_ONLY]
        declared = [p for p in signature if p.kind is not p.KEYWORD_ONLY]
        context = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        self.__signature__ = inspect.Signature([context, *(p.replace(annotation=p.empty) for p in declared)])
        self.parameters = [describe_parameter(parameter.name, parameter.annotation) for parameter in declared]
        self._defaults = tuple(parameter.default for parameter in declared)

    def __getitem__(self, types: Any) -> Self:
        if types not in self._specialised:
            names = tuple(map(type_name, types if isinstance(types, tuple) else (types,)))
            if len(names) > len(self.templates):
                raise TypeError(f"{self.name} takes {len(self.templates)} template arguments, not {len(names)}")
            specialised = self._specialised[types] = copy.copy(self)
            specialised._explicit_types = names
        return self._specialised[types]

    def _with_defaults(self, given: tuple[Any, ...]) -> tuple[Any, ...]:
        """An argument for each of `parameters`, from those of a call, which begin with its context."""
        return given[1:] + self._defaults[len(given) - 1 :]

    def _describe(self, arguments: tuple[Any, ...]) -> str:
        types = self.deduce_types(arguments)
        values = (
            f"{parameter.name}={parameter.show(argument, types)}"
            for parameter, argument in zip(self.parameters, arguments)
            if not isinstance(parameter, PointerParameter)
        )
        return f"<{', '.join(types.values())}> {' '.join(values)}"

    def check_arguments(self, arguments: tuple[Any, ...], profile: Profile) -> None:
        """Refuse what a call with these arguments after its context would, short of looking at memory."""
        arguments = self._with_defaults((None, *arguments))
        self._plan(arguments, profile).late_values(arguments)

    def plan(self, arguments: tuple[Any, ...], profile: Profile) -> Plan:
        """What a call with these arguments after its context would do. It needs no simulation."""
        return self._plan(self._with_defaults((None, *arguments)), profile)

    def _plan(self, arguments: tuple[Any, ...], profile: Profile) -> Plan:
        types = self.deduce_types(arguments)
        values: dict[str, Any] = {p.name: p.convert(argument, types) for p, argument in zip(self.parameters, arguments)}
        if TGEMM in types and types[TGEMM] not in profile.matrix.rates:
            raise not_implemented(f"{profile.name} has no {types[TGEMM]} TGEMM")
        if "bfloat16" in types.values() and "bfloat16" not in profile.matrix.rates:
            raise not_implemented(f"{profile.name} has no bfloat16")

        given = [part for parameter in self.parameters for part in parameter.parts(values[parameter.name])]
        facts: dict[str, Any] = {template.__name__.lower(): name for template, name in types.items()}
        facts["in_place"] = self._is_in_place(arguments)
        facts["max_ptr_size"] = profile.api.max_ptr_size
        recipe = self.declaration(**values, **{name: facts[name] for name in self._asked})
        dims = {
            each.name: values[each.name]
            for each in self.parameters
            if isinstance(each, ValueParameter) and each.kind.label in ("int", "vector") and not each.has_contents
        }
        dtypes = tuple(name for template, name in types.items() if template is not TGEMM and not name.isdecimal())
        work = recipe.work
        family = work.family or self._family
        recipe.work = msgspec.structs.replace(work, dims={**dims, **work.dims}, dtypes=dtypes, family=family)
        return Plan(recipe, given, profile, {each.name: index for index, each in enumerate(self.parameters)})

    def _is_in_place(self, arguments: tuple[Any, ...]) -> bool:
        if "in_place" not in self._asked:
            return False
        firsts: dict[bool, int] = {}
        for parameter, argument in zip(self.parameters, arguments):
            if isinstance(parameter, PointerParameter) and not parameter.is_list:
                firsts.setdefault(parameter.role.const, as_address(parameter.name, argument))
        return firsts[True] == firsts[False]

    def deduce_types(self, arguments: tuple[Any, ...]) -> dict[Any, str]:
        """Each template parameter's type: as given, else that of a tensor argument, else its default."""
        known: dict[Any, str] = dict(zip(self.templates, self._explicit_types))
        for parameter, argument in zip(self.parameters, arguments):
            for pointee, tensor in parameter.pointers(argument) if parameter.has_pointers else ():
                if not hasattr(tensor, "ptr"):
                    continue
                given = type_name(tensor.dtype)
                expected = pointee if isinstance(pointee, str) else known.setdefault(pointee, given)
                if expected not in (given, "void"):
                    raise TypeError(f"{self.name}: {parameter.name} is a {given} tensor, where {expected} is needed")
        types = {template: known.get(template, allowed[0]) for template, allowed in self.templates.items()}
        for template, name in types.items():
            if name not in self.templates[template]:
                allowed = ", ".join(self.templates[template])
                raise TypeError(f"{self.name}: {template.__name__} cannot be {name}, only one of {allowed}")
        return types
