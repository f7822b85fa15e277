"""One small valid call of each operator, with its default types: the arguments after `ctx`. Zeros are valid data.

A family's `SAMPLES` has an `Extent` in each pointer's place. Work it out from the operator's specification, and never
from its declaration or from a message, since those are what it checks.
"""

import importlib
import pkgutil

from tests.api.extents import Extent


def _extents(argument):
    if isinstance(argument, Extent):
        return [argument]
    return [extent for each in argument for extent in _extents(each)] if isinstance(argument, list | tuple) else []


def _blanked(argument):
    if isinstance(argument, Extent):
        return ...
    return type(argument)(map(_blanked, argument)) if isinstance(argument, list | tuple) else argument


_SAMPLES = {}
for family in pkgutil.iter_modules(__path__):
    _SAMPLES |= importlib.import_module(f"{__name__}.{family.name}").SAMPLES

CALLS = {name: _blanked(sample) for name, sample in _SAMPLES.items()}
"""With `...` for each pointer."""
EXTENTS = {name: _extents(sample) for name, sample in _SAMPLES.items()}
"""Of the pointers, in order."""
