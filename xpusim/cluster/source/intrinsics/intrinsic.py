"""How one intrinsic is declared."""

from collections.abc import Callable
from typing import NamedTuple

from xpusim.cluster.machine.description import SiteKind
from xpusim.cluster.source.ir.model import Instruction, Value
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.cluster.source.undefined import SERVICE_PREFIX

Expander = Callable[[Emitter, Instruction], Value | None]


class Intrinsic(NamedTuple):
    """A device function that the headers only declare."""

    result: str
    name: str
    parameters: str
    expand: Expander
    site_kind: SiteKind = SiteKind.OTHER
    scalar_ops: int = 0
    vector_ops: int = 0
    """What a call counts, besides what its services count themselves."""
    overload: str = ""
    """A suffix for its symbol, which tells it from other intrinsics of the same name."""

    @property
    def symbol(self) -> str:
        return SERVICE_PREFIX + self.name + self.overload

    @property
    def declaration(self) -> str:
        return f'__device__ {self.result} {self.name}({self.parameters}) __asm__("{self.symbol}");'
