"""Hints about a call's operands: to pass their max pointers, and to pin the host's side of a copy."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from xpusim.analysis.hints.changes import Candidate, Change, Run
from xpusim.schema.records import Copy, Launch
from xpusim.timing.cost import scanned_operands

_HOW_TO_PIN = {
    "": "Keep the host's side of this copy in pinned memory (xpu_host_alloc).",
    "torch": "Copy from or into a pinned tensor: use tensor.pin_memory(), or DataLoader(pin_memory=True).",
}
"""By front end. An ONNX model's copies are not its user's to change."""


def operand_candidates(run: Run, frontends: Mapping[str, str]) -> Iterator[Candidate]:
    dma = run.profile.dma
    guesses: defaultdict[tuple[str, Callable[[Run, str], Change]], float] = defaultdict(float)
    pins = {frontend: partial(_pin, advice) for frontend, advice in _HOW_TO_PIN.items()}
    for command, estimate in run.critical_commands():
        if isinstance(command, Launch):
            if estimate.terms.scan_us and command.site not in frontends:
                guesses[command.site, _pass_max_pointers] += estimate.terms.scan_us
        elif _is_pageable(command) and (frontend := frontends.get(command.site, "")) in pins:
            guesses[command.site, pins[frontend]] += command.bytes * (1 / dma.pageable_gbs - 1 / dma.pinned_gbs) / 1e3
    return (Candidate(guess_us, site, change) for (site, change), guess_us in guesses.items())


def _pass_max_pointers(run: Run, site: str) -> Change:
    scanned = partial(scanned_operands, run.profile)
    scanning = {index: launch for index, launch in run.calls(Launch) if launch.site == site and scanned(launch.work)}
    works = {id(launch.work): launch.work for launch in scanning.values()}
    operands = " and ".join(dict.fromkeys(name for work in works.values() for name in scanned(work)))
    calls = ", ".join(dict.fromkeys(launch.name for launch in scanning.values()))
    advice = f"Pass {calls} a max pointer for {operands}. A null one costs an extra pass to find the max."
    unscanned = {key: replace(work, scanned=(), unscaled=()) for key, work in works.items()}
    edits = {index: replace(launch, work=unscanned[id(launch.work)]) for index, launch in scanning.items()}
    return Change("max-pointer", advice, len(edits), edits)


def _is_pageable(copy: Copy) -> bool:
    return not copy.pinned and copy.direction in ("host_to_device", "device_to_host")


def _pin(advice: str, run: Run, site: str) -> Change:
    edits = {
        index: replace(copy, pinned=True) for index, copy in run.calls(Copy) if copy.site == site and _is_pageable(copy)
    }
    return Change("pinned", advice, len(edits), edits)
