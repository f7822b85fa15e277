"""The settings of a simulation, and where each comes from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from xpusim.checks.findings import Pattern
from xpusim.checks.triggers import Fault, parse_fault, with_smaller_memory
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import load_profile
from xpusim.trace.naming import path_from_argument, path_from_variable

Checks = Literal["strict", "warn", "off"]

DEFAULT_DEVICE = "r200"
MAX_DEVICE_NUM = 64
MAX_THREADS = 1024
CLOCK_VARIABLE = "XPUSIM_CLOCK"
HOST_CLOCK_NOTE = "The program's own timers measured the emulator. With --clock simulated they show these estimates."
_INHERITED = (
    "device",
    "device_count",
    "checks",
    "timing_only",
    "threads",
    "faults",
    "suppress",
    "precision",
    "plain_kernels",
)
_CHECKS: dict[str, Checks] = {"strict": "strict", "warn": "warn", "off": "off"}
SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


@dataclass(frozen=True)
class Settings:
    profile: Profile
    device_count: int
    checks: Checks
    timing_only: bool
    precision: bool
    plain_kernels: bool
    trace: str | None
    threads: int
    faults: tuple[Fault, ...]
    suppress: tuple[Pattern, ...]
    visible: tuple[int, ...]
    """The physical id of each device that the program can see."""
    chosen: Mapping[str, Any]
    """What was asked for rather than defaulted, which a nested simulation inherits."""


def variable_for(argument: str) -> str:
    return f"XPUSIM_{argument.upper()}"


def clock_is_simulated(flag: str | None = None) -> bool:
    """The clock belongs to the process, so it is no setting of one simulation."""
    label, value = ("clock", flag) if flag is not None else (CLOCK_VARIABLE, os.environ.get(CLOCK_VARIABLE) or "host")
    if value.lower() not in ("host", "simulated"):
        raise InvalidArgument(f"{label} is {value!r}; it must be one of host, simulated")
    return value.lower() == "simulated"


def resolve_settings(arguments: Mapping[str, Any], enclosing: Settings | None) -> Settings:
    """An argument that is None takes the enclosing simulation's setting, then its variable, then the default."""
    clock_is_simulated()  # A bad value is refused with the others.
    chosen = {name: value for name, value in arguments.items() if value is not None}
    trace, visible = chosen.pop("trace", None), chosen.pop("visible", None)
    chosen = {**(enclosing.chosen if enclosing else {}), **chosen}
    labels = {name: name for name in _INHERITED}
    for name in _INHERITED:
        if name not in chosen and (value := os.environ.get(variable_for(name))):
            chosen[name], labels[name] = value, variable_for(name)

    def choice(name: str, default: str, choices: Mapping[str, Any]) -> Any:
        value = chosen.get(name, default)
        if str(value).lower() not in choices:
            raise InvalidArgument(f"{labels[name]} is {value!r}; it must be one of {', '.join(choices)}")
        return choices[str(value).lower()]

    def count(name: str, default: int, most: int) -> int:
        value = chosen.get(name, default)
        whole = isinstance(value, Integral) or (isinstance(value, str) and value.isdecimal())
        if not whole or not 1 <= int(value) <= most:
            raise InvalidArgument(f"{labels[name]} is {value!r}; it must be a whole number from 1 to {most}")
        return int(value)

    def specs(name: str) -> list[str]:
        value = chosen.get(name, ())
        listed = value.split(",") if isinstance(value, str) else value
        if not isinstance(listed, list | tuple) or not all(isinstance(spec, str) for spec in listed):
            raise InvalidArgument(f"{labels[name]} is {value!r}; it must be a string or a list of strings")
        return [spec.strip() for spec in listed if spec.strip()]

    faults = tuple(map(parse_fault, specs("faults")))
    profile = with_smaller_memory(load_profile(chosen.get("device", DEFAULT_DEVICE)), faults)
    device_count = count("device_count", max(profile.api.devices_per_card, _local_ranks()), MAX_DEVICE_NUM)
    timing_only, precision = (choice(name, "no", SWITCH) for name in ("timing_only", "precision"))
    if timing_only and precision:
        raise InvalidArgument("the precision report needs data, which a timing-only run does not hold")
    return Settings(
        profile=profile,
        device_count=device_count,
        visible=visible or _visible_devices(device_count),
        faults=faults,
        suppress=tuple(map(Pattern.parse, specs("suppress"))),
        checks=choice("checks", "strict", _CHECKS),
        timing_only=timing_only,
        precision=precision,
        plain_kernels=choice("plain_kernels", "no", SWITCH),
        threads=count("threads", len(os.sched_getaffinity(0)), MAX_THREADS),
        trace=path_from_variable() if trace is None else path_from_argument(os.fspath(trace)),
        chosen=chosen,
    )


def _local_ranks() -> int:
    """How many processes torchrun started on this machine. Each expects a device with its own number."""
    count = os.environ.get("LOCAL_WORLD_SIZE", "")
    return min(int(count), MAX_DEVICE_NUM) if count.isdecimal() else 1


def _visible_devices(count: int) -> tuple[int, ...]:
    """A blank list means none. An id that the simulation lacks is left out."""
    listed = os.environ.get("XPU_VISIBLE_DEVICES")
    if listed is None:
        return tuple(range(count))
    ids = listed.strip("'\"").replace(",", " ").split()
    if not all(device.isdecimal() for device in ids):
        raise InvalidArgument(f"XPU_VISIBLE_DEVICES is {listed!r}; it must be device ids with commas between")
    return tuple(device for device in dict.fromkeys(map(int, ids)) if device < count)
