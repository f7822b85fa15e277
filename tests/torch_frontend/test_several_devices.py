"""`xpusim:N` in one process, and storages that change size."""

import copy
import io

import pytest
import torch
from torch import nn

import xpusim
from tests.support import kinds
from xpusim import runtime
from xpusim.device.settings import resolve_settings
from xpusim.frontends.torch import configure
from xpusim.schema.records import Copy, Launch
from xpusim.trace.file import read_trace


@pytest.fixture
def sim():
    with xpusim.simulate("r200", device_count=3) as simulation:
        yield simulation


def test_a_bare_name_means_the_current_device():
    host = torch.ones(2)
    assert (torch.xpusim.device_count(), torch.accelerator.device_count()) == (3, 3)
    torch.xpusim.set_device(2)
    assert runtime.xpu_current_device() == (0, 2) and torch.accelerator.current_device_index() == 2
    with torch.inference_mode():
        made = [host.to("xpusim"), torch.ones(2, device="xpusim:0").to("xpusim")]
    made += [host.to("xpusim"), host.to("xpusim", torch.int32), host.xpusim(), torch.tensor([1], device="xpusim")]
    made += [torch.ones(2, device="xpusim"), torch.arange(2, device="xpusim"), torch.empty(0, device="xpusim")]
    made += [nn.Linear(2, 2).to("xpusim").weight, torch.ones_like(host, device="xpusim")]
    assert [str(each.device) for each in made] == ["xpusim:2"] * len(made)
    for block in (torch.xpusim.device(1), torch.accelerator.device_index(1)):
        with block:
            assert host.to("xpusim").device.index == 1
        assert torch.xpusim.current_device() == 2
    with pytest.raises(RuntimeError, match=r"no xpusim:3.* 3 device.*device_count"):
        torch.xpusim.set_device(3)


def test_an_operator_runs_on_the_device_of_its_tensors(tmp_path):
    with xpusim.simulate(trace=tmp_path / "trace"), configure(cpu_fallback=True):
        x = torch.arange(1, 1 << 16, device="xpusim:1").float()
        assert x.lgamma().device == x.relu().device == torch.eye(2, device="xpusim:1").device == x.device
        assert [torch.xpusim.memory_allocated(index) >= x.nbytes for index in range(3)] == [False, True, False]
        assert x.to("xpusim:2")[-1].item() == 65535
    records = list(read_trace(tmp_path / "trace").records())
    assert {each.device for each in records if isinstance(each, Launch)} == {1}
    assert [each.bytes for each in records if isinstance(each, Copy) and each.direction == "peer"] == [4 * 65535]


def test_mixed_devices_are_named():
    x, y = (torch.ones(2, 2, device=f"xpusim:{index}") for index in (0, 1))
    for call in (torch.add, torch.mm, lambda x, y: torch.cat([x, y]), lambda x, y: torch.exp(x, out=y), torch.hypot):
        with pytest.raises(RuntimeError, match="xpusim:0 and xpusim:1"):
            call(x, y)


def test_a_peer_copy_converts_and_takes_any_view():
    values = torch.randn(3, 4)
    out = torch.zeros(2, 3, 4, dtype=torch.float16, device="xpusim:2")
    with torch.xpusim.Stream(1), torch.xpusim.Stream(2) as stream:
        stream.wait_stream(torch.xpusim.default_stream(2))
        out.mT[:, 1:].copy_((values.to("xpusim:1") * 2).T[1:])
        assert torch.equal(out.cpu()[1, :, 1:], (values * 2).half()[:, 1:])


def test_a_model_split_over_devices_has_the_cpus_gradients():
    model, x, labels = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 3)), torch.randn(5, 4), torch.arange(5) % 3
    first, second = (copy.deepcopy(layer).to(f"xpusim:{index}") for index, layer in enumerate(model, 1))
    nn.functional.cross_entropy(second(first(x.to("xpusim:1")).to("xpusim:2")), labels.to("xpusim:2")).backward()
    nn.functional.cross_entropy(model(x), labels).backward()
    torch.testing.assert_close(first.weight.grad.cpu(), model[0].weight.grad)
    torch.save(second.weight, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).device == copy.deepcopy(second).weight.device == second.bias.device


def test_each_device_has_its_own_streams():
    with xpusim.simulate() as simulation:
        x, stream = torch.ones(8, device="xpusim:1"), torch.xpusim.Stream("xpusim:1")
        torch.xpusim.synchronize(1)
        with stream:
            assert torch.xpusim.current_device() == 1 and torch.xpusim.current_stream(0).stream_id == 0
            x.add_(1)
        assert torch.xpusim.current_device() == 0
        torch.xpusim.current_stream(1).wait_stream(stream)
        x.add_(1)
        assert kinds(simulation) == []
        torch.xpusim.synchronize(0)
        with stream:
            x.add_(1)
        assert set(kinds(simulation)) == {"race"}


def test_torchrun_sets_the_default_count(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert resolve_settings({}, None).device_count == 4
    assert resolve_settings({"device_count": 2}, None).device_count == 2


@pytest.mark.parametrize("device", ["xpusim:0", "xpusim:1"])
def test_views_follow_a_resized_storage(device):
    x = torch.arange(1 << 16, device=device)
    view, storage = x[2:4], x.untyped_storage()
    storage.resize_(2 * x.nbytes)
    assert (view.tolist(), torch.xpusim.memory_allocated(device)) == ([2, 3], 2 * x.nbytes)
    storage.resize_(0)
    assert torch.xpusim.memory_allocated(device) == 0
    with pytest.raises(RuntimeError, match="resized to nothing"):
        view + 1
    storage.resize_(x.nbytes)
    x.fill_(7).resize_(1 << 17)[2] = 8
    assert view.tolist() == [8, 7]
    del x, view, storage
    assert torch.xpusim.memory_allocated(device) == 0
