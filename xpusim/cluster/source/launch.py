"""Runs a kernel that was compiled from `.xpu` source."""

from xpusim.cluster.source.image import Image
from xpusim.device.calls import Call, Refused
from xpusim.device.streams import Stream


def launch_kernel(
    call: Call, image: Image, symbol: str, clusters: int, cores: int, stream: Stream, arguments: list[bytes]
) -> None:
    """`symbol` is the kernel's mangled name in `image`. Each argument is its bytes as the host laid them out."""
    raise Refused("this xpusim compiles .xpu kernels, but cannot run them yet")
