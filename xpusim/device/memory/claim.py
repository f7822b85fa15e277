"""The bytes of a live buffer that one argument of a command stands for."""

import msgspec
import numpy as np

from xpusim.device.memory.buffer import Buffer
from xpusim.device.memory.extent import Extent
from xpusim.schema.records import Access


class Claim(msgspec.Struct, gc=False):
    """An extent at a checked place in a buffer."""

    extent: Extent
    buffer: Buffer
    offset: int
    stop: int

    @property
    def is_misaligned(self) -> bool:
        return self.offset % self.extent.element_bytes != 0

    def contents(self) -> np.ndarray:
        return self.buffer.contents()[self.offset : self.stop]

    def access(self) -> Access:
        extent, buffer = self.extent, self.buffer
        return Access(extent.name, buffer.id, extent.touched_bytes, extent.mode, self.offset, buffer.memory)
