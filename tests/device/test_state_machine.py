"""Seeded random programs against the model: right codes, right findings, right data, and refusals change nothing."""

import numpy as np
import pytest

import xpusim
from tests.device.machine import XDNN_REFUSAL, Machine
from tests.device.model import Timeline, Verdict
from tests.support import ok
from xpusim import runtime, xdnn
from xpusim.checks.findings import HOST_ERROR_KINDS
from xpusim.runtime import XPU_DEVICE_TO_DEVICE, XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE

PROGRAMS, STEPS = 40, 200
SIZES = (32, 64, 100, 128)
WORKSPACE_BYTES = 512


class Program(Machine):
    def start(self):
        """Device 1's guards carve a workspace, and device 0's the default one."""
        self.contexts, self.guards, self.launches = {}, {0: [], 1: []}, []
        for self.device in (1, 0):
            ok(runtime.xpu_set_device(self.device))
            self.contexts[self.device] = xdnn.Context()
            self.allocate(128)
            self.create_stream()
        self.create_event()
        self.default_workspace_touches = []
        ok(runtime.xpu_set_device(1))
        self.workspace_tensor = xpusim.empty(WORKSPACE_BYTES, np.uint8)
        self.workspace = self.add_memory(self.workspace_tensor.ptr, WORKSPACE_BYTES, 1)
        ok(self.contexts[1]._gm_mgr.set(self.workspace_tensor, WORKSPACE_BYTES))
        ok(runtime.xpu_set_device(0))

    def set_device(self):
        self.device = self.random.randrange(2)
        ok(runtime.xpu_set_device(self.device))

    def malloc(self):
        self.allocate(self.random.choice(SIZES))

    def free(self):
        memory, verdict = self.random.choice(self.raw), Verdict()
        pointer = self.random.choice([memory.address] * 5 + [memory.address + 4 * memory.live, None, np.zeros(4)])
        frees = isinstance(pointer, int) and pointer == memory.address and memory.live
        if frees and memory.device != self.device:
            verdict.add("wrong-device", "ptr")
        elif not frees and pointer is not None:
            verdict.add("double-free" if isinstance(pointer, int) and not memory.live else "invalid-free", "ptr")
        if frees:
            self.may_leak.discard(memory)
        if self.goes_on(runtime.xpu_free(pointer), verdict):
            if frees:
                self.order.host_waits(self.defaults[memory.device])
                memory.live = False
            self.expect(verdict.errors | ({("race", "ptr")} if frees and self.order.in_use(memory) else set()))

    def make_tensor(self):
        tensor = xpusim.empty(size := self.random.choice(SIZES), np.uint8)
        memory = self.add_memory(tensor.ptr, size, self.device)
        self.tensors[memory] = tensor
        self.places.append((memory, 0, True))

    def drop_tensor(self):
        if self.tensors:
            memory = self.random.choice(list(self.tensors))
            del self.tensors[memory]
            memory.live = False

    def take_scratch(self):
        guards, size = self.guards[self.device], self.random.choice((16, 32, 100))
        if not guards or self.chance(0.5):
            guards.append((xdnn.ctx_guard(self.contexts[self.device]), []))
        guard, held = guards[-1]
        address = guard.alloc[np.int8](size)
        offset = address - self.workspace.address
        if 0 <= offset < WORKSPACE_BYTES:
            assert offset % 64 == 0
            assert not any(block and block.live for block in self.workspace.block_of[offset : offset + size])
            held.append((self.workspace, self.workspace.mark(offset, size)))
            # Past the scratch's end come padding bytes, which no pointer here starts in.
            self.places.append((self.workspace, offset, False))
        else:
            memory = self.add_memory(address, size, self.device)
            if self.device == 0:
                memory.touches = self.default_workspace_touches
                memory.base = sum(-(-live.size // 64) * 64 for _, scratch in guards for live, _ in scratch)
            held.append((memory, None))
            self.places.append((memory, 0, True))

    def end_guard(self):
        if guards := self.guards[self.random.randrange(2)]:
            guard, held = guards.pop()
            guard.__exit__()
            for memory, block in held:
                if block:
                    block.live = False
                else:
                    memory.live = False

    def mark_block(self):
        memory, start, size = self.pick(self.raw), self.random.choice((0, 16, 32, 64)), self.random.choice((16, 32))
        if not memory.live or start + size > memory.size:
            return
        if any(block and block.live for block in memory.block_of[start : start + size]):
            with pytest.raises(xpusim.InvalidArgument, match="overlap a live block"):
                xpusim.mark_block(memory.address + start, size)
        else:
            xpusim.mark_block(memory.address + start, size)
            self.blocks.append((memory, memory.mark(start, size)))

    def release_block(self):
        if known := [(at, block) for at, block in self.blocks if at.live and at.block_of[block.start] is block]:
            memory, block = self.random.choice(known)
            xpusim.release_block(memory.address + block.start)
            self.expect([] if block.live else [("double-free", "ptr")])
            block.live = False

    def create_stream(self):
        self.streams.append(Timeline(runtime.xpu_stream_create()[1], self.device))
        self.may_leak.add(self.streams[-1])

    def create_event(self):
        self.events.append(Timeline(runtime.xpu_event_create()[1], self.device))
        self.may_leak.add(self.events[-1])

    def destroy(self):
        kinds = ("stream", self.streams, runtime.xpu_stream_destroy), ("event", self.events, runtime.xpu_event_destroy)
        (name, timelines, destroy), verdict = self.random.choice(kinds), Verdict()
        timeline = self.handle(verdict, name, self.random.choice(timelines))
        if self.goes_on(destroy(timeline.handle), verdict):
            timeline.live = False
            self.may_leak.remove(timeline)

    def wait(self):
        stream = self.stream(verdict := Verdict(), "stream", self.device)
        if self.goes_on(runtime.xpu_wait(stream.handle), verdict):
            self.order.host_waits(stream)

    def record_event(self):
        stream = self.stream(verdict := Verdict(), "stream", self.device)
        event = self.handle(verdict, "event", self.pick(self.events))
        if self.goes_on(runtime.xpu_event_record(event.handle, stream.handle), verdict):
            event.last = stream.last

    def stream_waits_for_event(self):
        stream = self.stream(verdict := Verdict(), "stream", self.device)
        event = self.handle(verdict, "event", self.pick(self.events))
        if self.goes_on(runtime.xpu_stream_wait_event(stream.handle, event.handle), verdict):
            stream.last = self.order.after(stream.last, event.last)

    def host_waits_for_event(self):
        event = self.handle(verdict := Verdict(), "event", self.pick(self.events))
        if self.goes_on(runtime.xpu_event_wait(event.handle), verdict):
            self.order.host_waits(event)

    def copy(self):
        kind = self.random.choice([XPU_HOST_TO_DEVICE] * 2 + [XPU_DEVICE_TO_HOST, XPU_DEVICE_TO_DEVICE])
        size, blocking, verdict = self.random.choice((7, 16, 32, 32, 64)), self.chance(0.25), Verdict()
        stream = self.defaults[self.device] if blocking else self.stream(verdict, "stream", self.device)
        source = self.argument("src", "move", size, 1, stream.device)
        target = self.argument("dst", "write", size, 1, stream.device, beside=source)
        host = self.values(size - self.chance(0.03))
        dst, src, arguments, host_name = {
            XPU_HOST_TO_DEVICE: (target.value, host, [target], "src"),
            XPU_DEVICE_TO_HOST: (host, source.value, [source], "dst"),
            XPU_DEVICE_TO_DEVICE: (target.value, source.value, [target, source], None),
        }[kind]
        if host_name and len(host) < size:
            verdict.add("out-of-bounds", host_name, fatal=True)
        original = host.copy()
        if blocking:
            code = runtime.xpu_memcpy(dst, src, size, kind)
        else:
            code = runtime.xpu_memcpy_async(dst, src, size, kind, stream.handle)
        if not self.goes_on(code, verdict, arguments=arguments):
            assert (host == original).all()
            return
        races, warnings = self.order.issue(stream, arguments), []
        if blocking:
            self.order.host_waits(stream)
        if kind == XPU_HOST_TO_DEVICE:
            target.store(host)
            self.uploads.append((stream.last, host))
        elif kind == XPU_DEVICE_TO_HOST:
            self.downloads.append((stream.last, host, source.load(), source.written | (self.checks != "off")))
            warnings = [] if source.written.all() else [("uninitialized-read", "src")]
        else:
            target.store(source.load(), source.written)
        self.expect(verdict.errors | races, warnings)

    def spoil_upload(self):
        if self.uploads:
            node, host = self.uploads.pop()
            host[0] ^= 1
            self.spoiled_uploads.add(node)

    def copy_peer(self):
        to, out_of, verdict = self.random.choice(self.defaults), self.random.choice(self.defaults), Verdict()
        source = self.argument("src", "move", 32, 1, out_of.device)
        target = self.argument("dst", "write", 32, 1, to.device)
        code = runtime.xpu_memcpy_peer(to.device, target.value, out_of.device, source.value, 32)
        if self.goes_on(code, verdict, arguments=[target, source]):
            self.order.host_waits(out_of)
            races = self.order.issue(to, [target, source])
            self.order.host_waits(to)
            target.store(source.load(), source.written)
            self.expect(verdict.errors | races)

    def launch(self, function, operands, call, compute, element=4, may_coincide=True):
        """`operands` are (name, use, elements), with the output last. `compute` takes the values that are read."""
        device, arguments = self.random.choice([self.device] * 4 + [0]), []
        for name, use, count in operands:
            beside = self.random.choice(arguments) if arguments else None
            arguments.append(self.argument(name, use, count * element, element, device, beside))
        self.launches.append((function, device, arguments, call, compute, may_coincide))
        self.run_launch(*self.launches[-1])

    def repeat_launch(self):
        """Calls that repeat take a short cut, which must notice all that has changed since."""
        if self.launches:
            self.run_launch(*self.random.choice(self.launches[-12:]))

    def run_launch(self, function, device, arguments, call, compute, may_coincide):
        ctx, stream = self.contexts[device], self.stream(verdict := Verdict(), "ctx.xpu_stream", device)
        if stream.device != device:
            verdict.add("wrong-device", "ctx.xpu_stream")
        ctx.xpu_stream = stream.handle
        code = function(ctx, *call(*(argument.value for argument in arguments)))
        if not self.goes_on(code, verdict, XDNN_REFUSAL, arguments, may_coincide):
            return
        inputs, output = [argument for argument in arguments if argument.use != "write"], arguments[-1]
        got = self.buffer(output.memory).contents()[output.where].copy()
        if self.checks != "off" or all(argument.written.all() for argument in inputs):
            with np.errstate(all="ignore"):
                want = compute(*(argument.load().view(np.float32) for argument in inputs)).ravel()
            np.testing.assert_allclose(got.view(want.dtype), want, rtol=1e-6, atol=1e-37)
        output.store(got)  # Equal, but for the bits of a NaN.
        self.expect(verdict.errors | self.order.issue(stream, arguments))

    def memset(self):
        size, value = self.random.choice((5, 16, 32, 64, 100)), self.random.choice((0, 0x40, 0xC1))
        filled = np.full(size, value, np.uint8)
        self.launch(xdnn.memset, [("p", "write", size)], lambda p: (p, value, size), lambda: filled, element=1)

    def relu(self):
        count = self.random.choice((1, 4, 8))
        operands = [("x", "read", count), ("y", "write", count)]
        self.launch(xdnn.relu, operands, lambda x, y: (x, y, count), lambda x: np.maximum(x, 0))

    def broadcast_add(self):
        rows = self.random.choice((1, 2))
        self.launch(
            xdnn.broadcast_add,
            [("x", "read", rows * 4), ("y", "read", 4), ("z", "write", rows * 4)],
            lambda x, y, z: (x, y, z, [rows, 4], [4]),
            lambda x, y: x.reshape(rows, 4) + y,
        )

    def pooling_backward(self):
        average = (xdnn.Pooling_t.AVG_WITH_PAD, 1, 2, 4, 0, 0, 0, 0, 2, 2, 2, 2, 1, 2)
        self.launch(
            xdnn.pooling_backward,
            [("dy", "read", 2), ("dx", "update", 8)],
            lambda dy, dx: (None, None, None, dy, dx, *average),
            lambda dy, dx: dx.reshape(2, 4) + np.repeat(dy / 4, 2),
            may_coincide=False,
        )


WEIGHTS = {
    **dict.fromkeys((Program.malloc, Program.make_tensor, Program.drop_tensor, Program.destroy), 1),
    **dict.fromkeys((Program.create_stream, Program.create_event, Program.spoil_upload), 1),
    **dict.fromkeys((Program.free, Program.take_scratch, Program.end_guard, Program.set_device), 2),
    **dict.fromkeys((Program.mark_block, Program.release_block, Program.copy_peer), 1.5),
    **dict.fromkeys((Program.wait, Program.host_waits_for_event), 2),
    **dict.fromkeys((Program.record_event, Program.stream_waits_for_event), 7),
    **dict.fromkeys((Program.memset, Program.relu, Program.broadcast_add, Program.pooling_backward), 7),
    **dict.fromkeys((Program.copy, Program.repeat_launch), 18),
}


@pytest.mark.parametrize("checks", ["strict", "warn", "off"])
def test_random_programs_behave_as_the_model(checks):
    seen = set()
    for seed in range(PROGRAMS):
        with xpusim.simulate("r200", device_count=2, checks=checks) as simulation:
            program = Program(simulation, checks, f"{checks} {seed}")
            program.start()
            program.check_state()
            for step in program.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
                step(program)
                program.expect()
                program.check_state()
        leaks = sum(finding.count for finding in simulation.findings if finding.kind == "leak")
        assert leaks == (0 if checks == "off" else len(program.may_leak))
        seen |= program.seen
    assert seen == (set() if checks == "off" else set(HOST_ERROR_KINDS))


@pytest.mark.parametrize("owned", [True, False])
def test_a_refused_resize_keeps_the_workspace(sim, ctx, owned):
    capacity, given = sim.memory_stats(memory="l3").capacity, None if owned else xpusim.empty(64, memory="l3")
    ok(xdnn.set_workspace_l3_size(ctx, 256) if owned else ctx._l3_mgr.set(given, 256))
    pointer = ctx._l3_mgr.get_ptr()
    assert xdnn.set_workspace_l3_size(ctx, capacity + 1) == xdnn.Error_t.NO_ENOUGH_WORKSPACE
    assert (ctx._l3_mgr.get_ptr(), ctx._l3_mgr.get_size()) == (pointer, 256)
    if owned:
        ok(xdnn.set_workspace_l3_size(ctx, capacity))
