"""Streams, events, pinned memory, torch.accelerator and torch.compile."""

import pytest
import torch
from torch import nn

import xpusim
import xpusim.frontends.torch
from tests.support import kinds


@pytest.mark.parametrize("waits", [True, False])
def test_a_stream_must_wait_for_what_another_wrote(waits):
    with xpusim.simulate() as simulation:
        x, side = torch.ones(4, device="xpusim"), torch.xpusim.Stream()
        if waits:
            side.wait_stream(torch.xpusim.current_stream())
        with torch.xpusim.stream(side):
            assert torch.accelerator.current_stream() == side
            y = x + 1
            x.record_stream(side)
        assert torch.xpusim.current_stream() == torch.xpusim.default_stream() != side
        torch.accelerator.synchronize()
        assert y.tolist() == [2] * 4
    assert kinds(simulation) == ([] if waits else ["race"])


def test_streams_that_only_read_the_same_weights_do_not_race():
    with xpusim.frontends.torch.configure(tgemm="int16"), torch.no_grad():
        model, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)).to("xpusim"), torch.randn(3, 4).to("xpusim")
        results = []
        for stream in (torch.xpusim.Stream(), torch.xpusim.Stream()):
            with stream:
                results.append([model(x) for _ in range(3)][-1])
        torch.xpusim.synchronize()
    assert torch.equal(results[0].cpu(), results[1].cpu())


def test_events_time_their_own_stream(sim):
    x, side = torch.ones(1 << 22, device="xpusim"), torch.xpusim.Stream()
    start, end, idle_start, idle_end = (torch.xpusim.Event(enable_timing=True) for _ in range(4))
    for count in (1, 3):
        x.neg_()
        start.record()
        idle_start.record(side)
        for _ in range(count):
            x.neg_()
        idle_end.record(side)
        end.record()
        end.synchronize()
        busy_us = sum(launch.time_us for launch in sim.launches[-count:])
        assert start.elapsed_time(end) * 1e3 == pytest.approx(busy_us)
        assert 0 < idle_start.elapsed_time(idle_end) < start.elapsed_time(end)


def test_mistakes_with_streams_and_events_are_named():
    timed, untimed, stream = torch.xpusim.Event(enable_timing=True), torch.xpusim.Event(), torch.xpusim.Stream()
    with pytest.raises(ValueError, match="enable_timing"):
        timed.elapsed_time(untimed)
    with pytest.raises(ValueError, match="recorded"):
        timed.elapsed_time(timed)
    with xpusim.simulate(), pytest.raises(RuntimeError, match="another simulation"), stream:
        pass


def test_only_a_pinned_copy_leaves_the_host_free(sim):
    def host_and_total_us(source):
        start = sim.now_us
        result = source.to("xpusim", non_blocking=True)
        host_us = sim.now_us - start
        total_us = sim.elapsed_us - start
        assert torch.equal(result.cpu(), source)
        return host_us, total_us

    pageable = torch.randn(1 << 20)
    pinned = pageable.pin_memory()
    assert pinned[3:].is_pinned() and pinned.pin_memory() is pinned and not pageable.is_pinned()
    (blocked_us, slow_us), (free_us, quick_us) = host_and_total_us(pageable), host_and_total_us(pinned)
    assert blocked_us == slow_us > quick_us > 10 * free_us


def test_a_non_blocking_download_arrives_at_the_wait():
    host = torch.zeros(3).pin_memory()
    host.copy_(torch.ones(3, device="xpusim"), non_blocking=True)
    assert host.isnan().all()
    torch.xpusim.synchronize()
    assert host.tolist() == [1, 1, 1]


def test_reusing_a_pinned_source_too_soon_is_a_race():
    host = torch.zeros(3).pin_memory()
    with xpusim.simulate() as simulation:
        host.to("xpusim", non_blocking=True)
        host += 1
        torch.xpusim.synchronize()
    assert kinds(simulation) == ["race"]


def test_a_data_loader_pins_its_batches():
    batches = list(torch.utils.data.DataLoader(torch.arange(6.0), batch_size=3, pin_memory=True))
    assert all(batch.is_pinned() for batch in batches)
    assert [batch.to("xpusim", non_blocking=True).sum().item() for batch in batches] == [3, 12]


def test_the_accelerator_reports_the_devices_memory(sim):
    accelerator = torch.accelerator
    kept = torch.empty(1 << 20, device=accelerator.current_accelerator())
    torch.empty(1 << 21, device="xpusim")
    assert (accelerator.memory_allocated(), accelerator.max_memory_allocated()) == (kept.nbytes, 3 * kept.nbytes)
    accelerator.empty_cache()
    accelerator.reset_peak_memory_stats()
    assert accelerator.max_memory_allocated() == kept.nbytes and sim.memory_stats().peak == 3 * kept.nbytes
    capacity = sim.memory_stats().capacity
    assert accelerator.get_memory_info() == (capacity - kept.nbytes, capacity)
    with pytest.raises(RuntimeError, match="no xpusim:1"):
        accelerator.set_device_index(1)


@pytest.mark.parametrize("autocast", [False, True])
def test_a_compiled_model_has_the_eager_gradients(autocast):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.ReLU()).to("xpusim"), torch.randn(3, 4).to("xpusim")

    def loss(x):
        with torch.autocast("xpusim", enabled=autocast):
            return model(x).square().sum()

    want, got = (
        torch.autograd.grad(each(x), model[0].weight)[0].cpu()
        for each in (loss, torch.compile(loss, backend="aot_eager", fullgraph=True))
    )
    torch.testing.assert_close(got, want)


@pytest.mark.filterwarnings("error:Dynamo")
def test_the_compiler_leaves_the_kernels_between_its_graphs_alone():
    model, x = nn.Linear(4, 4), torch.randn(3, 4)

    def gradient(x):
        model.zero_grad()
        model(x).square().sum().backward()  # It ends a graph.
        return model.weight.grad.to("cpu", copy=True)

    want = gradient(x)
    model.to("xpusim")
    torch.testing.assert_close(torch.compile(gradient, backend="aot_eager")(x.to("xpusim")), want, rtol=1e-3, atol=1e-3)


def test_inductor_is_refused_with_the_backend_that_works():
    with pytest.raises(Exception, match='backend="aot_eager"'):
        torch.compile(lambda x: x + 1)(torch.ones(2, device="xpusim"))
