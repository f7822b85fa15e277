"""The whole operator library."""

import functools
import importlib
import pkgutil
from typing import Any

from xpusim.device_api import xdnn
from xpusim.device_api.declare.operator import Operator
from xpusim.device_api.declare.overloads import Overloads
from xpusim.device_api.declare.registry import DECLARED
from xpusim.device_api.declare.structs import ENUMERATIONS, STRUCTS


def declarations() -> dict[str, Operator]:
    """Every declaration in `device_api/xdnn`, by key. The names of those that the vendor lacks begin "plugin."."""
    for family in pkgutil.iter_modules(xdnn.__path__):
        importlib.import_module(f"{xdnn.__name__}.{family.name}")
    return DECLARED


@functools.cache
def operators() -> dict[str, Operator]:
    """What each name calls. The declaration with no `overload` comes first among those of its name."""
    by_name: dict[str, list[Operator]] = {}
    for function in sorted(declarations().values(), key=lambda function: bool(function.overload)):
        by_name.setdefault(function.name, []).append(function)
    return {name: Overloads(each) if len(each) > 1 else each[0] for name, each in by_name.items()}


def namespace(name: str) -> dict[str, Operator]:
    """The functions of one C++ namespace, such as "plugin", by their short names. The main one is ""."""
    return {each.__name__: each for each in operators().values() if each.name.rpartition(".")[0] == name}


def declared_types() -> dict[str, Any]:
    """The families' structs and enumerations, and the members of those that are not scoped."""
    declarations()
    names: dict[str, Any] = dict(STRUCTS)
    for name, (members, is_scoped, _) in ENUMERATIONS.items():
        names |= {name: members, **({} if is_scoped else members.__members__)}
    return names
