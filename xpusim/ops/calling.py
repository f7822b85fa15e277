"""Calling the C-style API from code that raises."""

from typing import Any

from xpusim.device.calls import check
from xpusim.device_api.context import default_context
from xpusim.device_api.declare import Operator


def launch(function: Operator, *arguments: Any) -> None:
    """Call an xdnn function on the current device's default stream."""
    check(function(default_context(), *arguments))
