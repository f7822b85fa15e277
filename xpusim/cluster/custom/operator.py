"""`@custom_operator`: a user's kernel, wrapper or function, declared to the mechanism behind the built-in operators."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from xpusim.cluster.custom.of_function import FunctionOperator, guarded
from xpusim.cluster.custom.of_kernel import KernelOperator
from xpusim.cluster.custom.of_wrapper import WrapperOperator, common_types
from xpusim.cluster.custom.sizes import Formula, Sizes
from xpusim.cluster.python.instruction import Kind
from xpusim.cluster.python.kernels import Kernel, declared_type
from xpusim.cluster.wrappers.values import ANY, Form, ValueType
from xpusim.cluster.wrappers.wrapper import Wrapper
from xpusim.device.calls import require
from xpusim.device_api.context import Context
from xpusim.device_api.declare import In, Operand, Operator, Out, Real, Recipe
from xpusim.device_api.declare.kinds import Number, Vector
from xpusim.device_api.declare.planner import Templates
from xpusim.device_api.dtypes import ALL_TYPES, TGEMM, T, storage_type
from xpusim.kernels.cluster.layout import Element
from xpusim.schema.work import Work


class DeclaredPointer(NamedTuple):
    use: str
    sizes: Sizes
    element: str
    """ANY if it is of the operator's type `T`."""


class CustomOperator:
    """Called as an xdnn function is: `op(ctx, ...)` returns an `Error_t`, and `op[dtype]` gives its type."""

    def __init__(
        self,
        implementation: Any,
        extents: Mapping[str, Mapping[str, Formula]],
        counts: Mapping[str, Formula | None],
        in_place: bool,
    ) -> None:
        is_function = not isinstance(implementation, Kernel | Wrapper)
        function = getattr(implementation, "py_func", implementation) if is_function else implementation.__wrapped__
        functools.update_wrapper(self, function, updated=())
        parameters = inspect.signature(function, eval_str=True).parameters
        uses = _uses_by_pointer(function.__name__, extents, parameters)
        self._wrapper = implementation if isinstance(implementation, Wrapper) else None
        if self._wrapper and any(count is not None for count in counts.values()):
            raise TypeError("a wrapper is costed from the calls that it makes, so it takes neither macs nor elements")
        types, choices = common_types(self._wrapper) if self._wrapper else (_annotated_types(parameters), [])
        self._names = list(parameters)
        self._scalars = {name: parameter for name, parameter in parameters.items() if name not in uses}
        self._pointers: dict[str, DeclaredPointer] = {}
        for name in (name for name in parameters if name in uses):
            if self._wrapper and types[name].form is not Form.POINTER:
                raise TypeError(f"{uses[name]}s lists {name}, which is no pointer in {function.__name__}")
            sizes = Sizes(f"the extent of {name}", extents[uses[name]][name], self._scalars)
            element = types[name].element if types[name].form is Form.POINTER else ANY
            self._pointers[name] = DeclaredPointer(uses[name], sizes, element)
        self._counts = {name: Sizes(name, count, self._scalars) for name, count in counts.items() if count is not None}
        self._in_place = in_place
        self._implementation = guarded(implementation) if is_function else implementation

        def declaration(tgemm: str | None = None, **values: Any) -> Recipe:
            return self._declare(values, tgemm)

        declared_parameters = [self._annotated(parameter, types[name]) for name, parameter in parameters.items()]
        templates: dict[Any, Sequence[str]] = {T: choices or ALL_TYPES}
        if "macs" in self._counts and is_function:
            templates[TGEMM] = ("int16", "int8", "int32", "float32", "tfloat32", "float16", "bfloat16")
            declared_parameters.append(inspect.Parameter("tgemm", inspect.Parameter.KEYWORD_ONLY))
        vars(declaration)["__signature__"] = inspect.Signature(declared_parameters)
        self._operator = _operator_for(implementation, function.__name__, declaration, templates)
        self.__name__ = self._operator.name
        self.__signature__ = self._operator.__signature__

    def __repr__(self) -> str:
        return f"<custom operator {self._operator.name}{self.__signature__}>"

    def __call__(self, ctx: Context, *arguments: Any, **keywords: Any) -> int:
        for name, value in (dict(zip(self._names, arguments)) | keywords).items():
            if name in self._scalars and hasattr(value, "ptr"):
                raise TypeError(f"{name} is given a tensor, so list it in reads, writes or updates")
        return self._operator(ctx, *arguments, **keywords)

    def __getitem__(self, types: Any) -> "CustomOperator":
        if isinstance(types, tuple) and types and isinstance(types[0], int):
            raise TypeError(f"an operator takes its launch shape from its context: call {self.__name__}(ctx, ...)")
        specialised = copy.copy(self)
        specialised._operator = self._operator[types]
        return specialised

    def _annotated(self, parameter: inspect.Parameter, type: ValueType) -> inspect.Parameter:
        """The parameter with the annotation that a built-in declaration would give it, such as `In[T]` or `Real`."""
        annotation: Any
        if pointer := self._pointers.get(parameter.name):
            role: Any = In if pointer.use == "read" else Out
            annotation = role[T if pointer.element == ANY else storage_type(pointer.element).type]
        elif type.form is Form.POINTER:
            raise TypeError(f"{parameter.name} is a pointer, so list it in reads, writes or updates")
        elif type.form is Form.VECTOR:
            annotation = Vector
        else:
            formulas = [*(pointer.sizes for pointer in self._pointers.values()), *self._counts.values()]
            is_size = any(parameter.name in formula.names for formula in formulas)
            if type.is_integral or type.element == ANY:
                annotation = int if type.is_integral or is_size else Number
            else:
                annotation = float if is_size else Real
        return parameter.replace(annotation=annotation, kind=parameter.POSITIONAL_OR_KEYWORD)

    def _declare(self, values: dict[str, Any], tgemm: str | None) -> Recipe:
        operands: list[Operand[Any]] = [values[name] for name in self._pointers]
        for operand, pointer in zip(operands, self._pointers.values()):
            shape, what = pointer.sizes.shape(values), pointer.sizes.description
            require(min(shape, default=1) > 0, f"the extent of {operand.name}, {what}, is {list(shape)}")
            getattr(operand, f"{pointer.use}s")(**{what: shape})
            if self._in_place:
                operand.may_coincide_with(*operands)
        counts = {name: math.prod(count.shape(values)) for name, count in self._counts.items()}
        require(min(counts.values(), default=0) >= 0, f"a count is negative: {counts}")
        macs = counts.get("macs", 0)
        if isinstance(self._implementation, Kernel | Wrapper):
            return Recipe(Work(vector_ops=counts.get("elements", 0) + 2 * macs), None, *values.values())
        elements = counts.get("elements", 0 if macs else sum(each.size for each in operands if each.use != "read"))
        uses = [value.use if isinstance(value, Operand) else None for value in values.values()]
        return Recipe(Work(tgemm=tgemm, vector_ops=elements, macs=macs), self._implementation, uses, *values.values())


