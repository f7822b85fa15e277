"""The launches that a row's xdnn call would record, from the operator's own plan."""

import difflib
import functools
import itertools
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from xpusim.device.calls import Refused
from xpusim.device_api.declare import MaxIn, MaxOut, Operator
from xpusim.device_api.declare.host import HostOutParameter
from xpusim.device_api.declare.host_list import HostListParameter
from xpusim.device_api.dtypes import QUANTISED_LIMITS, TGEMM, TID, WITH_DOUBLE, T
from xpusim.device_api.library import operators
from xpusim.frontends.layers.arguments import ADDRESS_STEP, arguments_of
from xpusim.frontends.layers.row import MissingCell, Row, choose
from xpusim.schema.profile import Profile
from xpusim.schema.records import Access, Launch, Memory
from xpusim.timing.cost import estimate_launch

DTYPES = WITH_DOUBLE

_DEFAULT_TGEMM = "int16"
_ON_ANY_ARRAY = ("fc", "conv2d")
"""Their rows also describe arrays that have no xdnn: the data may be int32, and max pointers add no bytes."""


class Defaults(NamedTuple):
    """For the rows that do not say."""

    dtype: str | None
    max_pointers: bool


def find_operator(cell: str) -> Operator:
    by_name = _by_spelling()
    if function := by_name.get(cell.lower().replace("::", ".").removeprefix("xdnn.")):
        return function
    close = [by_name[name].name for name in difflib.get_close_matches(cell.lower()[:100], by_name)]
    advice = f"; the nearest are {', '.join(dict.fromkeys(close))}" if close else ""
    raise ValueError(f"op is {reprlib.repr(cell)}, which is no xdnn function, copy or collective{advice}")


def launches_of(
    function: Operator, row: Row, profile: Profile, defaults: Defaults, warn: Callable[[str], object]
) -> tuple[Launch, ...]:
    name = function.name
    function = _overload(function, row)
    dtype = row.choice("dtype", DTYPES) if "dtype" in row else defaults.dtype
    types = _types(function, row, profile, dtype)
    is_quantised = any(each in QUANTISED_LIMITS for template, each in types.items() if template is not TGEMM)
    max_pointers = row.flag("max_pointers", defaults.max_pointers) or is_quantised or _is_int32(name, dtype)
    typed = function[tuple(int(each) if each.isdecimal() else each for each in types.values())]
    try:
        try:
            launches = _with_needed_pointers(typed, row, max_pointers, profile)
        except Refused as refusal:
            launches = _with_needed_pointers(typed, row, max_pointers, _without_limits(profile))
            warn(f"the device would refuse this {name}: {refusal}")
    except (Refused, TypeError) as error:
        raise ValueError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
    if _is_int32(name, dtype):
        launches = tuple(replace(each, work=replace(each.work, dtypes=("int32",) * 3)) for each in launches)
    memory: Memory = "l3" if row.flag("in_l3") else "main"
    if memory == "l3" and any(_held_bytes(each) > sum(profile.l3.regions) for each in launches):
        warn(f"the operands of this {name} do not fit in the {sum(profile.l3.regions):,} bytes of L3")
    return tuple(_placed(each, memory, profile) for each in launches)


@functools.cache
def _by_spelling() -> dict[str, Operator]:
    """A function in another namespace also goes by its own name, unless the main one has that."""
    functions = operators().values()
    return {each.__name__.lower(): each for each in functions} | {each.name.lower(): each for each in functions}


def _overload(function: Operator, row: Row) -> Operator:
    """The overload that uses the most of the row's cells, and the first one if there is a tie."""
    overloads = getattr(function, "functions", [function])
    candidates = [each for each in overloads if not _obstacle(each)]
    if not candidates:
        raise ValueError(f"a row cannot describe {function.name}: {_obstacle(overloads[0])}")

    def cells_used(candidate: Operator) -> int:
        trial = row.fresh()
        try:
            arguments_of(candidate, trial, max_pointers=False)
        except MissingCell:
            return -1
        return len(trial.used)

    return max(candidates, key=cells_used) if len(candidates) > 1 else candidates[0]


