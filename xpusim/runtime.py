"""The device runtime. Each function returns 0 or a negated error code, then any out-parameters."""

from xpusim.device_api.runtime.public import *  # noqa: F403
from xpusim.device_api.runtime.public import __all__ as __all__