def _annotated_types(parameters: Mapping[str, inspect.Parameter]) -> dict[str, ValueType]:
    def type_of(parameter: inspect.Parameter) -> ValueType:
        if isinstance(declared := declared_type(parameter), Element):
            return ValueType(Form.POINTER, declared.name)
        element = "int64" if declared is Kind.INTEGER else "float32" if declared is Kind.FLOAT else ANY
        return ValueType(Form.POINTER if declared is Kind.POINTER else Form.NUMBER, element)

    return {name: type_of(parameter) for name, parameter in parameters.items()}


def _operator_for(implementation: Any, name: str, declaration: Callable[..., Recipe], templates: Templates) -> Operator:
    if isinstance(implementation, Wrapper):
        around_wrapper = WrapperOperator(name, declaration, templates)
        around_wrapper.wrapper = implementation
        return around_wrapper
    if isinstance(implementation, Kernel):
        around_kernel = KernelOperator(name, declaration, templates)
        around_kernel.kernel = implementation
        return around_kernel
    return FunctionOperator(name, declaration, templates)


def _uses_by_pointer(
    function: str, extents: Mapping[str, Mapping[str, Formula]], parameters: Mapping[str, inspect.Parameter]
) -> dict[str, str]:
    uses: dict[str, str] = {}
    for use, listed in extents.items():
        if not isinstance(listed, Mapping):
            raise TypeError(f'{use}s must give the shape of each pointer, as in {use}s={{"x": "n"}}')
        for name in listed:
            if name not in parameters:
                raise TypeError(f"{use}s lists {name}, but the arguments of {function} are {', '.join(parameters)}")
            if uses.setdefault(name, use) != use:
                raise TypeError(f"{name} is listed twice; a pointer that is both read and written belongs in updates")
    if reserved := {"ctx", "tgemm"} & {*parameters}:
        raise TypeError(f"{function} cannot have an argument named {reserved.pop()}: the operator takes that itself")
    return uses


def custom_operator(
    *,
    reads: Mapping[str, Formula] | None = None,
    writes: Mapping[str, Formula] | None = None,
    updates: Mapping[str, Formula] | None = None,
    macs: Formula | None = None,
    elements: Formula | None = None,
    in_place: bool = False,
) -> Callable[[Any], CustomOperator]:
    """Make a cluster kernel, a compiled wrapper, or a function of arrays an operator with checks, cost and trace.

    `reads`, `writes` and `updates` give each pointer's shape in elements. A size or a count is a number, an argument's
    name or a function of arguments by name. With `in_place`, an output may coincide exactly with an input.
    """
    extents = {"read": reads or {}, "write": writes or {}, "update": updates or {}}
    return lambda implementation: CustomOperator(
        implementation, extents, {"macs": macs, "elements": elements}, in_place
    )
