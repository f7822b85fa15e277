"""The simulations that a helper makes for itself."""

from typing import Any

from xpusim.device.session import Simulation, simulate
from xpusim.device.state import LOCK, observers


def trial(**settings: Any) -> Simulation:
    """A simulation that `xpusim run` neither reports nor counts findings in, since the helper judges it."""
    with LOCK:
        hidden, observers[:] = observers[:], []
        try:
            return simulate(**settings)
        finally:
            observers[:] = hidden
