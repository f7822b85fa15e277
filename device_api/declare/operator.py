"""Makes a declaration callable as its C++ function is."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, Protocol, Self, cast

import msgspec

from xpusim.device.calls import XDNN_CODES, Call, Refused, perform
from xpusim.device.in_flight import finish_before
from xpusim.device.state import State
from xpusim.device.streams import Stream
from xpusim.device.submit import submit
from xpusim.device.tensor import Tensor
from xpusim.device_api.arguments import as_address, in_order
from xpusim.device_api.context import Context, state_of, usable_context
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.annotations import describe_parameter
from xpusim.device_api.declare.command import OperatorCommand, prepare
from xpusim.device_api.declare.debugging import log_refusal, submit_and_log
from xpusim.device_api.declare.dependent import narrowed, wait_for_result
from xpusim.device_api.declare.parameters import Parameter, PointerParameter, ValueParameter
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.declare.recipe import Recipe
from xpusim.device_api.dtypes import TGEMM, type_name
from xpusim.device_api.host_memory import run_on_host
from xpusim.schema.codes import Error_t
from xpusim.schema.profile import Profile

Templates = Mapping[Any, Sequence[str]]
"""The types that each template parameter may be, in C++ order. The first of each is its default."""

_CACHED_PLANS = 4096

DECLARED: dict[str, "Operator"] = {}
"""By key."""
UNKNOWN_MEANING = "no public source says what it computes, so it is declared only for its callers to compile"


Parameters = ParamSpec("Parameters")


class TypedOperator(Protocol[Parameters]):
    """An `Operator` as the generated stubs show it to type checkers."""

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> int: ...

    def __getitem__(self, types: object) -> Self: ...


def typed_as_operator(function: Callable[Parameters, int]) -> TypedOperator[Parameters]:
    return cast(TypedOperator[Parameters], function)


def not_implemented(reason: str) -> Refused:
    return Refused(reason, Error_t.NOT_IMPLEMENT)


def operator(
    templates: Templates | None = None, *, name: str = "", doc: str = "", overload: str = ""
) -> Callable[[Callable[..., Recipe]], "Operator"]:
    """Declare an operator. One that is made from a table, or is in another namespace, gets its `name` here.

    Each further declaration of a name has a word of its own as `overload`. A keyword-only parameter of the declaration,
    such as `tgemm`, is given the template argument of that name. One called `in_place` is told whether the first output
    is at the address of the first input, and `max_ptr_size` is the device's.
    """

    def declare(declaration: Callable[..., Recipe]) -> Operator:
        return _register(Operator(name or declaration.__name__, declaration, templates or {}), doc, overload)

    return declare


def unknown_operator(
    templates: Templates | None = None, *, name: str = "", overload: str = "", reason: str = UNKNOWN_MEANING
) -> Callable[[Callable[..., None]], "Operator"]:
    """Declare a function only so that its callers compile. A docstring is its body, and a call is told the `reason`."""

    def declare(declaration: Callable[..., Any]) -> Operator:
        function = _UnknownOperator(name or declaration.__name__, declaration, templates or {})
        function.reason = reason
        return _register(function, "", overload)

    return declare


def _register(function: "Operator", doc: str, overload: str) -> "Operator":
    function.__doc__ = doc or function.declaration.__doc__
    function.overload = overload
    assert function.key not in DECLARED, f"{function.key} is declared twice"
    DECLARED[function.key] = function
    return function


def older_name(name: str, function: "Operator") -> "Operator":
    return operator(function.templates, name=name, doc=f"The older name of `{function.name}`.")(function.declaration)


class _Form(msgspec.Struct):
    """How to read a call that gives a certain number of arguments. Positions count the context."""

    pointers: list[tuple[int, Parameter]]
    cache_keys: list[tuple[int, Callable[[Any], Any]]]
    defaults: tuple[Any, ...]


def _form(given: Sequence[Parameter], omitted: Sequence[inspect.Parameter]) -> _Form:
    return _Form(
        [(index, each) for index, each in enumerate(given, 1) if each.has_pointers],
        [(index, each.cache_key) for index, each in enumerate(given, 1) if each.cache_key],
        tuple(each.default for each in omitted),
    )


class Operator:
    """An xdnn function. `function[types]` gives its template arguments, and a call returns an `Error_t`."""

    is_supported = True
    overload = ""
    _is_custom = False
    """Whether a subclass has a `_submit` of its own."""

    def __init__(self, name: str, declaration: Callable[..., Recipe], templates: Templates) -> None:
        functools.update_wrapper(self, declaration)
        self.name = name
        self.templates = templates
        self.__name__ = name.rpartition(".")[2]
        self.declaration = declaration
        self._family = declaration.__globals__.get("FAMILY")
        self._explicit_types: tuple[str, ...] = ()
        self._specialised: dict[Any, Operator] = {}

        signature = inspect.signature(declaration).parameters.values()
        self._asked = [p.name for p in signature if p.kind is p.KEYWORD_ONLY]
        declared = [p for p in signature if p.kind is not p.KEYWORD_ONLY]
        context = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        self.__signature__ = inspect.Signature([context, *(p.replace(annotation=p.empty) for p in declared)])
        self.parameters = [describe_parameter(parameter.name, parameter.annotation) for parameter in declared]
        self._sees_beyond_key = "in_place" in self._asked or any(each.has_contents for each in self.parameters)
        self._forms = {
            1 + count: _form(self.parameters[:count], declared[count:])
            for count in range(sum(p.default is p.empty for p in declared), len(declared) + 1)
        }

    @property
    def key(self) -> str:
        """Its name, with what tells it from its other overloads: "gelu/approximate"."""
        return f"{self.name}/{self.overload}" if self.overload else self.name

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
        form = self._forms.get(len(arguments))
        if keywords or form is None:
            arguments = in_order(self.name, self.__signature__, arguments, keywords)
            form = self._forms[len(arguments)]
        code, _ = perform(self.name, XDNN_CODES, self._run, arguments, form)
        if code and isinstance(arguments[0], Context):
            log_refusal(state_of(self.name, arguments[0]), self.name, code)
        return code

    def _run(self, call: Call, given: tuple[Any, ...], form: _Form) -> None:
        context = given[0]._state if type(given[0]) is Context else None
        if context and context.is_host:
            scratch, arguments = usable_context(call, given[0]).scratch, self._with_defaults(given)
            return run_on_host(call, list(self.deduce_types(arguments).values()), arguments, scratch)
        # A plan depends on every argument, but of a pointer only on whether it is null and on a tensor's type.
        key = [*given]
        key[0] = self
        addresses: list[int] = []
        for index, parameter in form.pointers:
            pointer = given[index]
            if type(pointer) is Tensor and pointer.ptr:
                addresses.append(pointer.ptr)
                key[index] = pointer.dtype
            elif pointer is not None:
                key[index] = parameter.key(pointer, addresses)
        try:
            for index, cache_key in form.cache_keys:
                key[index] = cache_key(given[index])
            plan = call.state.plans[tuple(key)]
        except (KeyError, TypeError):
            plan = self._new_plan(call.state, self._with_defaults(given), key)
        values = plan.late_values(self._with_defaults(given)) if plan.late else ()

        if context is None or context.simulation is not call.state or context.destroyed_at:
            context = usable_context(call, given[0])
        stream = context.launch_stream(call)
        if call.state.in_flight:  # Some operators read their inputs before they are submitted.
            finish_before(call, stream)
        place = (plan, context.device, context.units, *addresses)
        command = call.state.memory.prepared.get(place) or prepare(call, plan, addresses, context, place)
        if context.debug or self._is_custom or not plan.is_one_fixed_command:
            self._submit(call, context, stream, command, given, values)
        else:
            submit(call, stream, command, values)

    def _with_defaults(self, given: tuple[Any, ...]) -> tuple[Any, ...]:
        """An argument for each of `parameters`."""
        return given[1:] + self._forms[len(given)].defaults

    def _submit(
        self,
        call: Call,
        context: ContextState,
        stream: Stream,
        command: OperatorCommand,
        given: tuple[Any, ...],
        values: Sequence[Any],
    ) -> None:
        plan, arguments = command.plan, self._with_defaults(given)
        if plan.composition:
            plan.composition.launch(call, given[0], command, arguments)
            return
        if plan.depends_on_values:
            command = narrowed(call, command, arguments, context.units)
        if context.debug:
            submit_and_log(call, stream, command, values, context, self._describe(arguments))
        else:
            submit(call, stream, command, values)
        if plan.host_outputs:
            wait_for_result(call, stream)

    def _new_plan(self, state: State, arguments: tuple[Any, ...], key: list[Any]) -> Plan:
        if self._sees_beyond_key:
            return self._latest_plan(state, arguments)
        plan = self._plan(arguments, state.profile)
        for index, parameter in enumerate(self.parameters[: len(key) - 1]):
            # An integer may come as an object that has no hash, or one that can change: a 0-D array or tensor.
            if isinstance(parameter, ValueParameter) and not parameter.kind.show:
                key[1 + index] = parameter.convert(arguments[index], {})
        if (known := state.plans.get(tuple(key))) is None:
            _keep(state, tuple(key), plan)
        return known or plan

    def _latest_plan(self, state: State, arguments: tuple[Any, ...]) -> Plan:
        """Of the plans that differ only in host data, the cache holds one, under a key that `_run` never finds."""
        pairs = list(zip(self.parameters, arguments))
        try:
            key = ("latest", self, self._is_in_place(arguments), *(each.key(argument, []) for each, argument in pairs))
            contents = [each.contents(argument) for each, argument in pairs if each.has_contents]
            seen, plan = state.plans.get(key, (None, None))
        except TypeError:
            return self._plan(arguments, state.profile)  # It names the argument that is at fault.
        if seen != contents:
            plan = self._plan(arguments, state.profile)
            _keep(state, key, (contents, plan))
        return plan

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


class _UnknownOperator(Operator):
    is_supported = False
    reason: str

    def _run(self, call: Call, given: tuple[Any, ...], form: _Form) -> None:
        raise not_implemented(self.reason)

    def check_arguments(self, arguments: tuple[Any, ...], profile: Profile) -> None:
        raise not_implemented(self.reason)


def _keep(state: State, key: tuple[Any, ...], entry: Any) -> None:
    if len(state.plans) >= _CACHED_PLANS:
        state.plans.clear()
    state.plans[key] = entry
