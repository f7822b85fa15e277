import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import xpusim.frontends.torch  # noqa: F401


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_narrows_products_and_widens_what_needs_range(dtype):
    x, w = torch.randn(3, 8), torch.randn(4, 8)
    wide, weight = x.to("xpusim"), w.to("xpusim")
    with torch.autocast("xpusim", dtype):
        y = functional.linear(wide, weight)
        assert y.dtype == y.relu().dtype == y.sum(dtype=dtype).dtype == y.softmax(1, dtype).dtype == dtype
        widened = y.softmax(1), y.sum(), y.exp(), y**2, functional.layer_norm(y, [4]), y[0].dot(wide[0, :4])
        assert {each.dtype for each in widened} == {torch.float32}
        assert (x @ w.T).dtype == torch.float32
    assert (wide @ weight.T).dtype == torch.float32
    torch.testing.assert_close(y.cpu(), (x.to(dtype).double() @ w.to(dtype).double().T).to(dtype))


def test_a_weight_is_cast_once_in_a_block_unless_it_changes(sim):
    layer, x = nn.Linear(2, 2, bias=False).to("xpusim"), torch.ones(1, 2).half().to("xpusim")
    used = sim.memory_stats().used
    with torch.autocast("xpusim"):
        layer(x), layer(x)
        assert [launch.name for launch in sim.launches].count("cast") == 1
        nn.init.ones_(layer.weight)
        assert layer(x).tolist() == [[2, 2]]
    assert sim.memory_stats().used == used


def test_a_gradient_scaler_steps_skips_and_grows_as_on_the_cpu():
    start, x = nn.Linear(4, 3), torch.randn(5, 4)

    def train(device):
        model, scales = copy.deepcopy(start).to(device), []
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler = torch.amp.GradScaler(device, init_scale=2.0**19, growth_interval=2, backoff_factor=0.25)
        for _ in range(7):
            optimiser.zero_grad()
            with torch.autocast(device, torch.float16):
                loss = model(x.to(device)).float().square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            scales.append(scaler.get_scale())
        return scales, model.weight.detach().cpu()

    (scales, weight), (cpu_scales, cpu_weight) = train("xpusim"), train("cpu")
    assert scales == cpu_scales and min(scales) < 2**19 and scales != sorted(scales, reverse=True)
    torch.testing.assert_close(weight, cpu_weight, rtol=0, atol=1e-3)


@pytest.mark.parametrize("value", [3.0, torch.inf, torch.nan])
def test_unscaling_finds_what_is_not_finite_in_any_layout(value):
    def unscaled(device):
        gradients = [torch.tensor([[1, value], [4, 8]]).to(device).T, torch.ones(2, device=device)]
        found = torch.zeros((), device=device)
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, found, torch.tensor(0.5).to(device))
        return [each.cpu() for each in (found, *gradients)]

    torch.testing.assert_close(unscaled("xpusim"), unscaled("cpu"), equal_nan=True)
