"""Where a `<<<>>>` launch arrives from the bridge. `launch.c` among the SDK's sources packs it."""

import ctypes
from collections.abc import Sequence
from typing import Any

from xpusim.cluster.source import launch
from xpusim.cluster.source.image import image_at
from xpusim.cluster.source.names import plain_name
from xpusim.device.calls import RUNTIME_CODES, Call, Refused, perform
from xpusim.device_api.native.handlers import read_string
from xpusim.device_api.runtime.streams import find_stream

_NOT_REGISTERED = (
    "this kernel has no device code: its file was compiled with --xpu-host-only, "
    "or a static initialiser launched it before it was registered"
)


def receive_launch(slots: Sequence[Any]) -> int:
    image_address, symbol_address, clusters, cores, stream, *places = slots
    symbol = read_string(symbol_address) or "launch"

    def run(call: Call) -> None:
        if not image_address:
            raise Refused(_NOT_REGISTERED)
        if not (image := image_at(image_address)):
            raise Refused("another release of xpusim compiled this kernel, so compile it again")
        arguments = [ctypes.string_at(address, size) for address, size in zip(places[::2], places[1::2])]
        launch.launch_kernel(call, image, symbol, clusters, cores, find_stream(call, "stream", stream), arguments)

    return perform(plain_name(symbol), RUNTIME_CODES, run)[0]
