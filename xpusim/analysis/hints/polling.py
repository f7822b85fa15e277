"""The hint for a driver that polls for the end of a copy within the device."""

from collections import Counter

from msgspec.structs import replace

from xpusim.analysis.hints.changes import Change, Run
from xpusim.analysis.render.formatting import duration
from xpusim.schema.records import Copy


def without_polling(run: Run) -> tuple[str, Change] | None:
    """One change to all such copies, and the line that makes most of them. None if the run has none."""
    profile = run.profile
    if not profile.dma.device_tick_us:
        return None
    polled = {index: copy for index, copy in run.calls(Copy) if copy.direction == "device_to_device"}
    if not polled:
        return None
    ((site, _),) = Counter(copy.site for copy in polled.values()).most_common(1)
    advice = (
        f"A copy within this device ends only on a {duration(profile.dma.device_tick_us)} tick, because the driver "
        "polls for it with a sleep. Use xdnn's copy, which is a kernel. The saving shown is the time lost to the ticks."
    )
    prompt = replace(profile, dma=replace(profile.dma, device_tick_us=0.0))
    return site, Change("polled-copy", advice, len(polled), polled, prompt)
