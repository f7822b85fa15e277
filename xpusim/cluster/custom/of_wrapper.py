"""A wrapper behind a custom operator's declaration."""

from collections.abc import Sequence
from typing import Any

from xpusim.cluster.machine.arguments import held_to
from xpusim.cluster.wrappers.values import ANY, Form, ValueType
from xpusim.cluster.wrappers.wrapper import Wrapper, listing
from xpusim.device.calls import Call
from xpusim.device.session import span
from xpusim.device.streams import Stream
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare import Operator
from xpusim.device_api.declare.command import OperatorCommand
from xpusim.device_api.declare.operator import Sequel


class WrapperOperator(Operator):
    """The declaration only checks the call. The wrapper runs after it, since its own calls are a program's."""

    wrapper: Wrapper

    def _submit(
        self,
        call: Call,
        context: ContextState,
        stream: Stream,
        command: OperatorCommand,
        given: tuple[Any, ...],
        values: Sequence[Any],
    ) -> Sequel:
        def run_wrapper() -> int:
            arguments = dict(zip((parameter.name for parameter in self.parameters), self._with_defaults(given)))
            with span(self.name), held_to(command.claims):
                return self.wrapper._run(given[0], arguments, {each.name: each.type for each in command.plan.operands})

        return run_wrapper


def common_types(wrapper: Wrapper) -> tuple[dict[str, ValueType], list[str]]:
    """Each parameter's type, of ANY element where it depends on the operator's `T`; and what `T` may be, if known."""
    first, *others = (overload.types for overload in wrapper.overloads)
    varying = [name for name in first if any(types[name] != first[name] for types in others)]
    pointers = [name for name in varying if first[name].form is Form.POINTER]
    choices = [{types[name].element for name in pointers} for types in (first, *others)]
    elements = sorted(set().union(*choices), key=lambda element: (element != "float32", element))
    has_one_type = all(len(choice) == 1 for choice in choices) and len(elements) == len(choices)
    if others and not (
        has_one_type and all(types[name].form is first[name].form for types in others for name in first)
    ):
        functions = listing([overload.function for overload in wrapper.overloads])
        raise TypeError(f"an operator has one type that varies, so choose one with wrapper(name=...):{functions}")
    return first | {name: ValueType(first[name].form, ANY) for name in varying}, elements
