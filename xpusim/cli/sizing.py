"""What `xpusim estimate` prints for a language model."""

from xpusim.analysis.render.formatting import byte_size, duration, percent, table, wrapped
from xpusim.frontends.decoder import Sizing
from xpusim.schema.profile import Profile

_FIGURES = {
    "first_token_ms": "Time to the first token",
    "token_ms": "Time for each later token",
    "tokens_per_s": "Generated tokens/s",
    "total_tokens_per_s": "Tokens/s, prompts too",
}


def sizing_text(sizing: Sizing, profile: Profile) -> list[str]:
    unit = "card" if profile.api.devices_per_card == 1 else "device"
    verdict = "It fits: an estimated" if sizing.fits else "It does not fit: it needs an estimated"
    lines = [
        f"Estimates for {sizing.model_type} on {sizing.device_count} x {profile.name}, "
        f"with {sizing.weights} weights and {sizing.activations} activations",
        f"Batch {sizing.batch}, with {sizing.prompt} tokens in and {sizing.generate} out for each sequence",
        "",
        f"{verdict} {byte_size(sizing.peak_bytes)} ({sizing.peak_bytes:,} bytes) on each {unit}, "
        f"which has {byte_size(sizing.capacity_bytes)}",
        f"Weights {byte_size(sizing.weight_bytes)}, KV cache {byte_size(sizing.kv_cache_bytes)}, "
        f"activations {byte_size(sizing.activation_bytes)} for {sizing.pass_tokens} prompt tokens at a time",
    ]
    if sizing.fits:
        rows = [_row(sizing, key) for key in _FIGURES]
        lines += ["", *table(["Figure", "Estimate", "Hardware bound", "Reached", "Bound by"], rows, left=[4])]
        return [*lines, "", *wrapped(sizing.trust.text if sizing.trust else "")]
    if sizing.peak_bytes <= sizing.capacity_bytes:
        lines.append("There are enough bytes, but each tensor must lie inside one of the memory's regions")
    if sizing.fewest_cards:
        advice = f"For their times, run this again with --device-count {sizing.fewest_cards}"
        return [*lines, f"The fewest {unit}s that would do: {sizing.fewest_cards}", advice]
    return [*lines, f"No number of {unit}s that its heads can be split over would do"]


def _row(sizing: Sizing, key: str) -> list[str]:
    value, bound = getattr(sizing, key), sizing.bounds[key]
    if key in sizing.bound_by:
        times = duration(value * 1e3), duration(bound * 1e3)
        return [_FIGURES[key], *times, percent(bound, value), sizing.bound_by[key]]
    return [_FIGURES[key], f"{value:,.1f}", f"{bound:,.1f}", percent(value, bound), ""]
