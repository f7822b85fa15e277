"""Whether a model fits and how fast it would serve, from a timing-only run of one card."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from xpusim import bkcl, runtime
from xpusim.analysis.report import Trust
from xpusim.device import sites
from xpusim.device.calls import check
from xpusim.device.current import start_block
from xpusim.device.session import Simulation, span
from xpusim.device.settings import DEFAULT_DEVICE
from xpusim.frontends.decoder.bounds import first_token_bound, token_bound
from xpusim.frontends.decoder.card import Card, Pass
from xpusim.frontends.decoder.keys import Config
from xpusim.frontends.decoder.model import Model, read_model
from xpusim.frontends.decoder.server import PASS_TOKENS, Server, checked_load, prompt_pass
from xpusim.frontends.decoder.shard import Load, Shard, TensorSpec, card_counts, shard_of
from xpusim.frontends.decoder.trust import serving_trust
from xpusim.schema.codes import XPUError_t
from xpusim.schema.errors import XpuError
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import Device, load_profile
from xpusim.schema.text import printable

_PASS_SIZES = [PASS_TOKENS >> halvings for halvings in range(6)]


class Speed(NamedTuple):
    first_token_ms: float
    token_ms: float
    tokens_per_s: float
    total_tokens_per_s: float


class Sizing(msgspec.Struct, frozen=True, kw_only=True):
    """Bytes are those of each card, in whole pages. Every time and rate is an estimate, or None if it does not fit."""

    model_type: str
    device: str
    device_count: int
    weights: str
    activations: str
    batch: int
    prompt: int
    generate: int
    fits: bool
    peak_bytes: int
    """If it does not fit, what it would need with the smallest passes."""
    capacity_bytes: int
    weight_bytes: int
    kv_cache_bytes: int
    activation_bytes: int
    pass_tokens: int
    """How many tokens of the prompts go through the model at once."""
    fewest_cards: int | None = None
    """If it does not fit, the fewest on which it would, if there are any."""
    first_token_ms: float | None = None
    """Until every sequence of the batch has its first token."""
    token_ms: float | None = None
    """The mean of the later steps, each of which gives every sequence a token."""
    tokens_per_s: float | None = None
    """Generated tokens over the whole time, that of the prompts included."""
    total_tokens_per_s: float | None = None
    """The same, counting the prompts' tokens too."""
    bounds: dict[str, float] = {}
    """The best that the peak rates allow for each of those four."""
    bound_by: dict[str, str] = {}
    """For the two times, which peak rate that is: `matrix` or `memory`."""
    warnings: tuple[str, ...] = ()
    trust: Trust | None = None
    """How far to trust the times, if there are any."""


def estimate(
    config: Config,
    device: Device = DEFAULT_DEVICE,
    *,
    batch: int,
    prompt: int,
    generate: int,
    cards: int = 1,
    weights: str | None = None,
    trace: str | os.PathLike[str] | None = None,
) -> Sizing:
    """Size `batch` requests, each of `prompt` tokens in and `generate` out, with the model split over `cards` devices.

    `config` is a `config.json`, its folder or its contents, and `device` is as for `simulate`. The `trace` has the
    passes that were sampled, in spans named `prefill` and `decode`. A model that does not fit writes none.
    """
    model, profile, load = read_model(config), load_profile(device), checked_load(batch, prompt, generate)
    shard = shard_of(model, profile, cards, weights)
    fitting = _fitting_load(shard, load, profile)
    load = fitting or load._replace(pass_tokens=_PASS_SIZES[-1])
    kinds = shard.weights(), shard.caches(load), shard.activations(load, profile)
    held = [_paged(specs, profile) for specs in kinds]
    sizing = Sizing(
        model_type=model.family,
        device=profile.name,
        device_count=shard.cards,
        weights=shard.weight_type,
        activations=shard.dtype,
        batch=load.batch,
        prompt=load.prompt,
        generate=load.generate,
        fits=fitting is not None,
        peak_bytes=sum(held),
        capacity_bytes=sum(profile.memory.regions),
        weight_bytes=held[0],
        kv_cache_bytes=held[1],
        activation_bytes=held[2],
        pass_tokens=load.pass_sequences * load.pass_positions,
        warnings=_warnings(model, load),
    )
    if fitting is None:
        others = (shard_of(model, profile, count, weights) for count in card_counts(model) if count > cards)
        fewest = next((other.cards for other in others if _fitting_load(other, load, profile)), None)
        return msgspec.structs.replace(sizing, fewest_cards=fewest)
    with _timing_only(profile, trace) as simulation, sites.standing_for(model.source):
        speed = _speed(load, *_sampled_times_ms(simulation, shard, load))
        peak_bytes = simulation.memory_stats().peak
        trust = serving_trust(speed.first_token_ms, (load.generate - 1) * speed.token_ms)
    first, later = first_token_bound(shard, load, profile), token_bound(shard, load, profile)
    return msgspec.structs.replace(
        sizing,
        peak_bytes=peak_bytes,
        **speed._asdict(),
        bounds=_speed(load, first.time_ms, later.time_ms)._asdict(),
        bound_by={"first_token_ms": first.cause, "token_ms": later.cause},
        trust=trust,
    )


