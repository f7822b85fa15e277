"""Whole models against torch's CPU kernels, with no fallback."""

import copy

import pytest
import torch
from torch import nn

import xpusim
from benchmarks import networks
from tests.support import assert_close
from xpusim.frontends.torch import configure

pytestmark = pytest.mark.slow


def assert_matches(got, want):
    assert got.device.type == "xpusim"
    assert_close(got.detach().cpu().numpy(), want.detach().numpy(), 1e-4)


def check_inference(model, inputs, logits=lambda output: output):
    with torch.inference_mode():
        want = logits(model(inputs))
    model.to("xpusim")
    with torch.inference_mode():
        assert_matches(logits(model(inputs.to("xpusim"))), want)
        with configure(tgemm="int16"):
            assert logits(model(inputs.to("xpusim"))).argmax(-1).tolist() == want.argmax(-1).tolist()


@pytest.mark.download
def test_pretrained_resnet50(pretrained):
    model = pretrained("ResNetForImageClassification", "microsoft/resnet-50")
    images = nn.functional.interpolate(torch.randn(2, 3, 7, 7), size=224, mode="bilinear")
    check_inference(model, images, lambda output: output.logits)


@pytest.mark.download
def test_pretrained_distilgpt2(pretrained):
    model = pretrained("GPT2LMHeadModel", "distilbert/distilgpt2")
    ids = torch.tensor([[464, 2068, 7586, 21831, 18045, 625, 262, 16931]])
    options = dict(max_new_tokens=3, do_sample=False, pad_token_id=0)
    continued = model.generate(ids, **options)
    check_inference(model, ids, lambda output: output.logits)
    assert model.generate(ids.to("xpusim"), **options).tolist() == continued.tolist()


def test_mobilenet_v2():
    model, images = networks.mobilenet_v2(), torch.randn(4, 3, 96, 96)
    # With the default statistics the signal dies out, and the logits are just the last bias.
    torch.optim.swa_utils.update_bn([images], model)
    check_inference(model.eval(), images)


def check_training(model, step):
    """The loss, every gradient, and the state afterwards."""
    on_device = copy.deepcopy(model).to("xpusim")
    assert_matches(step(on_device, "xpusim"), step(model, "cpu"))
    for got, want in zip(on_device.parameters(), model.parameters()):
        assert_matches(got.grad, want.grad)
    for got, want in zip(on_device.state_dict().values(), model.state_dict().values()):
        assert_matches(got, want)


def test_resnet18_training_step():
    images, labels = torch.randn(4, 3, 64, 64), torch.randint(10, (4,))

    def step(model, device):
        optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=1e-4)
        loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        loss.backward()
        optimiser.step()
        return loss

    check_training(networks.resnet18(), step)


def test_dcgan_training_step():
    real = torch.rand(4, 3, 64, 64) * 2 - 1

    def step(pair, device):
        torch.manual_seed(1)
        generator, discriminator = pair
        fake, loss = generator(torch.randn(4, 100, 1, 1, device=device)), nn.BCELoss()
        ones = torch.ones(4, device=device)
        losses = {
            discriminator: lambda: (
                loss(discriminator(real.to(device)), ones) + loss(discriminator(fake.detach()), 1 - ones)
            ),
            generator: lambda: loss(discriminator(fake), ones),
        }
        for network, compute in losses.items():
            # Adam's first step is the gradient's sign, which is only noise where that is near eps.
            optimiser = torch.optim.Adam(network.parameters(), 2e-4, betas=(0.5, 0.999), eps=1e-4)
            value = compute()
            value.backward()
            optimiser.step()
        return value

    check_training(nn.ModuleList(networks.dcgan()), step)


def test_a_timing_only_run_has_the_launches_of_a_full_one():
    def launches(timing_only):
        with xpusim.simulate(timing_only=timing_only) as simulation:
            model = networks.resnet18().to("xpusim")
            images, labels = torch.randn(2, 3, 64, 64, device="xpusim"), torch.arange(2, device="xpusim")
            nn.functional.cross_entropy(model(images), labels).backward()
        assert simulation.findings == []
        return [(launch.name, launch.cycles) for launch in simulation.launches]

    full = launches(False)
    assert launches(True) == full
    assert sum(name.startswith("conv2d_grad") for name, _ in full) == 20
