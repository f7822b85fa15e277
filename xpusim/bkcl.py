"""Collectives between cards. Each function returns a `BKCLResult_t`, then any out-parameters."""

from xpusim.device_api.bkcl.public import *  # noqa: F403
from xpusim.device_api.bkcl.public import __all__ as __all__
