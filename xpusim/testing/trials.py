"""The simulations that a helper makes for itself."""

from typing import Any

from xpusim.device.session import Simulation, simulate
from xpusim.device.state import LOCK, observers


def trial(**settings: Any) -> Simulation:
    """The helper judges it, so `xpusim run` neither reports it nor counts its findings."""
    with LOCK:
        hidden, observers[:] = observers[:], []
        try:
            return simulate(**settings)
        finally:
            observers[:] = hidden
