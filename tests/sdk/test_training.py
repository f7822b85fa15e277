"""The example that trains a network from C++, held to the same training in NumPy and in PyTorch."""

import re

import numpy as np
import pytest
import torch

from tests.reference.training import adam_step, log_softmax
from tests.sdk.building import PROGRAMS, build, succeed
from tests.support import run
from xpusim import xdnn

POINTS, STEPS, RATE, BETAS, EPS, DECAY = 96, 100, 0.03, (0.9, 0.999), 1e-8, 0.01
LABELS = np.arange(POINTS) % 3
RADII = 2 * np.arange(1, POINTS + 1) / POINTS
X = np.stack([RADII * np.cos(2 * RADII + 2.1 * LABELS), RADII * np.sin(2 * RADII + 2.1 * LABELS)], axis=1)


@pytest.fixture(scope="module")
def printed_losses(sdk):
    result = succeed(build(sdk, PROGRAMS.parents[2] / "examples/cmake/train.cc", sdk.parent / "train"))
    assert result.stderr == ""
    return np.array(re.findall(r"loss (\S+)", result.stdout), float)


def numpy_losses(parameters):
    states = [(each, 0, 0) for each in parameters]
    for step in range(1, STEPS + 1):
        w1, b1, w2, b2 = (state[0] for state in states)
        hidden = np.tanh(X @ w1 + b1)
        logs = log_softmax(hidden @ w2 + b2)
        yield -logs[np.arange(POINTS), LABELS].mean()
        dlogits = (np.exp(logs) - np.eye(3)[LABELS]) / POINTS
        dhidden = dlogits @ w2.T * (1 - hidden**2)
        grads = X.T @ dhidden, dhidden.sum(0), hidden.T @ dlogits, dlogits.sum(0)
        states = [adam_step(*state, grad, step, RATE, BETAS, EPS, DECAY) for state, grad in zip(states, grads)]


def torch_losses(parameters):
    w1, b1, w2, b2 = tensors = [torch.tensor(each, dtype=torch.float32, requires_grad=True) for each in parameters]
    optimiser = torch.optim.AdamW(tensors, RATE, BETAS, EPS, DECAY)
    for _ in range(STEPS):
        logits = torch.tanh(torch.tensor(X).float() @ w1 + b1) @ w2 + b2
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(LABELS))
        yield loss.item()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


@pytest.mark.parametrize("reference", [numpy_losses, torch_losses])
def test_the_examples_loss_falls_as_the_references_does(ctx, printed_losses, reference):
    w1 = run(ctx, xdnn.random, [], 64, -1, 1, 1, shape=(2, 32), dtype=np.float32)
    w2 = run(ctx, xdnn.random, [], 96, -1, 1, 2, shape=(32, 3), dtype=np.float32)
    want = list(reference([w1.astype(float), np.zeros(32), w2.astype(float), np.zeros(3)]))[::10]
    np.testing.assert_allclose(printed_losses, want, rtol=1e-4)
    assert printed_losses[-1] < printed_losses[0] / 10


def test_calls_compile_as_frameworks_spell_them(sdk, tmp_path):
    assert build(sdk, PROGRAMS / "training_calls.cc", tmp_path / "calls.o", "-c").exists()
