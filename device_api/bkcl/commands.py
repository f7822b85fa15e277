"""A collective as a command: it posts its data when it is submitted, and its result arrives later."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from msgspec.structs import replace

from xpusim.checks.faults import flip_bit
from xpusim.checks.races import check_group
from xpusim.checks.unwritten import Holes, labelled_holes, mark_holes, unwritten_runs
from xpusim.device.calls import Call, Refused
from xpusim.device.in_flight import InFlight, finish_before
from xpusim.device.issuer import issuer
from xpusim.device.memory import small_values
from xpusim.device.memory.addresses import slot_of
from xpusim.device.memory.claim import Claim
from xpusim.device.streams import Stream
from xpusim.device.submit import Command, submit
from xpusim.device_api.bkcl.communicators import Communicator, Library
from xpusim.device_api.bkcl.constants import DTYPE_NAMES
from xpusim.device_api.bkcl.posts import Failure, Outcome, Post, Result
from xpusim.schema.records import Collective
from xpusim.trace.writer import encode

_SENT_UNWRITTEN = {1: ("the buffer that a rank sent",)}


class CollectiveCommand(Command):
    sources: Sequence[Claim]
    """What it sends, joined in this order. What it receives is split among `outputs` in the same way."""
    communicator: Communicator
    stream: Stream
    origin: Call
    """The call that made it, which in a group is not the one that posts it."""
    post: Post
    pointers: Sequence[Any]
    """The pointer arguments, kept so that a tensor among them is not collected while its group is open."""
    group: int = 0
    outcome: Future[Outcome] | None = None
    flip: tuple[int, int] | None = None

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        if self.group and self.communicator.has_left:
            call.refuse("invalid-handle", "comm", "comm was destroyed before bkcl_group_end posted the call")
        for claim in self.touched:
            if not _is_live(call, claim):
                what = f"{claim.extent.name} was freed before bkcl_group_end posted the call"
                call.refuse("use-after-free", claim.extent.name, what, claim.buffer.describe())
        sequences, counter = self.communicator.sequences, (self.post.ends, self.post.kind == "recv")
        self.post = replace(self.post, sequence=sequences[counter])
        sequences[counter] += 1
        sent = self._timing_only_values() if call.state.settings.timing_only else self._values()
        self.outcome = self.communicator.exchange.post(replace(self.post, data=sent.data, unwritten=sent.unwritten))
        if not call.state.settings.timing_only:
            for claim in self.outputs:
                claim.buffer.poison(unwritten_runs(claim))
        return ()

    def flip_result(self, touched_byte: int, mask: int) -> None:
        """It has to wait for the delivery, which would overwrite the bit."""
        self.flip = touched_byte, mask

    def _values(self) -> Result:
        gaps = [unwritten_runs(claim) for claim in self.sources]
        data = b"".join(claim.contents().data for claim in self.sources)
        if not any(gaps) or self.post.op is not None:
            return Result(data)
        flags = [np.zeros(claim.extent.span, np.uint8) for claim in self.sources]
        for claim, runs, flag in zip(self.sources, gaps, flags):
            for start, stop in runs:
                flag[start - claim.offset : stop - claim.offset] = 1
        return Result(data, np.concatenate(flags).tobytes())

    def _timing_only_values(self) -> Result:
        """What a timing-only run sends. Only small data moves, and only integers are combined."""
        computes_floats = self.post.op is not None and "float" in DTYPE_NAMES[self.post.type]
        is_small = all(map(small_values.is_kept, self.outputs)) and all(map(small_values.is_exact, self.sources))
        if computes_floats or not is_small:
            return Result()
        return Result(b"".join(small_values.inside(claim).data for claim in self.sources))

    def record(self, call: Call, stream: Stream) -> bytes:
        post, exchange = self.post, self.communicator.exchange
        sizes = [sum(claim.extent.span for claim in claims) for claims in (self.sources, self.outputs)]
        here = exchange.ranks_here
        return encode(
            Collective(
                *(call.name, stream.device, stream.id, call.site),
                kind=post.kind,
                communicator=exchange.key,
                rank=exchange.rank,
                ranks=exchange.ranks,
                sequence=post.sequence,
                bytes=max(sizes),
                operands=tuple(map(Claim.access, self.touched)),
                parts_here=1 + (post.peer in here) if post.is_between_two else len(here),
                peer=post.peer,
                group=self.group,
                stride=exchange.stride,
                dtype="" if post.kind == "barrier" else DTYPE_NAMES[post.type],
                frontend=issuer.frontend,
                host=call.state.thread.host,
            )
        )

    def await_outcome(self, call: Call) -> None:
        assert self.outcome is not None
        outcome = self.communicator.wait(call, self.outcome, f"waits in {self.post}")
        if not self.outcome.done():
            self.outcome = Future()
            self.outcome.set_result(outcome)

    def deliver(self, call: Call) -> Refused | None:
        assert self.outcome is not None
        result = self.outcome.result()
        if isinstance(result, Failure):
            return self.communicator.refusal(call, self.origin, result)
        start = 0
        for claim in self.outputs:
            piece = slice(start, start := start + claim.extent.span)
            if _is_live(call, claim):
                self._write(call, claim, result, piece)
        if self.flip and _is_live(call, self.outputs[0]):
            flip_bit(self.outputs[0], *self.flip)
        return None

    def _write(self, call: Call, claim: Claim, result: Result, piece: slice) -> None:
        claim.buffer.version += 1
        # A rank that plays alone, or with timing-only ranks, is sent nothing.
        data = np.frombuffer(result.data, np.uint8)[piece] if result.data else None
        if not call.state.settings.timing_only:
            claim.contents()[:] = 0 if data is None else data
        elif data is None or not small_values.is_kept(claim):
            small_values.lose(claim)
        else:
            small_values.inside(claim)[:] = data
            small_values.mark(claim, exact=True)
        if result.unwritten:
            for holes in labelled_holes(claim, np.frombuffer(result.unwritten, np.uint8)[piece], _SENT_UNWRITTEN):
                mark_holes(holes)


def issue(call: Call, command: CollectiveCommand) -> None:
    """Post the command now or, inside a group, when the group ends."""
    library = call.state.part(Library)
    if library.group.depth:
        library.group.commands.append(command)
        library.unposted.add(command)
    else:
        post_together(call, [command])


def post_together(call: Call, commands: Sequence[CollectiveCommand], group: int = 0) -> None:
    """Post the commands so that none waits for another. One that is refused does not hold up the rest."""
    for command in commands:
        command.communicator.await_assembly(call, command.origin, f"waits in {command.post}")
        finish_before(call, command.stream)
    posted, refusals = [], []
    for command in commands:
        command.group = group
        try:
            ticket = submit(command.origin, command.stream, command)
        except Refused as refusal:
            refusals.append(refusal)
            continue
        if command.outcome is not None:
            posted.append((ticket, command))
    call.state.in_flight += [
        InFlight(ticket, command.communicator, command.await_outcome, command.deliver) for ticket, command in posted
    ]
    if group:
        check_group([(command.origin, command.stream, command.touched) for _, command in posted])
    if refusals:
        raise refusals[0]


def _is_live(call: Call, claim: Claim) -> bool:
    return call.state.memory.live.get(slot_of(claim.buffer.address)) is claim.buffer
