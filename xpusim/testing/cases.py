"""Chooses the calls that `check_operator` tries, and shrinks one that fails. A case holds the scalars of one call."""

import inspect
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from xpusim.schema.arguments import expect

if TYPE_CHECKING:
    from xpusim.cluster.custom.operator import CustomOperator

Case = dict[str, Any]
_MOST_SHRINKING_RUNS = 2000
_VALUES_TRIED_IN_ORDER = 130
_MOST_VALUES = 10_000_000


def call_by_name(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return function(**values)
    for parameter in parameters:
        has_value = parameter.name in values or parameter.default is not parameter.empty
        expect(has_value, f"{function.__name__} takes {parameter.name}, which is none of {', '.join(values)}")
    return function(**{parameter.name: values[parameter.name] for parameter in parameters if parameter.name in values})


def _ascending(name: str, values: Any) -> Sequence[Any]:
    if isinstance(values, range):
        listed: Sequence[Any] = values if values.step > 0 else values[::-1]
    else:
        listed = sorted({*itertools.islice(values, _MOST_VALUES)}) if isinstance(values, Iterable) else [values]
    expect(len(listed), f"{name} is given no values")
    return listed


def shapes_of(operator: "CustomOperator", case: Case) -> dict[str, tuple[int, ...]]:
    return {name: pointer.sizes.shape(case) for name, pointer in operator._pointers.items()}


class Cases:
    """The calls that the `arguments` and the `where` of `check_operator` allow."""

    def __init__(
        self, operator: "CustomOperator", arguments: Mapping[str, Any], where: Callable[..., bool] | None
    ) -> None:
        self.operator, self.where = operator, where
        scalars = operator._scalars
        for name in arguments:
            expect(name in scalars, f"{name} is none of the operator's scalars: {', '.join(scalars)}")
        for name, scalar in scalars.items():
            expect(name in arguments or scalar.default is not scalar.empty, f"arguments gives no values for {name}")
        self.values = {name: _ascending(name, arguments.get(name, each.default)) for name, each in scalars.items()}

    def size(self, case: Case) -> tuple[int, list[Any]]:
        return sum(map(math.prod, shapes_of(self.operator, case).values())), list(case.values())

    def is_valid(self, case: Case) -> bool:
        if self.where and not call_by_name(self.where, case):
            return False
        return all(size > 0 for shape in shapes_of(self.operator, case).values() for size in shape)

    def candidates(self, wanted: int, seed: int) -> Iterator[Case]:
        """Every call if there are few. Otherwise both corners, then draws that favour small values."""
        draw, lists = random.Random(seed), self.values.values()

        def pick(values: Sequence[Any]) -> Any:
            return draw.choice(values) if draw.random() < 0.5 else values[int((len(values) + 1) ** draw.random()) - 1]

        calls: Iterable[tuple[Any, ...]] = itertools.product(*lists) if math.prod(map(len, lists)) <= wanted else ()
        corners = [tuple(values[end] for values in lists) for end in (0, -1)]
        drawn = (tuple(map(pick, lists)) for _ in range(100 * wanted))
        distinct = dict.fromkeys(itertools.chain(calls, corners, drawn))
        return filter(self.is_valid, (dict(zip(self.values, call)) for call in distinct))

    def shrunk(self, case: Case, problem: str, find_problem: Callable[[Case], str | None]) -> tuple[Case, str]:
        """Lower one argument at a time until none can be: its first values in order, and then by bisection."""
        known: dict[tuple[Any, ...], str | None] = {}

        def problem_with(name: str, index: int) -> str | None:
            smaller = case | {name: self.values[name][index]}
            key = tuple(smaller.values())
            if key not in known and len(known) < _MOST_SHRINKING_RUNS:
                is_smaller = self.is_valid(smaller) and self.size(smaller) < self.size(case)
                known[key] = find_problem(smaller) if is_smaller else None
            return known.get(key)

        previous = None
        while case != previous:
            previous = case
            for name, values in self.values.items():
                failing = values.index(case[name])
                passing = min(failing, _VALUES_TRIED_IN_ORDER) - 1
                failing = next((index for index in range(passing + 1) if problem_with(name, index)), failing)
                while failing - passing > 1:
                    middle = (passing + failing) // 2
                    passing, failing = (passing, middle) if problem_with(name, middle) else (middle, failing)
                if values[failing] != case[name]:
                    problem, case = problem_with(name, failing) or problem, case | {name: values[failing]}
        return case, problem
