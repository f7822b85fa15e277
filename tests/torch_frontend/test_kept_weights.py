"""A weight's max and its converted copies are kept until it changes."""

import copy
import gc

import pytest
import torch
from torch import nn

import xpusim
from benchmarks import networks
from tests.support import assert_close, ok
from tests.torch_frontend.costs import launched, names
from xpusim import xdnn
from xpusim.device_api.context import default_context
from xpusim.frontends.torch import configure


@pytest.fixture(autouse=True)
def int16_products(exact_and_clean):
    with configure(tgemm="int16"):
        yield


def step(**options):
    def change(parameter):
        parameter.grad = torch.ones_like(parameter)
        torch.optim.AdamW([parameter], 9.0, eps=1e-3, **options).step()

    return change


def by_library_call(parameter):
    ok(xdnn.constant["float16"](default_context(), parameter.data_ptr(), parameter.numel(), 9.0))


CHANGES = {
    "in place": lambda parameter: parameter.mul_(50),
    "through data": lambda parameter: parameter.data.mul_(50),
    "through a view": lambda parameter: parameter.detach()[..., ::2].fill_(9),
    "by index": lambda parameter: parameter.data.index_fill_(0, torch.tensor([1]).to("xpusim"), 9),
    "from the host": lambda parameter: parameter.data.copy_(torch.full(parameter.shape, 9.0).half()),
    "new memory": lambda parameter: setattr(parameter, "data", parameter * 50),
    "a step": step(),
    "a fused step": step(fused=True),
    "a library call": by_library_call,
}


@pytest.mark.parametrize("route", CHANGES)
def test_a_linear_layer_notices_any_change(route):
    layer, x = nn.Linear(8, 4).half().to("xpusim"), torch.randn(3, 8).half()
    inputs = x.to("xpusim")
    with torch.no_grad():
        for _ in range(2):
            with launched() as first:
                layer(inputs)
            with launched() as second:
                got = layer(inputs)
            assert (sorted(names(first)), names(second)) == (["cast", "fc_fusion", "findmax"], ["fc_fusion"])
            assert second[0].work.scanned == ("x",)
            want = nn.functional.linear(x.float(), layer.weight.cpu().float(), layer.bias.cpu().float())
            assert_close(got.cpu().float().numpy(), want.numpy(), 2e-3)
            for parameter in layer.parameters():
                CHANGES[route](parameter)


def test_a_plain_tensor_has_its_max_kept_once_it_is_used_again():
    x, w = (torch.randn(4, 4).to("xpusim") for _ in range(2))
    with launched() as launches:
        results = [(x @ w).cpu() for _ in range(3)]
    assert names(launches) == ["fc_fusion", "findmax", "fc_fusion", "fc_fusion"]
    assert torch.equal(results[0], results[2])


def test_a_training_step_scans_each_weight_once():
    model = nn.Sequential(nn.Conv2d(2, 2, 1), nn.Conv2d(2, 3, 2), nn.Flatten(), nn.Linear(12, 2))
    x, on_device = torch.randn(2, 2, 3, 3), copy.deepcopy(model).to("xpusim")
    with launched() as launches:
        on_device(x.to("xpusim")).sum().backward()
    model(x).sum().backward()
    assert names(launches).count("findmax") == 3
    assert_close(on_device[0].weight.grad.cpu().numpy(), model[0].weight.grad.numpy(), 1e-3)


def test_what_is_kept_goes_with_its_weight(sim):
    layer = nn.Linear(8, 4).half().to("xpusim")
    layer(torch.ones(3, 8).half().to("xpusim"))
    del layer
    gc.collect()
    assert sim.memory_stats().used == 0


def test_a_second_pass_of_resnet50_converts_and_scans_no_parameter():
    with xpusim.simulate(timing_only=True):
        model = networks.resnet50().half().eval().to("xpusim")
        images = torch.zeros(1, 3, 224, 224, dtype=torch.half, device="xpusim")
        with torch.inference_mode():
            model(images)
            with launched() as launches:
                model(images)
    assert len(launches) <= 180
    assert not {"cast", "findmax"} & set(names(launches))
    assert max(len(launch.work.scanned) for launch in launches) == 1


@pytest.mark.parametrize("route", ["in place", "through data", "from the host", "new memory", "a library call"])
@pytest.mark.parametrize("name", ["weight", "bias", "running_mean", "running_var"])
def test_a_half_batch_norm_converts_only_what_has_changed(name, route):
    norm, x = nn.BatchNorm2d(3).half().eval(), torch.randn(2, 3, 2, 2).half()
    norm.bias.data.fill_(0.5), norm.running_mean.fill_(0.25)
    inputs = x.to("xpusim")
    with torch.no_grad():
        norm.to("xpusim")(inputs)
        for casts in (0, 1, 0):
            if casts:
                CHANGES[route](getattr(norm, name))
            with launched() as launches:
                got = norm(inputs)
            assert names(launches) == ["cast"] * casts + ["batch_norm_infer"]
            torch.testing.assert_close(got.cpu(), copy.deepcopy(norm).cpu()(x))


def test_a_half_batch_norm_uses_the_statistics_that_training_has_left():
    norm, x = nn.BatchNorm1d(3, momentum=0.5).half(), (torch.randn(8, 3) * 4 + 2).half()
    on_device = copy.deepcopy(norm).to("xpusim")
    for training in (False, True, False):
        got = on_device.train(training)(x.to("xpusim"))
        torch.testing.assert_close(got.cpu(), norm.train(training)(x), rtol=2e-3, atol=2e-3)


def test_int8_weights_keep_their_max_and_their_converted_scales():
    x, w, scales = torch.ones(1, 4).half(), torch.full((2, 4), 3, dtype=torch.int8), torch.ones(2).half()
    operands = [each.to("xpusim") for each in (x, w, scales)]
    torch._weight_int8pack_mm(*operands)
    with launched() as launches:
        assert torch._weight_int8pack_mm(*operands).tolist() == [[12, 12]]
    assert names(launches) == ["fc_fusion"]
    operands[2].mul_(2)
    assert torch._weight_int8pack_mm(*operands).tolist() == [[24, 24]]
