"""Optimisers against the CPU's, and the launches of a step."""

import pytest
import torch
from torch.optim import SGD, Adagrad, Adam, AdamW, RMSprop

from tests.torch_frontend.costs import launched

TENSORS = 12


def train(device, kind, dtype=torch.float32, **options):
    """The parameters and the state after three steps, and the launches of the last."""
    torch.manual_seed(0)
    parameters = [torch.randn(3, size + 1).to(device, dtype).requires_grad_() for size in range(TENSORS)]
    optimiser = kind(parameters, **{"lr": 0.1} | options)
    for step in range(3):
        for parameter in parameters[step == 0 :]:
            parameter.grad = (torch.rand(parameter.shape) + 0.5).to(device, dtype)
        with launched() as launches:
            optimiser.step()
        optimiser.param_groups[0]["lr"] = optimiser.param_groups[0]["lr"] * 0.9
    state = [value for each in parameters for value in optimiser.state[each].values()]
    return [each.detach().cpu() for each in parameters + state], launches


# The optimiser, its options, and the most launches for each tensor and for the step as a whole.
# One parameter misses the first step, so there are two step counts.
CASES = [
    (AdamW, {"fused": True}, 1, 5),
    (AdamW, {"fused": True, "dtype": torch.float16, "eps": 1e-4}, 1, 6),
    (AdamW, {"fused": True, "maximize": True, "weight_decay": 0.5}, 2, 5),
    (AdamW, {"fused": True, "amsgrad": True}, None, 0),
    (AdamW, {}, 8, 0),
    (AdamW, {"foreach": False}, 10, 0),
    (AdamW, {"dtype": torch.float16, "eps": 1e-4}, 8, 0),
    (Adam, {"fused": True, "betas": (0.3, 0.9)}, 1, 5),
    (Adam, {"fused": True, "weight_decay": 0.1}, 3, 5),
    (Adam, {"betas": (0.3, 0.9)}, 7, 0),
    (SGD, {"fused": True}, 1, 1),
    (SGD, {"fused": True, "weight_decay": 0.1}, 3, 1),
    (SGD, {}, 1, 1),
    (SGD, {"momentum": 0.9}, 3, 1),
    (RMSprop, {}, 5, 0),
    (Adagrad, {"fused": True, "lr_decay": 0.1, "weight_decay": 0.1}, None, 0),
]


@pytest.mark.parametrize("kind, options, each, shared", CASES)
def test_an_optimiser(kind, options, each, shared):
    got, launches = train("xpusim", kind, **options)
    tolerance = 3e-3 if "dtype" in options else 1e-5
    torch.testing.assert_close(got, train("cpu", kind, **options)[0], rtol=tolerance, atol=tolerance)
    assert each is None or len(launches) <= each * TENSORS + shared


@pytest.mark.parametrize("options", [{"nesterov": True, "weight_decay": 0.1}, {"dampening": 0.5, "maximize": True}])
def test_fused_momentum(options):
    def run(device):
        parameter = torch.linspace(-1, 1, 6).view(2, 3).T.to(device).requires_grad_()
        optimiser = SGD([parameter], 0.1, 0.9, fused=True, **options)
        for _ in range(3):
            parameter.grad = parameter.detach() * 2
            optimiser.step()
        return parameter.cpu()

    torch.testing.assert_close(run("xpusim"), run("cpu"))


@pytest.mark.parametrize("kind", [AdamW, SGD])
def test_a_fused_step_unscales_or_is_skipped(kind):
    def run(device):
        parameter = torch.linspace(-1, 1, 6).to(device).requires_grad_()
        optimiser = kind([parameter], torch.tensor(0.1).to(device), fused=True)
        for found in (0.0, 1.0, 0.0):
            optimiser.grad_scale, optimiser.found_inf = torch.tensor(8.0).to(device), torch.tensor(found).to(device)
            parameter.grad = parameter.detach() * (torch.inf if found else 8)
            optimiser.step()
        return parameter.cpu(), parameter.grad.cpu()

    torch.testing.assert_close(run("xpusim"), run("cpu"))


@pytest.mark.parametrize("fused", [False, True])
def test_autograd_notices_a_step_before_backward(fused):
    parameter = torch.ones(3).to("xpusim").requires_grad_()
    loss, parameter.grad = parameter.square().sum(), torch.ones_like(parameter)
    SGD([parameter], 0.1, foreach=not fused, fused=fused).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_divisor_may_be_too_small_to_invert():
    tensors = [torch.tensor([1e-37, 0, -3e-30]).to("xpusim")]
    torch._foreach_div_(tensors, 1e-39)
    torch.testing.assert_close(tensors[0].cpu(), torch.tensor([100, 0, -3e9]), rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    "wide, narrow, factor",
    [
        (torch.float32, torch.float16, 1e-9),
        (torch.float32, torch.float16, 1000),
        (torch.float32, torch.bfloat16, 0.3),
        (torch.int64, torch.int32, 2**30),
    ],
)
def test_a_narrow_update_is_scaled_in_the_wide_type(wide, narrow, factor):
    def run(device):
        x, y = torch.zeros(3, dtype=wide).to(device), torch.tensor([3, -77, 60000]).to(narrow).to(device)
        results = x.add(y, alpha=factor), x.sub(y, alpha=factor), torch.rsub(y, x, alpha=factor)
        return [each.cpu() for each in (*results, x.addcmul(y, y, value=factor))]

    torch.testing.assert_close(run("xpusim"), run("cpu"), rtol=1e-6, atol=0)


def test_steps_on_lists_take_any_tensors():
    def run(device):
        x = torch.arange(1.0, 13).view(3, 4).to(device)
        tensors = [x[:, :2].clone(), x.clone().T, x.clone()[:, ::2], x[:0].clone(), x.sum()]
        torch._foreach_add_(tensors, tensors, alpha=0.5)
        torch._foreach_addcmul_(tensors, tensors, tensors, [1, 2, 3, 4, 5])
        torch._foreach_lerp_(tensors, [each * 2 for each in tensors], 0.75)
        torch._foreach_div_(tensors, [2, 3, 0, 1, 7])
        tensors.append(x.long())
        torch._foreach_mul_(tensors, 3)
        torch._foreach_add_(tensors, 1)
        return [each.cpu() for each in tensors]

    torch.testing.assert_close(run("xpusim"), run("cpu"))
