"""The error that builds up from module to module."""

import collections
import copy

import pytest
import torch

import xpusim
from xpusim.frontends.torch import configure, module_spans

LONG = "a_name_that_is_far_too_long_for_one_column_of_a_table_" * 2


def relative_error(got, want):
    return ((got.float() - want).norm() / want.norm()).item()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_each_module_is_held_to_a_float32_run_of_the_whole(dtype):
    torch.manual_seed(0)
    layers = {f"{LONG}{index}": torch.nn.Linear(16, 16, bias=False) for index in range(30)}
    for layer in layers.values():
        torch.nn.init.orthogonal_(layer.weight)
    model, x = torch.nn.Sequential(collections.OrderedDict(layers)).to(dtype), torch.randn(8, 16).to(dtype)
    exact, times = copy.deepcopy(model).float(), []
    for precision in False, True:
        with xpusim.simulate(precision=precision) as sim, configure(tgemm="int8"), torch.no_grad():
            with module_spans(moved := copy.deepcopy(model).to("xpusim")):
                got = moved(x.to("xpusim")).cpu()
            times.append(sim.elapsed_us)
    rows = sim.layer_errors
    assert [row.layer for row in rows] == [*layers, "Sequential"]
    assert rows[-1].relative_error == pytest.approx(relative_error(got, exact(x.float())), 1e-3)
    assert rows[-1].relative_error > 3 * sim.precision[0].relative_error
    assert times[0] == times[1]
    summary = sim.summary()
    assert f" in {sim.precision[0].span} " in summary and f"\n{LONG}0 " in summary and "and 6 more where" in summary


class Accumulating(torch.nn.Linear):
    def forward(self, x, cache):
        cache.append(super().forward(x) + sum(cache))
        return cache[-1]


def test_the_float32_run_leaves_the_arguments_alone():
    with (
        xpusim.simulate(precision=True) as sim,
        configure(tgemm="int16"),
        module_spans(model := Accumulating(4, 4).to("xpusim")),
    ):
        cache = []
        for _ in range(3):
            model(torch.ones(2, 4).to("xpusim"), cache=cache)
    (row,) = sim.layer_errors
    assert (len(cache), row.count) == (3, 3) and 0 < row.relative_error < 1e-3
