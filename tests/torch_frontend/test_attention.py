"""Attention: its values against the CPU's, and what it launches."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend

import xpusim
from tests.torch_frontend.costs import assert_like_cpu, launched, learned, moved, names
from xpusim.frontends.torch import configure

FUSED = [["plugin.attention"], ["plugin.attention_grad"]]
CASES = {
    "plain": ((2, 3, 5, 8), (2, 3, 7, 8), {}),
    "causal, with more keys": ((2, 3, 5, 8), (2, 3, 7, 8), {"is_causal": True}),
    "causal, with fewer keys": ((2, 3, 7, 8), (2, 3, 5, 8), {"is_causal": True, "scale": 0.7}),
    "grouped": ((2, 6, 5, 8), (2, 2, 7, 8), {"enable_gqa": True}),
    "one key head": ((2, 3, 1, 8), (2, 1, 7, 8), {}),
    "no batch": ((3, 5, 8), (3, 7, 8), {}),
    "no heads": ((5, 8), (7, 8), {"scale": 0.0}),
    "two batch axes": ((2, 2, 3, 5, 8), (2, 2, 3, 7, 8), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_attention_is_one_launch_each_way(name):
    queries, keys, options = CASES[name]
    inputs = learned(*queries), learned(*keys), learned(*keys[:-1], 4)
    assert list(map(names, assert_like_cpu(lambda *each: attend(*each, **options), *inputs))) == FUSED


@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-5), (torch.float16, 5e-3)])
def test_heads_are_split_and_merged_with_no_copy(dtype, tolerance):
    def layer(*inputs):
        heads = (each.view(2, 5, 3, 8).transpose(1, 2) for each in inputs)
        return attend(*heads, is_causal=True).transpose(1, 2).reshape(2, 5, 24)

    inputs = (learned(2, 5, 24, dtype=dtype) for _ in range(3))
    assert list(map(names, assert_like_cpu(layer, *inputs, tolerance=tolerance))) == FUSED


@pytest.mark.parametrize("shape", [(5, 7), (2, 1, 1, 7), (3, 5, 7), (2, 3, 5, 7)])
@pytest.mark.parametrize("is_bool", [False, True])
def test_a_mask_is_read_as_it_is_or_converted_once(shape, is_bool):
    mask = torch.randn(shape)
    mask[(0,) * (len(shape) - 1)] = -torch.inf
    inputs = learned(2, 3, 5, 8), learned(2, 3, 7, 8), learned(2, 3, 7, 8), mask > -0.5 if is_bool else mask
    passes = assert_like_cpu(lambda q, k, v, mask: attend(q, k, v, mask.expand(2, 3, 5, 7)), *inputs)
    assert list(map(names, passes)) == [["cast", "log"] * is_bool + FUSED[0], FUSED[1]]


def test_a_mask_that_changes_is_converted_again():
    def twice(x, mask):
        mask = mask.clone()
        first = attend(x, x, x, mask)
        mask[:, 0] = False
        return torch.stack([first, attend(x, x, x, mask)])

    assert_like_cpu(twice, torch.randn(1, 2, 5, 8), torch.ones(5, 5, dtype=torch.bool))


def test_what_the_library_lacks_runs_in_steps():
    def dropping(q, k, v):
        torch.manual_seed(2)
        return attend(q, k, v, dropout_p=0.3)

    def second_derivative(q, k, v):
        with sdpa_kernel(SDPBackend.MATH):
            return torch.autograd.grad(attend(q, k, v).square().sum(), q, create_graph=True)[0]

    inputs = [learned(1, 2, 5, 8) for _ in range(3)]
    assert_like_cpu(attend, *inputs, learned(5, 5))
    assert_like_cpu(dropping, *inputs)
    assert_like_cpu(second_derivative, *inputs)
    with pytest.raises(RuntimeError, match="same dtype"):
        attend(*(torch.ones(1, 2, 2, dtype=each).to("xpusim") for each in (torch.half, torch.float, torch.float)))


def test_a_long_sequence_needs_no_matrix_of_scores():
    with xpusim.simulate("r200", timing_only=True) as simulation:
        q, k, v = (torch.zeros(1, 32, 2048, 128, dtype=torch.half, device="xpusim") for _ in range(3))
        with launched() as launches:
            attend(q, k, v, is_causal=True)
        assert names(launches) == FUSED[0]
        assert max(moved(launches), simulation.memory_stats().peak) < 4.1 * q.nbytes


def test_llama_7b_takes_a_long_prompt_on_one_card(transformers):
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig()).half().eval()
    assert round(model.num_parameters() / 1e9) == 7
    with xpusim.simulate("r200", timing_only=True) as simulation, configure(tgemm="int16"), torch.no_grad():
        model.to("xpusim")
        logits = model(torch.zeros(1, 2048, dtype=torch.int64, device="xpusim")).logits
        assert logits.shape == (1, 2048, 32000)
        assert names(simulation.launches).count("plugin.attention") == 32
        assert simulation.findings == []
