"""Max pointers whose value cannot be their data's largest magnitude."""

import math

from xpusim.device.calls import Call


def check_max(call: Call, name: str, value: float, data_max: float | None) -> None:
    """`data_max` is known only where float data was quantised, since that pass finds it at no cost."""
    reaches = "" if data_max is None else f", and the data reaches {data_max:g}"
    if value < 0 or not math.isfinite(value):
        call.flag("bad-max", name, f"{name} is {value:g}, which is no magnitude{reaches}")
    elif data_max is not None and value < data_max / 2:
        call.flag("bad-max", name, f"{name} is {value:g}{reaches}, so larger values saturate")
