"""What a profile's estimates were compared with, and how far off they were."""

from typing import Annotated, get_args

import msgspec
from msgspec import Meta

from xpusim.schema.records import Direction
from xpusim.schema.text import MAX_TEXT_LENGTH, require_one_line
from xpusim.schema.work import FAMILIES

COLLECTIVE = "collective"
KINDS: tuple[str, ...] = (*FAMILIES, *get_args(Direction), COLLECTIVE)
"""The kinds of command: each family of launches, each direction of copies, and all collectives as one."""
_LARGEST = 1e30


class Coverage(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """What some measurements ran. Each range is the least and the most of one command."""

    tgemms: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    """For each measurement, what bounds the largest part of its time: a bound's name, or one like `matrix.int8`."""
    bytes: dict[str, tuple[int, int]] = {}
    """By kind: what a launch's operands hold, or the length of a copy or a collective."""
    macs_per_byte: dict[str, tuple[float, float]] = {}
    """For the kinds with products. It tells a thin product, which memory bounds, from a square one of its size."""

    def __post_init__(self) -> None:
        for key, kinds in (("bytes", KINDS), ("macs_per_byte", FAMILIES)):
            for kind, (least, most) in getattr(self, key).items():
                if kind not in kinds:
                    raise ValueError(f"{key}.{kind[:MAX_TEXT_LENGTH]}: unknown kind; the names are {', '.join(kinds)}")
                if not 0 <= least <= most <= _LARGEST:
                    raise ValueError(f"{key}.{kind}: expected the least and then the most, from 0 to {_LARGEST:g}")


class Checked(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    on: Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]
    """A phrase that can follow "checked on", such as "two owners' timings of a K200"."""
    measurements: Annotated[int, Meta(ge=1, le=10**9)]
    mean_error: Annotated[float, Meta(ge=0, le=1e12)]
    """The mean of |estimated - measured| / measured, so 0.1 is 10%."""
    cross_validated: bool = False
    """Whether each error comes from a fit that left its measurement out."""
    covered: Coverage = msgspec.field(default_factory=Coverage)

    def __post_init__(self) -> None:
        require_one_line("on", self.on)
