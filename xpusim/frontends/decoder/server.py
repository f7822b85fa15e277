"""A pass through the whole model, on cards that one thread drives, with the collectives between its parts."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from xpusim import bkcl, runtime
from xpusim.device.calls import check
from xpusim.device.sites import within
from xpusim.frontends.decoder.card import Card, Pass
from xpusim.frontends.decoder.model import MOST_POSITIONS
from xpusim.frontends.decoder.shard import Load
from xpusim.schema.errors import InvalidArgument

PASS_TOKENS = 8192
"""Enough to keep the matrix units busy. More would only take memory."""
_LARGEST_BATCH = 1 << 14
_BKCL_TYPES = {"float32": bkcl.BKCL_FLOAT, "float16": bkcl.BKCL_FLOAT16, "bfloat16": bkcl.BKCL_BFLOAT16}


class Server:
    """Card i is on device i. A timing-only run may give just the first, with a communicator that plays it alone."""

    def __init__(self, cards: Sequence[Card], communicators: Sequence[Any]) -> None:
        self.cards, self._communicators = cards, communicators
        self._shard = cards[0].shard
        self._type = _BKCL_TYPES[self._shard.dtype]

    def run(self, tokens: Pass, ids: np.ndarray) -> np.ndarray | None:
        """The next token of each sequence, unless more of its prompt is to come."""
        with within("embedding"):
            for card in self._each_card():
                card.embed(ids)
            self._sum("residual", tokens.rows)
        for index in range(len(self._shard.model.layers)):
            with within("attention"):
                for card in self._each_card():
                    card.attend(index, tokens)
                self._sum("hidden", tokens.rows)
            with within("feed-forward"):
                for card in self._each_card():
                    card.feed_forward(index, tokens.rows)
                self._sum("hidden", tokens.rows)
        if tokens.stop < self.cards[0].load.prompt:
            return None
        with within("logits"):
            for card in self._each_card():
                card.score(tokens)
            self._gather_logits(tokens.sequences)
            check(runtime.xpu_set_device(0))
            self.cards[0].choose(tokens.sequences)
            return self.cards[0].tensors["tokens"].view([tokens.sequences]).numpy()

    def _each_card(self) -> Iterator[Card]:
        for card in self.cards:
            if len(self.cards) > 1:
                check(runtime.xpu_set_device(card.rank))
            yield card

    def _sum(self, name: str, rows: int) -> None:
        count = rows * self._shard.model.hidden
        with self._group():
            for communicator, card in zip(self._communicators, self._each_card()):
                data = card.tensors[name]
                check(bkcl.bkcl_all_reduce(communicator, data, data, count, self._type, bkcl.BKCL_ADD, None))

    def _gather_logits(self, sequences: int) -> None:
        count = sequences * self._shard.vocabulary
        with self._group():
            for communicator, card in zip(self._communicators, self._each_card()):
                part, whole = card.tensors["logits"], card.tensors["gathered_logits"]
                check(bkcl.bkcl_all_gather(communicator, part, count, whole, self._type, None))

    @contextlib.contextmanager
    def _group(self) -> Iterator[None]:
        if len(self.cards) == 1:
            yield
            return
        check(bkcl.bkcl_group_start())
        try:
            yield
        finally:
            code = bkcl.bkcl_group_end()
        check(code)


def checked_load(batch: int, prompt: int, generate: int, pass_tokens: int = PASS_TOKENS) -> Load:
    sizes = batch, prompt, generate, pass_tokens
    for name, size in zip(Load._fields, sizes):
        most = _LARGEST_BATCH if name == "batch" else MOST_POSITIONS
        if not (isinstance(size, int | np.integer) and 1 <= size <= most):
            raise InvalidArgument(f"{name} is {size!r}; it must be a whole number from 1 to {most:,}")
    return Load(*map(int, sizes))


def prompt_pass(load: Load, first_sequence: int, start: int) -> Pass:
    sequences = min(load.pass_sequences, load.batch - first_sequence)
    return Pass(first_sequence, sequences, start, min(load.pass_positions, load.prompt - start))
