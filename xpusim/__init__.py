"""A software XPU: runs Kunlun runtime and xdnn host code with no card, checks it, and estimates its time."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

__all__ = [
    "Finding",
    "InvalidArgument",
    "Simulation",
    "Tensor",
    "XpuError",
    "bkcl",
    "clear_blocks",
    "cluster",
    "current_simulation",
    "empty",
    "last_error",
    "mark_block",
    "ops",
    "release_block",
    "runtime",
    "simulate",
    "span",
    "testing",
    "to_device",
    "xdnn",
]

if TYPE_CHECKING:
    from xpusim import bkcl, cluster, ops, runtime, testing, xdnn
    from xpusim.checks.findings import Finding
    from xpusim.device.calls import last_error
    from xpusim.device.session import Simulation, current_simulation, simulate, span
    from xpusim.device.tensor import Tensor, empty, to_device
    from xpusim.device_api.marked_blocks import clear_blocks, mark_block, release_block
    from xpusim.schema.errors import InvalidArgument, XpuError
else:
    # Names load on first use, so that `import xpusim` pulls in neither NumPy nor Numba.
    _HOMES = {
        "device.calls": ("last_error",),
        "checks.findings": ("Finding",),
        "device.session": ("Simulation", "current_simulation", "simulate", "span"),
        "device_api.marked_blocks": ("clear_blocks", "mark_block", "release_block"),
        "device.tensor": ("Tensor", "empty", "to_device"),
        "schema.errors": ("InvalidArgument", "XpuError"),
    }

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'xpusim' has no attribute {name!r}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"xpusim.{home}"), name)
                return globals()[name]
        return importlib.import_module(f"xpusim.{name}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


# A Python inside a C program has no command line, and there the SDK's libraries keep the clock.
if os.environ.get("XPUSIM_CLOCK", "").lower() == "simulated" and sys.orig_argv:
    importlib.import_module("xpusim.device.python_time").show_simulated_time(True)
