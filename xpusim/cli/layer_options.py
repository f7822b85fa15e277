"""The options that say how to read a layer list, which `estimate` and `calibrate` share."""

import enum
import os
from typing import Annotated

import typer
from msgspec.structs import replace

from xpusim.device.settings import DEFAULT_DEVICE, variable_for
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import load_profile


class TimingKind(enum.Enum):
    device = "device"
    call = "call"


Timing = Annotated[
    TimingKind | None,
    typer.Option(help="What a time covers: the device's part, or a call and a wait for it. Default: the profile's."),
]
Dtype = Annotated[str | None, typer.Option(metavar="TYPE", help="The data type of rows that name none.")]
MaxPointers = Annotated[
    bool, typer.Option("--max-pointers", help="The calls pass max pointers, so nothing is scanned.")
]


def timed_profile(device: str | None, timing: TimingKind | None) -> Profile:
    profile = load_profile(device or os.environ.get(variable_for("device")) or DEFAULT_DEVICE)
    return replace(profile, calibration=replace(profile.calibration, timing=timing.value)) if timing else profile
