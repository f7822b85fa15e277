"""Makes random calls, valid and not, on a simulation and on the model, and holds the one to the other."""

import random
from collections import Counter

import numpy as np

import xpusim
from tests.device.model import Argument, Memory, Order, Timeline, judge
from tests.support import malloc, ok
from xpusim import runtime
from xpusim.device.memory.addresses import slot_of

XDNN_REFUSAL, RUNTIME_REFUSAL = 1, -707


class Machine:
    """The state that both sides share, and the comparisons. The calls are in `test_state_machine`."""

    def __init__(self, simulation, checks, seed):
        self.simulation, self.checks, self.random = simulation, checks, random.Random(seed)
        self.page_bytes = simulation.profile.memory.page_bytes
        self.order, self.device = Order(), 0
        self.defaults = [Timeline(None, 0), Timeline(None, 1)]
        self.streams, self.events = [], []
        self.memories, self.raw, self.tensors, self.blocks = [], [], {}, []
        self.places = []
        """(memory, offset, whether a pointer may stray from there) for all that was ever handed out."""
        self.may_leak = set()
        self.downloads, self.uploads, self.spoiled_uploads = [], [], set()
        self.counted, self.seen = Counter(), set()
        self.before = None

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, things, is_live=lambda thing: thing.live):
        """Mostly a live one."""
        live = [thing for thing in things if is_live(thing)]
        return self.random.choice(live if live and self.chance(0.95) else things)

    def add_memory(self, address, size, device):
        assert address % 64 == 0
        assert all(memory.address != address for memory in self.memories)
        self.memories.append(Memory(address, size, device))
        return self.memories[-1]

    def allocate(self, size):
        memory = self.add_memory(malloc(size), size, self.device)
        self.raw.append(memory)
        self.may_leak.add(memory)
        self.places.append((memory, 0, True))

    def values(self, size):
        return np.array([self.random.randint(-9, 9) for _ in range(size // 4 + 1)], "f4").view(np.uint8)[:size]

    def argument(self, name, use, size, element, device, beside=None):
        if self.chance(0.02):
            value = self.random.choice([None, np.zeros(64, np.float32)])
            return Argument(name, use, size, element, device, value)
        if beside and beside.memory and self.chance(0.2):
            memory, offset = beside.memory, beside.offset + self.random.choice([0, 0, 4]) * (beside.offset % 64 < 8)
        else:
            memory, offset, may_stray = self.pick(self.places, lambda at: at[0].live and at[0].device == device)
            offset += self.random.choice([0] * 12 + [4, 8, 2] + [16, 16, 32, 32, 60] * may_stray)
            if may_stray and self.chance(0.02):
                offset = self.random.choice([-4, self.page_bytes])
        return Argument(name, use, size, element, device, memory.address + offset, memory, offset)

    def stream(self, verdict, name, device):
        stream = self.pick([self.defaults[device], *self.streams], lambda one: one.live and one.device == device)
        return self.handle(verdict, name, stream)

    def handle(self, verdict, name, timeline):
        if not timeline.live:
            verdict.add("invalid-handle", name, fatal=True)
        return timeline

    def goes_on(self, code, verdict, refusal=RUNTIME_REFUSAL, arguments=(), may_coincide=True):
        """Check the call's code. If it must be refused, check too that it says why and has changed nothing."""
        judge(verdict, arguments, self.page_bytes, may_coincide)
        if not (verdict.fatal or (verdict.errors and self.checks == "strict")):
            ok(code)
            return True
        assert code == refusal, verdict
        assert xpusim.last_error()
        found = self.new_findings()
        assert found <= self.graded(verdict.errors)
        assert found or verdict.null or self.checks == "off"
        assert self.snapshot() == self.before
        return False

    def expect(self, errors=(), warnings=()):
        """The findings of a call that went on, with those that its wait brings to light."""
        ended, errors = self.order.ended(), set(errors)
        if self.spoiled_uploads & ended:
            errors.add(("race", "src"))
        self.spoiled_uploads -= ended
        assert self.new_findings() == self.graded(errors) | self.graded(warnings, "warning")

    def graded(self, findings, severity="error"):
        severity = severity if self.checks == "strict" else "warning"
        return {(kind, name, severity) for kind, name in findings if self.checks != "off"}

    def new_findings(self):
        counted = Counter()
        for finding in self.simulation.findings:
            counted[finding.kind, finding.argument, finding.severity] += finding.count
        new, self.counted = set(counted - self.counted), counted
        self.seen |= {kind for kind, _, _ in new}
        return new

    def buffer(self, memory):
        """A look inside, since a copy to the host would add order that the program lacks."""
        return self.simulation._state.memory.live[slot_of(memory.address)]

    def snapshot(self):
        return self.simulation._state.trace.position, [self.simulation.memory_stats(device) for device in (0, 1)]

    def check_state(self):
        live = [memory for memory in self.memories if memory.live]
        for device in (0, 1):
            assert self.simulation.memory_stats(device).allocations == sum(one.device == device for one in live)
        for memory in live:
            buffer, written = self.buffer(memory), np.zeros_like(memory.written)
            for start, stop in buffer.written.runs():
                written[start:stop] = True
                assert buffer.contents()[start:stop].tobytes() == memory.data[start:stop].tobytes()
            assert written.tobytes() == memory.written.tobytes()
        ended = self.order.ended()
        for node, host, data, specified in self.downloads:
            assert (host == data)[specified].all() if node in ended else (host == 0xFF).all()
        self.downloads = [download for download in self.downloads if download[0] not in ended]
        self.uploads = [upload for upload in self.uploads if upload[0] not in ended]
        assert runtime.xpu_current_device() == (0, self.device)
        self.before = self.snapshot()