@functools.cache
def _obstacle(function: Operator) -> str:
    if not function.is_supported:
        return function.reason  # type: ignore[attr-defined]
    returns_values = any(isinstance(each, HostOutParameter | HostListParameter) for each in function.parameters)
    return "its work depends on the values in its data" if returns_values else ""


def _types(function: Operator, row: Row, profile: Profile, dtype: str | None) -> dict[Any, str]:
    """A template parameter has its own column's type, else the row's if it can, else the API's default."""
    data = dtype or _default_dtype(profile)
    types: dict[Any, str] = {}
    for template, allowed in function.templates.items():
        column = template.__name__.lower()
        if template is TGEMM:
            types[template] = _tgemm(row, profile, allowed, data)
        elif column in row and template is not T:
            types[template] = row.choice(column, allowed)
        elif data in allowed and (template is not TID or not types):
            types[template] = data
        elif dtype and not types and template is not TID and not _is_int32(function.name, dtype):
            choose(f"the dtype of {function.name}", dtype, allowed)
        else:
            types[template] = allowed[0]
    return types


def _default_dtype(profile: Profile) -> str:
    """The API's default, or on a device without its TGEMM, the first type that the device multiplies."""
    rates = profile.matrix.rates
    return "float32" if _DEFAULT_TGEMM in rates else next((name for name in rates if name in DTYPES), "float32")


def _tgemm(row: Row, profile: Profile, allowed: Any, dtype: str) -> str:
    usual = allowed[0] if "float" in dtype and _DEFAULT_TGEMM in profile.matrix.rates else dtype
    cell = row.text("tgemm") if "tgemm" in row else usual if usual in allowed else allowed[0]
    return choose(f"the TGEMM on {profile.name}", cell, profile.matrix.rates)


def _is_int32(name: str, dtype: str | None) -> bool:
    """Whether the row is an int32 product. It is planned as float32, which is as wide, with nothing scanned."""
    return dtype == "int32" and name in _ON_ANY_ARRAY


def _without_limits(profile: Profile) -> Profile:
    """The profile, changed to take bfloat16 data and operands of any size."""
    rates = {"bfloat16": 1.0, **profile.matrix.rates}
    return replace(profile, api=replace(profile.api, max_elements=2**256), matrix=replace(profile.matrix, rates=rates))


def _with_needed_pointers(function: Operator, row: Row, max_pointers: bool, profile: Profile) -> tuple[Launch, ...]:
    """Plan the call, and try again with each optional pointer that it turns out to need, as `relu_grad` needs `y`."""
    while True:
        try:
            return tuple(_launches(function, arguments_of(function, row, max_pointers), profile))
        except Refused as refusal:
            names = (each.name for each in function.parameters if each.name not in row)
            if not (needed := next((name for name in names if str(refusal) == f"{name} is null"), None)):
                raise
            row.cells[needed] = "yes"


def _launches(
    function: Operator, arguments: tuple[Any, ...], profile: Profile, is_part: bool = False
) -> Iterator[Launch]:
    plan = function.plan(arguments, profile)
    if plan.composition:
        operands = (*plan.operands, *plan.composition.scratches)
        addresses = dict(zip(operands, itertools.count(ADDRESS_STEP, ADDRESS_STEP)))
        for part, given in plan.composition.calls(plan, addresses, arguments):
            yield from _launches(part, given, profile, is_part=True)
        return
    uncounted = (MaxIn, MaxOut) if function.name in _ON_ANY_ARRAY and not is_part else ()
    accesses = tuple(
        Access(each.operand.name, buffer, each.bytes, each.mode, span=each.span)
        for buffer, each in enumerate(plan.traffic)
        if each.is_touched and not isinstance(each.operand, uncounted)
    )
    yield Launch(function.name, 0, 0, "", plan.work, accesses, cycles=0, bandwidth_gbs=0.0)


def _placed(launch: Launch, memory: Memory, profile: Profile) -> Launch:
    """The launch with its operands in that memory, and its cycles and bandwidth worked out for that."""
    operands = tuple(replace(each, memory=memory) for each in launch.operands)
    estimate = estimate_launch(profile, launch.work, operands)
    return replace(launch, operands=operands, cycles=estimate.cycles, bandwidth_gbs=round(estimate.bandwidth_gbs, 3))


def _held_bytes(launch: Launch) -> int:
    return sum(operand.bytes for operand in launch.operands)
