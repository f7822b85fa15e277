"""Makes a declaration callable as its C++ function is."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from xpusim.device.calls import XDNN_CODES, Call, perform
from xpusim.device.in_flight import finish_before
from xpusim.device.state import State
from xpusim.device.streams import Stream
from xpusim.device.submit import submit
from xpusim.device.tensor import Tensor
from xpusim.device_api.arguments import in_order
from xpusim.device_api.context import Context, state_of, usable_context
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.command import OperatorCommand, prepare
from xpusim.device_api.declare.debugging import log_refusal, submit_and_log
from xpusim.device_api.declare.dependent import narrowed, wait_for_result
from xpusim.device_api.declare.parameters import Parameter, ValueParameter
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.declare.planner import Planner, Templates
from xpusim.device_api.declare.recipe import Recipe
from xpusim.device_api.host_memory import run_on_host

_CACHED_PLANS = 4096

Sequel = Callable[[], int] | None
"""What is left to do once a call has ended, and then gives its code."""


class Form(msgspec.Struct):
    """How to read a call that gives a certain number of arguments. Positions count the context."""

    pointers: list[tuple[int, Parameter]]
    cache_keys: list[tuple[int, Callable[[Any], Any]]]


def _form(given: Sequence[Parameter]) -> Form:
    return Form(
        [(index, each) for index, each in enumerate(given, 1) if each.has_pointers],
        [(index, each.cache_key) for index, each in enumerate(given, 1) if each.cache_key],
    )


class Operator(Planner):
    """An xdnn function. `function[types]` gives its template arguments, and a call returns an `Error_t`."""

    is_supported = True
    overload = ""

    def __init__(self, name: str, declaration: Callable[..., Recipe], templates: Templates) -> None:
        functools.update_wrapper(self, declaration)
        super().__init__(name, declaration, templates)
        self._sees_beyond_key = "in_place" in self._asked or any(each.has_contents for each in self.parameters)
        required = sum(default is inspect.Parameter.empty for default in self._defaults)
        self._forms = {1 + count: _form(self.parameters[:count]) for count in range(required, len(self.parameters) + 1)}

    @property
    def key(self) -> str:
        """Its name, with what tells it from its other overloads: "gelu/approximate"."""
        return f"{self.name}/{self.overload}" if self.overload else self.name

    def __repr__(self) -> str:
        return f"<xdnn.{self.name}{self.__signature__}>"

    def __call__(self, *arguments: Any, **keywords: Any) -> int:
        form = self._forms.get(len(arguments))
        if keywords or form is None:
            arguments = in_order(self.name, self.__signature__, arguments, keywords)
            form = self._forms[len(arguments)]
        code, sequel = perform(self.name, XDNN_CODES, self._run, arguments, form)
        if code and isinstance(arguments[0], Context):
            log_refusal(state_of(self.name, arguments[0]), self.name, code)
        return sequel() if sequel else code

    def _run(self, call: Call, given: tuple[Any, ...], form: Form) -> Sequel:
        if type(given[0]) is Context and given[0]._state.is_host:
            scratch, arguments = usable_context(call, given[0]).scratch, self._with_defaults(given)
            run_on_host(call, list(self.deduce_types(arguments).values()), arguments, scratch)
            return None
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

        context = usable_context(call, given[0])
        stream = context.launch_stream(call)
        if call.state.in_flight:  # Some operators read their inputs before they are submitted.
            finish_before(call, stream)
        place = (plan, context.device, context.units, *addresses)
        command = call.state.memory.prepared.get(place) or prepare(call, plan, addresses, context, place)
        return self._submit(call, context, stream, command, given, values)

    def _submit(
        self,
        call: Call,
        context: ContextState,
        stream: Stream,
        command: OperatorCommand,
        given: tuple[Any, ...],
        values: Sequence[Any],
    ) -> Sequel:
        plan = command.plan
        if plan.composition:
            plan.composition.launch(call, given[0], command, self._with_defaults(given))
            return None
        if plan.depends_on_values:
            command = narrowed(call, command, self._with_defaults(given), context.units)
        if context.debug:
            submit_and_log(call, stream, command, values, context, self._describe(self._with_defaults(given)))
        else:
            submit(call, stream, command, values)
        if plan.host_outputs:
            wait_for_result(call, stream)
        return None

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


def _keep(state: State, key: tuple[Any, ...], entry: Any) -> None:
    if len(state.plans) >= _CACHED_PLANS:
        state.plans.clear()
    state.plans[key] = entry
