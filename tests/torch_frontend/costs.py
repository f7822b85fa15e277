"""Helpers for tests of what an operator launches."""

import contextlib

import torch

import xpusim


@contextlib.contextmanager
def launched():
    """A list that holds the block's launches once it ends."""
    simulation, found = xpusim.current_simulation(), []
    before = len(simulation.launches)
    yield found
    found += simulation.launches[before:]


def names(launches):
    return [launch.name.partition("<")[0] for launch in launches]


def moved(launches):
    return sum(launch.bytes for launch in launches)


def assert_like_cpu(function, *inputs, tolerance=1e-5):
    """The result, and the gradients of the inputs that ask for one. Returns the launches of each pass."""

    def run(device):
        leaves = [each.detach().to(device).requires_grad_(each.requires_grad) for each in inputs]
        with launched() as forward:
            result = function(*leaves)
        seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).to(device, result.dtype)
        wanted = [each for each in leaves if each.requires_grad]
        with launched() as backward:
            gradients = torch.autograd.grad(result, wanted, seed) if wanted else ()
        return [each.cpu() for each in (result, *gradients)], forward, backward

    got, *launches = run("xpusim")
    torch.testing.assert_close(got, run("cpu")[0], rtol=tolerance, atol=tolerance, equal_nan=True)
    return launches


def learned(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()
