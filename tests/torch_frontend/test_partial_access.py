"""Reading or writing a part of a tensor moves only that part."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import xpusim
from tests.support import kinds
from tests.torch_frontend.costs import assert_like_cpu, launched, moved

# Each puts [1, heads, 1, dim] values at position 5 of a cache.
WRITES = {
    "slice": lambda cache, at, values: cache.__setitem__((..., slice(5, 6), slice(None)), values),
    "integer": lambda cache, at, values: cache[:, :, 5].copy_(values[:, :, 0]),
    "index": lambda cache, at, values: cache.__setitem__((..., at, slice(None)), values),
    "index into a view": lambda cache, at, values: cache[:, :, :7].__setitem__((..., at, slice(None)), values),
    "index_copy_": lambda cache, at, values: cache.index_copy_(2, at, values),
    "index_add_": lambda cache, at, values: cache.index_add_(2, at, values),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_small_write_into_a_large_cache(name):
    def write(cache, at, values):
        cache = cache.clone()
        WRITES[name](cache, at, values)
        return cache

    assert_like_cpu(write, torch.randn(1, 3, 9, 4).half(), torch.tensor([5]), torch.randn(1, 3, 1, 4).half())
    with xpusim.simulate(timing_only=True) as simulation:
        cache, values = (torch.zeros(1, 32, rows, 128, dtype=torch.half, device="xpusim") for rows in (4096, 1))
        at = torch.tensor([5]).to("xpusim")
        with launched() as launches:
            WRITES[name](cache, at, values)
        assert len(launches) <= 2
        assert 2 * values.nbytes <= moved(launches) < (3.1 if name == "index_add_" else 2.1) * values.nbytes
        assert simulation.memory_stats().peak < 1.01 * cache.nbytes


@st.composite
def selections(draw):
    """An order of the axes, a step along each, and an index for some."""
    shape = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    order = draw(st.permutations(range(len(shape))))
    steps = [slice(None, None, draw(st.integers(1, 2))) for _ in shape]
    sizes = torch.empty(shape).permute(order)[tuple(steps)].shape
    indexed = draw(st.sets(st.sampled_from(range(len(shape))), min_size=1))
    key = [slice(None)] * len(shape)
    for axis in indexed:
        places = draw(st.lists(st.integers(-sizes[axis], sizes[axis] - 1), min_size=2, max_size=2))
        key[axis] = draw(st.sampled_from([places, places[:1], [[place] for place in places]]))
    return shape, order, tuple(steps), key


@given(selections())
def test_any_index_into_any_view(selection):
    shape, order, steps, key = selection

    def run(memory, device):
        view = memory.permute(order)[steps]
        index = tuple(torch.tensor(each).to(device) if isinstance(each, list) else each for each in key)
        with launched() as reading:
            values = view[index]
        doubled = values * 2
        with launched() as writing:
            view[index] = doubled
        assert max(len(reading), len(writing)) <= 2
        return values.cpu(), memory.cpu()

    memory = torch.randn(shape)
    torch.testing.assert_close(run(memory.to("xpusim"), "xpusim"), run(memory, "cpu"), rtol=0, atol=0)


def test_a_write_may_come_from_the_same_tensor():
    def shuffle(x, index):
        x = x.clone()
        x[:, 0] = x[2, :4].clone()
        x[:, 1] = x[:, 2]
        x[index] = x[3].clone()
        x.scatter_(1, index.view(2, 1), 9.0).scatter_add_(0, index.view(1, 2), x[:1].clone())
        return x.index_fill_(1, index - 2, 4)

    assert_like_cpu(shuffle, torch.randn(4, 4), torch.tensor([1, 0]))


@pytest.mark.parametrize("place", [3, -4])
def test_an_index_outside_its_own_axis_is_found(place):
    with xpusim.simulate(checks="warn") as simulation:
        x = torch.zeros(4, 3, 2, device="xpusim")
        x[:, torch.tensor([place])] = 1
        assert not x.cpu().any()
    assert set(kinds(simulation)) == {"out-of-bounds"}
    assert f"index {place} is outside an axis of 3" in simulation.findings[0].message
