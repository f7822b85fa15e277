"""Which layer the launches of a forward and a backward pass belong to."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import xpusim
from xpusim.analysis.analyse import analyse
from xpusim.frontends.torch import module_spans
from xpusim.trace.file import read_trace


class Net(nn.Module):
    def __init__(self, call_block=nn.Module.__call__):
        super().__init__()
        self.first = nn.Linear(64, 512)
        self.block = nn.Sequential(nn.Linear(512, 2048), nn.ReLU(inplace=True))
        self.call_block = call_block

    def forward(self, x):
        return self.call_block(self.block, self.first(x))


def layers_of_a_step(path, model):
    """Also the device time of the forward and the backward pass, from the simulation's own list of launches."""
    with xpusim.simulate(timing_only=True, trace=path) as sim:
        model, x, gradient = model.to("xpusim"), torch.ones(256, 64).to("xpusim"), torch.ones(256, 2048).to("xpusim")
        with module_spans(model):
            output = model(x)
            forward_us = sum(launch.time_us for launch in sim.launches)
            output.backward(gradient)
        backward_us = sum(launch.time_us for launch in sim.launches) - forward_us
    return analyse(read_trace(path), hints=False).layers, forward_us, backward_us


@pytest.mark.parametrize(
    "call_block",
    [
        nn.Module.__call__,
        lambda block, x: checkpoint(block, x, use_reentrant=False),
        lambda block, x: checkpoint(block, x, use_reentrant=True),
    ],
    ids=["plain", "checkpoint", "reentrant"],
)
def test_both_passes_belong_to_the_layers(tmp_path, call_block):
    layers, forward_us, backward_us = layers_of_a_step(tmp_path / "trace", Net(call_block))
    assert [(layer.depth, layer.name, layer.module) for layer in layers] == [
        (0, "Net", "Net"),
        (1, "block", "Sequential"),
        (2, "block.0", "Linear"),
        (2, "block.1", "ReLU"),
        (1, "first", "Linear"),
    ]
    assert (layers[0].forward_us, layers[0].backward_us) == pytest.approx((forward_us, backward_us))
    assert all(layer.forward_us and layer.backward_us for layer in layers)


def test_a_backward_pass_that_raises_leaves_no_span_open(tmp_path):
    with xpusim.simulate(timing_only=True, trace=tmp_path / "trace"):
        model = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid()).to("xpusim")
        with module_spans(model):
            output = model(torch.ones(2, 4, device="xpusim"))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            output.add_(1).sum().backward()
    spans = analyse(read_trace(tmp_path / "trace"), hints=False).span_instances
    assert spans[-1].name == "1 (backward)" and None not in [span.end_index for span in spans]
