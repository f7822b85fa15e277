"""The public names with their parameters, and the committed list of those that have been promised."""

import inspect
import itertools
from collections.abc import Iterable
from enum import EnumType, IntEnum
from pathlib import Path
from types import ModuleType
from typing import Any

import xpusim
from xpusim import bkcl, cluster, ops, runtime, testing, xdnn

PROMISED = Path(__file__).resolve().parent.parent / "tests" / "public_names.txt"
MODULES = (xpusim, ops, cluster, testing, runtime, bkcl, xdnn)
CONSTRUCTED = (xdnn.Activation_t, xdnn.Context, xdnn.Device, xdnn.VectorParam, xdnn.ctx_guard)
"""The classes that programs make. They are handed the others."""

Surface = dict[str, list[str]]
"""Each name's parameters, as in `shape, dtype=, *, memory=`."""


def fields(cls: type) -> list[str]:
    """Those that the class annotates are public even with an underscore, as the vendor's `_l3_mgr` is."""
    slots = [name for name in getattr(cls, "__slots__", ()) if name[0] != "_"]
    constants = [name for name, value in vars(cls).items() if isinstance(value, IntEnum | EnumType)]
    return [*dict.fromkeys([*inspect.get_annotations(cls), *slots]), *constants]


def members(cls: type) -> dict[str, Any]:
    """Its own methods and properties."""
    found = {name: getattr(cls, name) for name in vars(cls) if name[0] != "_"}
    return {name: each for name, each in found.items() if inspect.isroutine(each) or isinstance(each, property)}


def is_called(thing: Any) -> bool:
    return thing in CONSTRUCTED if isinstance(thing, type) else callable(thing)


def _parameters(thing: Any) -> list[str]:
    if not is_called(thing):
        return []
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self"
    ]
    return _split(str(inspect.Signature(bare)).replace("Ellipsis", ""))


def _split(parameters: str) -> list[str]:
    return parameters.strip("()").replace(",", "").split()


def surface(modules: Iterable[ModuleType] = (*MODULES, xdnn.plugin, xdnn.xfa)) -> Surface:
    names = {}
    for module in modules:
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            names[path] = _parameters(thing)
            if isinstance(thing, type) and thing.__module__.startswith("xpusim"):
                inside = dict.fromkeys(getattr(thing, "__members__", None) or fields(thing))
                inside |= {} if issubclass(thing, IntEnum) else members(thing)
                names |= {f"{path}.{member}": _parameters(value) for member, value in inside.items()}
    return names


def still_takes(now: list[str], before: list[str]) -> bool:
    """Whether every call that was good `before` is good `now`, and means the same."""

    def names(parameters: list[str]) -> list[str]:
        return [parameter.rstrip("=") for parameter in parameters]

    def required(parameters: list[str]) -> set[str]:
        return {parameter for parameter in parameters if parameter[-1] != "=" and parameter[0] not in "*/"}

    positional = names(list(itertools.takewhile(lambda parameter: parameter[0] != "*", before)))
    return (
        names(now)[: len(positional)] == positional
        and {*names(before)} - {"*"} <= {*names(now)}
        and required(now) <= required(before)
    )


def promised() -> Surface:
    lines = (line.partition("(") for line in PROMISED.read_text().splitlines())
    return {name: _split(parameters) for name, _, parameters in lines}


def promise(current: Surface) -> None:
    """Add what is new to the list. Nothing leaves it but by hand."""
    names = promised()
    names |= {name: now for name, now in current.items() if still_takes(now, names.get(name, now))}
    lines = (f"{name}({', '.join(parameters)})".removesuffix("()") for name, parameters in sorted(names.items()))
    PROMISED.write_text("\n".join(lines) + "\n")
