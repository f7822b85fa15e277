"""One small valid call of each operator, with its default types: the arguments after `ctx`. Zeros are valid data.

A family's `SAMPLES` has an `Extent` in each pointer's place. Work it out from the operator's specification, and never
from its declaration or from a message, since those are what it checks.
"""

import importlib
import pkgutil

from tests.api.extents import Extent, mapped


def _extents(sample):
    leaves = []
    mapped(leaves.append, sample)
    return [leaf for leaf in leaves if isinstance(leaf, Extent)]


_SAMPLES = {}
for family in pkgutil.iter_modules(__path__):
    _SAMPLES |= importlib.import_module(f"{__name__}.{family.name}").SAMPLES

CALLS = {key: mapped(lambda leaf: ... if isinstance(leaf, Extent) else leaf, each) for key, each in _SAMPLES.items()}
"""With `...` for each pointer. An overload goes by its key, such as "gelu/approximate"."""
EXTENTS = {key: _extents(sample) for key, sample in _SAMPLES.items()}
"""Of the pointers, in order."""