def _timing_only(profile: Profile, trace: str | os.PathLike[str] | None) -> Simulation:
    """Nothing writes the weights, or the keys of the steps between samples, so the checks are off.

    The card is none of this machine's, so `XPU_VISIBLE_DEVICES` must not hide it.
    """
    card = dict(device=profile, device_count=1, visible=(0,), faults=())
    return Simulation(start_block(dict(card, timing_only=True, checks="off", trace=trace, precision=False)))


def _paged(specs: Mapping[str, TensorSpec], profile: Profile) -> int:
    page = profile.memory.page_bytes
    return sum(-(-spec.nbytes // page) * page for spec in specs.values())


def _fitting_load(shard: Shard, load: Load, profile: Profile) -> Load | None:
    """The load with the largest passes for which the device's allocator finds room, or None if none fits."""
    room = sum(profile.memory.regions) - _paged(shard.weights() | shard.caches(load), profile)
    for tokens in _PASS_SIZES:
        tried = load._replace(pass_tokens=tokens)
        if _paged(shard.activations(tried, profile), profile) > room:
            continue
        with _timing_only(profile, os.devnull):  # With no trace, it would take that of XPUSIM_TRACE.
            try:
                Card(shard, tried, profile, 0)
                return tried
            except XpuError as error:
                if abs(error.code) != XPUError_t.XPUERR_NOMEM:
                    raise
    return None


def _sampled_times_ms(simulation: Simulation, shard: Shard, load: Load) -> tuple[float, float]:
    """The time of all the prompts, and that of the mean later step."""
    communicators: list[Any] = []
    if shard.cards > 1:
        code, communicator = bkcl.init_rank_alone(0, shard.cards)
        check(code)
        communicators.append(communicator)
    server = Server([Card(shard, load, simulation.profile, 0)], communicators)
    windows = {layer.window for layer in shard.model.layers}

    def time_ms(phase: str, tokens: Pass) -> float:
        start_us = simulation.now_us
        with span(phase), span(f"{tokens.sequences} x {tokens.positions} tokens at {tokens.start}"):
            if server.run(tokens, np.zeros(tokens.rows, np.int32)) is None:
                check(runtime.xpu_wait())
        return (simulation.now_us - start_us) / 1e3

    def prompts_ms(first_sequence: int) -> float:
        def pass_ms(start: int) -> float:
            return time_ms("prefill", prompt_pass(load, first_sequence, start))

        starts = range(0, load.prompt, load.pass_positions)
        return _sum_of_samples(pass_ms, starts[:-1], windows) + pass_ms(starts[-1])

    whole_groups, left_over = divmod(load.batch, load.pass_sequences)
    first_ms = whole_groups * prompts_ms(0) + (prompts_ms(load.batch - left_over) if left_over else 0)
    steps = range(load.prompt, load.prompt + max(load.generate - 1, 1))
    later_ms = _sum_of_samples(lambda start: time_ms("decode", Pass(0, load.batch, start, 1)), steps, windows)
    for communicator in communicators:
        check(bkcl.bkcl_destroy_context(communicator))
    return first_ms, later_ms / len(steps)


def _sum_of_samples(cost: Callable[[int], float], positions: range, bends: Iterable[int]) -> float:
    """The sum of `cost` over `positions`, along straight lines between its ends, its middle and where it bends."""
    if not positions:
        return 0.0
    last = len(positions) - 1
    at_bends = (-(-(bend - positions.start) // positions.step) for bend in bends)
    indexes = sorted({0, last // 2, last, *(index for index in at_bends if 0 < index < last)})
    costs = {index: cost(positions[index]) for index in indexes}
    between = sum((costs[low] + costs[high]) / 2 * (high - low) for low, high in itertools.pairwise(indexes))
    return between + (costs[0] + costs[last]) / 2


def _speed(load: Load, first_token_ms: float, token_ms: float) -> Speed:
    requests_per_s = load.batch * 1e3 / (first_token_ms + (load.generate - 1) * token_ms)
    return Speed(first_token_ms, token_ms, requests_per_s * load.generate, requests_per_s * load.context)


def _warnings(model: Model, load: Load) -> tuple[str, ...]:
    warnings = []
    if unknown := ", ".join(model.unknown_keys):
        warnings.append(f"these keys are not known, and are taken not to change the work: {unknown}")
    if 0 < model.trained_length < load.context:
        warnings.append(f"a sequence has {load.context} tokens, but max_position_embeddings is {model.trained_length}")
    return tuple(printable(f"{model.source}: {warning}") for warning in warnings)
