"""What a profile's estimates were compared with, and how far off they were."""

import msgspec


class Checked(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    on: str
    mean_error: float
