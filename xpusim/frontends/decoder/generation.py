"""Running a model with values."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xpusim import bkcl, runtime
from xpusim.device.calls import check
from xpusim.device.session import current_simulation, span
from xpusim.frontends.decoder.card import Card, Pass
from xpusim.frontends.decoder.checkpoint import Checkpoint
from xpusim.frontends.decoder.keys import Config
from xpusim.frontends.decoder.model import read_model
from xpusim.frontends.decoder.server import PASS_TOKENS, Server, checked_load, prompt_pass
from xpusim.frontends.decoder.shard import Load, Shard, shard_of
from xpusim.schema.errors import InvalidArgument


class Generated(NamedTuple):
    tokens: np.ndarray
    """[batch, count], without the prompts."""
    logits: np.ndarray | None
    """[batch, count, vocabulary] in float32, if they were asked for."""


def generate(
    config: Config,
    arrays: Mapping[str, ArrayLike],
    prompts: ArrayLike,
    count: int,
    *,
    cards: int = 1,
    weights: str | None = None,
    pass_tokens: int = PASS_TOKENS,
    keep_logits: bool = False,
) -> Generated:
    """Continue each prompt with its likeliest `count` tokens, on the first `cards` devices of the current simulation.

    `config` is a `config.json`, its folder or its contents. `arrays` are the model's weights by their Hugging Face
    names, and `weights` is the type to hold them in. `prompts` are token ids, [batch, length], of which at most
    `pass_tokens` go through the model at once. No token ends a sequence.
    """
    model = read_model(config)
    if model.rotary.frequencies is None:
        raise InvalidArgument(f"a model whose rope_type is {model.rotary.kind} can be sized, but not run with values")
    shard = shard_of(model, current_simulation().profile, cards, weights)
    ids = _checked_ids(prompts, model.vocabulary)
    load = checked_load(len(ids), ids.shape[1], count, pass_tokens)
    tokens = np.empty((load.batch, count), np.int64)
    logits = np.empty((load.batch, count, model.vocabulary), np.float32) if keep_logits else None

    def run(part: Pass, given: np.ndarray) -> None:
        if (chosen := server.run(part, given)) is not None:
            place = slice(part.first_sequence, part.first_sequence + part.sequences), part.stop - load.prompt
            tokens[place] = chosen
            if logits is not None:
                scores = server.cards[0].tensors["logits"]
                logits[place] = scores.view([part.sequences, scores.shape[1]]).numpy()[:, : model.vocabulary]

    with _serving(shard, load, arrays) as server:
        with span("prefill"):
            for first in range(0, load.batch, load.pass_sequences):
                for start in range(0, load.prompt, load.pass_positions):
                    part = prompt_pass(load, first, start)
                    run(part, ids[first : first + part.sequences, start : part.stop])
        for step in range(count - 1):
            with span("decode"):
                run(Pass(0, load.batch, load.prompt + step, 1), tokens[:, step])
    return Generated(tokens, logits)


def _checked_ids(prompts: ArrayLike, vocabulary: int) -> np.ndarray:
    try:
        ids = np.asarray(prompts)
    except ValueError:
        raise InvalidArgument("the prompts must all have the same length") from None
    if ids.ndim != 2 or not ids.size or ids.dtype.kind not in "iu":
        raise InvalidArgument(f"prompts is {list(ids.shape)} of {ids.dtype}; it must be [batch, length] of token ids")
    if (outside := ids[(ids < 0) | (ids >= vocabulary)]).size:
        raise InvalidArgument(f"the prompts hold the token {outside[0]}, but vocab_size is {vocabulary}")
    return ids


@contextlib.contextmanager
def _serving(shard: Shard, load: Load, arrays: Mapping[str, ArrayLike]) -> Iterator[Server]:
    if shard.cards > (present := runtime.xpu_device_count()[1] or 0):
        raise InvalidArgument(f"cards is {shard.cards}, but the simulation's device_count is {present}")
    with contextlib.ExitStack() as ending:
        ending.callback(runtime.xpu_set_device, runtime.xpu_current_device()[1] or 0)
        with span("load"):
            cards = [_loaded_card(shard, load, arrays, rank) for rank in range(shard.cards)]
        communicators: list[Any] = []
        if shard.cards > 1:
            code, made = bkcl.bkcl_comm_init_all(shard.cards, list(range(shard.cards)))
            check(code)
            communicators += made or []
        for communicator in communicators:
            ending.callback(bkcl.bkcl_destroy_context, communicator)
        yield Server(cards, communicators)


def _loaded_card(shard: Shard, load: Load, arrays: Mapping[str, ArrayLike], rank: int) -> Card:
    check(runtime.xpu_set_device(rank))
    card = Card(shard, load, current_simulation().profile, rank)
    card.upload_constants()
    for name, values in Checkpoint(arrays, shard, rank).tensors():
        card.upload(name, values)
    return card
