"""Fault injection: failures that happen on purpose, and the same way in every run."""

import fnmatch
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import MemoryPool, Profile

ALLOCATORS = ("xpu_malloc", "xpu_malloc_ex", "xpu_host_alloc", "ctx_guard.alloc", "ctx_guard.alloc_l3_or_gm")
"""What the function name `allocation` stands for."""

_TRIGGERS = ("nth", "p", "seed")
_KEYS = {
    "fail": (*_TRIGGERS, "code"),
    "exception": _TRIGGERS,
    "timeout": _TRIGGERS,
    "flip": (*_TRIGGERS, "bit"),
    "memory": ("size",),
    "l3": ("size",),
}
_UNITS = {"": 1, "b": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "kb": 10**3, "mb": 10**6, "gb": 10**9}


@dataclass(frozen=True)
class Fault:
    spec: str
    kind: str
    function: str = "*"
    nth: int = 1
    p: float | None = None
    seed: int = 0
    code: int | None = None
    bit: int | None = None
    size: int = 0


def parse_fault(spec: str) -> Fault:
    """`KIND[:FUNCTION][:KEY=VALUE]...`, such as `fail:xpu_malloc:nth=3` or `memory:size=64MiB`."""

    def bad(cause: str) -> InvalidArgument:
        return InvalidArgument(f"fault {spec!r}: {cause}")

    kind, *fields = (field.strip() for field in spec.split(":"))
    if kind not in _KEYS:
        raise bad(f"it must start with one of {', '.join(_KEYS)}, as in fail:xpu_malloc:nth=3")
    sized = "size" in _KEYS[kind]
    values: dict[str, object] = {}
    if fields and "=" not in fields[0]:
        fields[0] = f"{'size' if sized else 'function'}={fields[0]}"
    for key, _, text in (field.partition("=") for field in fields):
        if key not in _KEYS[kind] and (sized or key != "function"):
            raise bad(f"{kind} takes {', '.join(_KEYS[kind])}, not {key!r}")
        try:
            values[key] = _parse_value(key, text)
        except ValueError as error:
            raise bad(f"{key} is {text!r}; it must be {error}") from None
    if "nth" in values and "p" in values:
        raise bad("give nth or p, not both")
    if sized and not values:
        raise bad(f"it needs a size, as in {kind}:size=64MiB")
    return Fault(spec, kind, **values)  # type: ignore[arg-type]


def _parse_value(key: str, text: str) -> object:
    if key == "function":
        return text or "*"
    if key == "p":
        if not re.fullmatch(r"\d*\.?\d+(e-\d+)?", text) or float(text) > 1:
            raise ValueError("a probability from 0 to 1")
        return float(text)
    if key == "size":
        amount = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *([a-z]*)", text.lower())
        if not amount or amount[2] not in _UNITS:
            raise ValueError("a size such as 4096, 64MiB or 2GB")
        return int(float(amount[1]) * _UNITS[amount[2]])
    least = 1 if key in ("nth", "code") else 0
    digits = text.removeprefix("-") if key == "code" else text
    if not re.fullmatch(r"\d{1,18}", digits) or int(digits) < least:
        raise ValueError(f"a whole number, {least} or more")
    return int(digits)


def with_smaller_memory(profile: Profile, faults: Iterable[Fault]) -> Profile:
    for fault in faults:
        if fault.kind in ("memory", "l3"):
            profile = msgspec.structs.replace(profile, **{fault.kind: _shrunk(getattr(profile, fault.kind), fault)})
    return profile


def _shrunk(pool: MemoryPool, fault: Fault) -> MemoryPool:
    if fault.size < pool.page_bytes:
        raise InvalidArgument(f"fault {fault.spec!r}: that is less than one page of {pool.page_bytes} bytes")
    regions, left = [], fault.size // pool.page_bytes * pool.page_bytes
    for region in pool.regions:
        if left:
            regions.append(min(region, left))
            left -= regions[-1]
    return msgspec.structs.replace(pool, regions=tuple(regions))


class Trigger:
    """A fault as it counts the calls of one simulation."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault
        self.calls = 0
        self.first_site = ""
        self.firings = 0
        self.random = random.Random(fault.seed)

    def fires(self, function: str, site: str) -> bool:
        fault = self.fault
        patterns = ALLOCATORS if fault.function == "allocation" else (fault.function,)
        if not any(fnmatch.fnmatch(function, pattern) for pattern in patterns):
            return False
        self.calls += 1
        fired = self.calls == fault.nth if fault.p is None else self.random.random() < fault.p
        if fired:
            self.firings += 1
            self.first_site = self.first_site or site
        return fired


def fired(triggers: Iterable[Trigger], kinds: tuple[str, ...], function: str, site: str) -> Trigger | None:
    """Count the call against each fault of these kinds, and return the first that it sets off."""
    hits = [trigger for trigger in triggers if trigger.fault.kind in kinds and trigger.fires(function, site)]
    return hits[0] if hits else None
