"""One small valid call of each operator: the arguments after `ctx`, with `...` for a pointer. Zeros are valid data."""

import importlib
import pkgutil

CALLS = {}
for family in pkgutil.iter_modules(__path__):
    CALLS |= importlib.import_module(f"{__name__}.{family.name}").CALLS
