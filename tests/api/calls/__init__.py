"""One small valid call of every operator: its arguments after `ctx`, with `...` for each pointer. Zeros are valid data."""

import importlib
import pkgutil

CALLS = {}
for family in pkgutil.iter_modules(__path__):
    CALLS |= importlib.import_module(f"{__name__}.{family.name}").CALLS
