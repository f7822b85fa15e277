"""What `xpusim estimate` prints for a layer list."""

from typing import Any

from xpusim.analysis.render.formatting import table, wrapped
from xpusim.analysis.trust import TrustTotals
from xpusim.frontends.layers import Layer
from xpusim.schema.profile import Profile
from xpusim.schema.work import Work

_FIXED_TERMS = ("host_us", "launch_us", "floor_us")
_USUAL_TERMS = ("scan_us", "ramp_us", "matrix_us", "memory_us")


def layer_row(profile: Profile, layer: Layer) -> dict[str, Any]:
    """The layer's figures, as `--json` gives them."""
    parts = layer.estimates(profile)
    device_us = [part.time_us for part in parts]
    longest = device_us.index(max(device_us))
    work = getattr(layer.records[longest], "work", Work())
    terms = {name: sum(getattr(part.terms, name) for part in parts) for name in parts[0].terms.__struct_fields__}
    row: dict[str, Any] = {
        "name": layer.name,
        "op": layer.op,
        "dtype": next(iter(work.dtypes), None),
        "tgemm": work.tgemm,
        "time_us": layer.time_us(profile),
        "device_us": sum(device_us),
        "cycles": sum(part.cycles for part in parts),
        "bytes": sum(part.bytes for part in parts),
        "bound": parts[longest].bound,
        "terms": terms | {"host_us": layer.host_us(profile, device_us)},
    }
    if layer.measured_us is not None:
        row |= {"measured_us": layer.measured_us, "error": row["time_us"] / layer.measured_us - 1}
    return row


def layers_text(profile: Profile, layers: list[Layer], rows: list[dict[str, Any]]) -> list[str]:
    errors = [abs(row["error"]) for row in rows if "error" in row]
    others = [name for name in rows[0]["terms"] if name not in (*_FIXED_TERMS, *_USUAL_TERMS)]
    shown = [*_USUAL_TERMS, *(name for name in others if any(row["terms"][name] for row in rows))]
    headings = ["Layer", "Time", "Bound", "Fixed", *(name.removesuffix("_us").capitalize() for name in shown)]
    body = []
    for row in rows:
        terms = row["terms"]
        parts = sum(terms[name] for name in _FIXED_TERMS), *(terms[name] for name in shown)
        cells = [row["name"], f"{row['time_us']:.2f}", row["bound"], *(f"{part:.2f}" for part in parts)]
        if errors:
            cells += [f"{row['measured_us']:.2f}", f"{row['error']:+.0%}"] if "error" in row else ["", ""]
        body.append(cells)
    if errors:
        headings += ["Measured", "Error"]
    footer = ["Total", f"{sum(row['time_us'] for row in rows):.2f}"] + [""] * (len(headings) - 2)

    kinds = {(layer.timing or profile.calibration.timing, layer.repeats > 1) for layer in layers}
    covers = "each row as it was timed"
    if kinds == {("call", False)}:
        covers = "a call and a wait for it"
    elif all(timing == "device" for timing, _ in kinds):
        covers = "device time"
    lines = [f"Estimates in us on {profile.name}: {covers}", "", *table(headings, body, footer, left=[2])]
    if errors:
        lines += [
            "",
            f"Against the measured times: mean error {sum(errors) / len(errors):.1%}, worst {max(errors):.1%}",
        ]
    return [*lines, "", *wrapped(_trust_text(profile, layers))]


def _trust_text(profile: Profile, layers: list[Layer]) -> str:
    totals = TrustTotals(profile.checked)
    for layer in layers:
        for record, cost in zip(layer.records, layer.estimates(profile)):
            totals.add(record, cost)
    return totals.trust().text
