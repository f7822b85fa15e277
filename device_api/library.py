"""The whole operator library."""

import importlib
import pkgutil

from xpusim.device_api import xdnn
from xpusim.device_api.declare.operator import DECLARED, Operator


def operators() -> dict[str, Operator]:
    """Every declaration in `device_api/xdnn`, by name. The names of those that the vendor lacks begin "plugin."."""
    for family in pkgutil.iter_modules(xdnn.__path__):
        importlib.import_module(f"{xdnn.__name__}.{family.name}")
    return DECLARED
