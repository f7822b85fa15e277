"""The keys of a profile that can be fitted, and the range in which each is looked for."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import FamilyCosts, Profile
from xpusim.schema.profile_files import with_values
from xpusim.schema.records import Collective, Launch
from xpusim.schema.text import printable
from xpusim.schema.work import FAMILIES, Family
from xpusim.timing.measurements import Measurement


class Parameter(NamedTuple):
    low: float
    high: float
    start: float = 1.0
    """Where the search begins if the profile has the term turned off."""
    stiffness: float = 0.03
    """How strongly the fit is drawn back to its start, which settles what the measurements leave open."""
    family: Family | None = None
    common: str | None = None
    """The key that a family's own takes the place of. The fit is drawn to that key's value, and not to the start."""


_TIME = Parameter(1e-3, 1e5)
_BANDWIDTH = Parameter(1e-2, 1e6)
_RATE = Parameter(1e-4, 1e2, stiffness=0.3)
_CHAIN = Parameter(1e-4, 1e3, start=0.3)
_FAMILY_STIFFNESS = 0.2

# A default fit takes these in order.
COMMON = {
    "kernel.floor_us": _TIME,
    "matrix.efficiency": Parameter(1e-2, 10, stiffness=0.15),
    "memory.efficiency": Parameter(1e-2, 100),
    "matrix.pipeline_bytes": Parameter(64, 2**36, start=2**20),
    "kernel.scan_floor_us": _TIME._replace(start=4),
    "memory.write_cost": Parameter(1e-2, 100),
    "matrix.load_rate": Parameter(1e-2, 100),
    "matrix.gather_cost": Parameter(1e-1, 100),
    "matrix.unroll_cycles": Parameter(1e-5, 100, start=0.03),
    "matrix.thin_us": _TIME._replace(start=0.3),
    "matrix.thin_cost": Parameter(1e-1, 100),
    "matrix.deep_cost": Parameter(1e-1, 100),
    "kernel.chain_cycles": _CHAIN,
    "matrix.buffer_bytes": Parameter(1024, 2**36),
    "matrix.accumulator_bytes": Parameter(1024, 2**36),
    "l3.efficiency": Parameter(1e-2, 100),
    "clusters.ops_per_cycle": Parameter(1e-3, 1e3),
    "host.dispatch_us": _TIME,
    "host.wait_us": _TIME,
    "host.framework_us": _TIME._replace(start=5),
    **dict.fromkeys(["dma.pageable_gbs", "dma.pinned_gbs", "dma.device_gbs", "dma.peer_gbs"], _BANDWIDTH),
    **dict.fromkeys(["dma.setup_us", "dma.peer_setup_us"], _TIME),
    **dict.fromkeys(["links.bandwidth_gbs", "links.network_gbs"], _BANDWIDTH),
    **dict.fromkeys(["links.setup_us", "links.latency_us", "links.network_latency_us"], _TIME),
}
_OF_A_FAMILY = {
    "floor_us": _TIME._replace(common="kernel.floor_us"),
    "memory_speed": Parameter(1e-2, 100),
    "compute_speed": Parameter(1e-2, 100),
    "chain_cycles": _CHAIN._replace(common="kernel.chain_cycles"),
}


def parameters_of(profile: Profile) -> dict[str, Parameter]:
    rates = {f"matrix.rates.{tgemm}": _RATE for tgemm in profile.matrix.rates}
    by_family = {
        f"families.{family}.{name}": parameter._replace(family=family, stiffness=_FAMILY_STIFFNESS)
        for name, parameter in _OF_A_FAMILY.items()
        for family in FAMILIES
    }
    return COMMON | rates | by_family


def require_known(profile: Profile, key: str) -> None:
    if key not in parameters_of(profile):
        names = [*COMMON, "matrix.rates.TGEMM", *(f"families.FAMILY.{name}" for name in _OF_A_FAMILY)]
        raise InvalidArgument(printable(f"cannot fit {key!r}; the parameters are {', '.join(names)}"))


def may_affect(key: str, row: Measurement) -> bool:
    """False where the row's commands show that the key plays no part, which spares a fit much of its work."""
    table, name, *_ = key.split(".")
    if table == "families":
        return name in row.families
    if not row.records:
        return True
    if table == "matrix":
        return any(type(each) is Launch and (each.work.products or each.work.macs) for each in row.records)
    if table == "dma":
        return any(type(each) is not Launch for each in row.records)
    return table != "links" or any(type(each) is Collective for each in row.records)


def value_of(profile: Profile, key: str) -> float:
    """For a family that has no value of its own, the common one."""
    table, *names = key.split(".")
    if table == "families":
        own = getattr(profile.families.get(names[0], FamilyCosts()), names[1])
        return value_of(profile, f"kernel.{names[1]}") if own is None else own
    return float(functools.reduce(_member, names, getattr(profile, table)))


def _member(table: Any, name: str) -> Any:
    return table[name] if isinstance(table, dict) else getattr(table, name)


def with_trial(profile: Profile, values: Mapping[str, object]) -> Profile:
    return with_values(profile, values, "the fit")


def unfitted(profile: Profile, keys: list[str] | None = None) -> Profile:
    """The profile as it was before `keys`, or else all of its keys, were fitted."""
    earlier, known = profile.calibration.unfitted, parameters_of(profile)
    source = f"profile {profile.name}: calibration.unfitted"
    for key, value in earlier.items():
        if key not in known or not 0 <= value <= known[key].high:
            raise InvalidArgument(printable(f"{source}: cannot use {key} = {value}"))
    undone = {
        key: None if known[key].common else value for key, value in earlier.items() if keys is None or key in keys
    }
    kept = {key: value for key, value in earlier.items() if key not in undone}
    return with_values(profile, {**undone, "calibration.unfitted": kept}, source)
