"""Makes a declaration callable as its C++ function is."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, Protocol, Self, cast

import msgspec

from xpusim.device.calls import XDNN_CODES, Call, Refused, perform
from xpusim.device.state import State
from xpusim.device.streams import Stream
from xpusim.device.submit import submit
from xpusim.device.tensor import Tensor
from xpusim.device_api.arguments import as_address, in_order
from xpusim.device_api.context import Context, state_of, usable_context
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.command import OperatorCommand, prepare
from xpusim.device_api.declare.debugging import log_refusal, submit_and_log
from xpusim.device_api.declare.parameters import Parameter, PointerParameter, ValueParameter, describe_parameter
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
    templates: Templates | None = None, *, name: str = "", doc: str = ""
) -> Callable[[Callable[..., Recipe]], "Operator"]:
    """Declare an operator. One that is made from a table gets its `name` and `doc` here.

    A keyword-only parameter of the declaration, such as `tgemm`, is given the template argument of that name.
    """

    def declare(declaration: Callable[..., Recipe]) -> Operator:
        declared = Operator(name or declaration.__name__, declaration, templates or {})
        declared.__doc__ = doc or declaration.__doc__
        DECLARED[declared.name] = declared
        return declared

    return declare


def older_name(name: str, function: "Operator") -> "Operator":
    return operator(function.templates, name=name, doc=f"The older name of `{function.name}`.")(function.declaration)


class _Form(msgspec.Struct):
    """How to read a call that gives a certain number of arguments. Positions count the context."""

    pointers: list[tuple[int, PointerParameter]]
    cache_keys: list[tuple[int, Callable[[Any], Any]]]
    defaults: tuple[Any, ...]


def _form(given: Sequence[Parameter], omitted: Sequence[inspect.Parameter]) -> _Form:
    return _Form(
        [(index, each) for index, each in enumerate(given, 1) if isinstance(each, PointerParameter)],
        [(index, each.cache_key) for index, each in enumerate(given, 1) if each.cache_key],
        tuple(each.default for each in omitted),
    )


class Operator:
    """An xdnn function. `function[types]` gives its template arguments, and a call returns an `Error_t`."""

    _is_custom = False
    """Whether a subclass has a `_submit` of its own."""

    def __init__(self, name: str, declaration: Callable[..., Recipe], templates: Templates) -> None:
        functools.update_wrapper(self, declaration)
        self.name = name
        self.templates = templates
        self.__name__ = name.rpartition(".")[2]
        self.declaration = declaration
        self._explicit_types: tuple[str, ...] = ()
        self._specialised: dict[Any, Operator] = {}

        signature = inspect.signature(declaration).parameters.values()
        self._asked_types = [p.name for p in signature if p.kind is p.KEYWORD_ONLY]
        declared = [p for p in signature if p.kind is not p.KEYWORD_ONLY]
        context = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        self.__signature__ = inspect.Signature([context, *(p.replace(annotation=p.empty) for p in declared)])
        self.parameters = [describe_parameter(parameter) for parameter in declared]
        self._pointers = [(i, p) for i, p in enumerate(self.parameters) if isinstance(p, PointerParameter)]
        self._forms = {
            1 + count: _form(self.parameters[:count], declared[count:])
            for count in range(sum(p.default is p.empty for p in declared), len(declared) + 1)
        }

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
        if type(given[0]) is Context and given[0]._state.is_host:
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
            elif parameter.is_list:
                key[index] = tuple([_note_pointer(parameter, each, addresses) for each in parameter.pointers(pointer)])
            elif pointer is not None:
                key[index] = _note_pointer(parameter, pointer, addresses)
        try:
            for index, cache_key in form.cache_keys:
                key[index] = cache_key(given[index])
            plan = call.state.plans[tuple(key)]
        except (KeyError, TypeError):
            plan = self._new_plan(call.state, self._with_defaults(given), key)
        values = plan.late_values(self._with_defaults(given)) if plan.late else ()

        context = usable_context(call, given[0])
        stream = context.launch_stream(call)
        command = prepare(call, plan, addresses, context)
        if context.debug or self._is_custom:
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
        if context.debug:
            submit_and_log(call, stream, command, values, context, self._describe(self._with_defaults(given)))
        else:
            submit(call, stream, command, values)

    def _new_plan(self, state: State, arguments: tuple[Any, ...], key: list[Any]) -> Plan:
        plan = self._plan(arguments, state.profile)
        for index, parameter in enumerate(self.parameters[: len(key) - 1]):
            # An integer may come as an object that has no hash, or one that can change: a 0-D array or tensor.
            if isinstance(parameter, ValueParameter) and not parameter.kind.show:
                key[1 + index] = parameter.convert(arguments[index], {})
        if len(state.plans) >= _CACHED_PLANS:
            state.plans.clear()
        return state.plans.setdefault(tuple(key), plan)

    def _describe(self, arguments: tuple[Any, ...]) -> str:
        types = self.deduce_types(arguments)
        values = (
            f"{parameter.name}={parameter.show(argument, types)}"
            for parameter, argument in zip(self.parameters, arguments)
            if not isinstance(parameter, PointerParameter)
        )
        return f"<{', '.join(types.values())}> {' '.join(values)}"

    def _plan(self, arguments: tuple[Any, ...], profile: Profile) -> Plan:
        types = self.deduce_types(arguments)
        values: dict[str, Any] = {p.name: p.convert(argument, types) for p, argument in zip(self.parameters, arguments)}
        if TGEMM in types and types[TGEMM] not in profile.matrix.rates:
            raise not_implemented(f"{profile.name} has no {types[TGEMM]} TGEMM")
        if "bfloat16" in types.values() and "bfloat16" not in profile.matrix.rates:
            raise not_implemented(f"{profile.name} has no bfloat16")

        by_name = {template.__name__.lower(): name for template, name in types.items()}
        recipe = self.declaration(**values, **{name: by_name[name] for name in self._asked_types})
        pointers = [values[parameter.name] for _, parameter in self._pointers]
        operands = [operand for each in pointers for operand in (each if isinstance(each, list) else [each])]
        dims = {
            parameter.name: values[parameter.name]
            for parameter in self.parameters
            if isinstance(parameter, ValueParameter) and parameter.kind.label in ("int", "vector")
        }
        dtypes = tuple(name for template, name in types.items() if template is not TGEMM and not name.isdecimal())
        recipe.work = msgspec.structs.replace(recipe.work, dims=dims, dtypes=dtypes)
        return Plan(recipe, operands, profile, {each.name: index for index, each in enumerate(self.parameters)})

    def deduce_types(self, arguments: tuple[Any, ...]) -> dict[Any, str]:
        """Each template parameter's type: as given, else that of a tensor argument, else its default."""
        known: dict[Any, str] = dict(zip(self.templates, self._explicit_types))
        for index, parameter in self._pointers:
            for tensor in (pointer for pointer in parameter.pointers(arguments[index]) if hasattr(pointer, "ptr")):
                given, pointee = type_name(tensor.dtype), parameter.pointee
                expected = pointee if isinstance(pointee, str) else known.setdefault(pointee, given)
                if expected not in (given, "void"):
                    raise TypeError(f"{self.name}: {parameter.name} is a {given} tensor, where {expected} is needed")
        types = {template: known.get(template, allowed[0]) for template, allowed in self.templates.items()}
        for template, name in types.items():
            if name not in self.templates[template]:
                allowed = ", ".join(self.templates[template])
                raise TypeError(f"{self.name}: {template.__name__} cannot be {name}, only one of {allowed}")
        return types


def _note_pointer(parameter: PointerParameter, pointer: Any, addresses: list[int]) -> Any:
    """Add its address unless it is null, and return all that a plan may know of it."""
    address = pointer if type(pointer) is int else as_address(parameter.name, pointer)
    if address:
        addresses.append(address)
    return (address == 0, pointer.dtype) if hasattr(pointer, "ptr") else address == 0
