"""Sampling, shapes that depend on values, int8 products, and a model of experts, with no fallback."""

import copy
import math

import pytest
import torch

import xpusim
from tests.torch_frontend.costs import assert_like_cpu, launched, learned, names
from xpusim.frontends.torch import configure

# Each takes integers from -2 to 2, of shape [6, 4].
CASES = {
    "nonzero": lambda x: (x.nonzero(), (x > 9).nonzero(), x[0, 0].nonzero(), x[:0].nonzero(), torch.where(x.T > 0)),
    "masked_select": lambda x: (x.masked_select(x[0] > 0), x.masked_select(x > 9)),
    "masks": lambda x: (x[x > 0], x[x[:, 0] > 0], x[:, x[0] < 1], x[x[:, 0] > 0, 1]),
    "assignment": lambda x: x.index_put([x > 0], -x[x > 0]),
    "masked_scatter": lambda x: x.masked_scatter(x[0] > 0, x.T * 7),
    "unique": lambda x: (x.unique(), x.unique(return_inverse=True, return_counts=True), x[:0].unique()),
    "unique bytes": lambda x: x.abs().byte().unique(),
    "unique rows": lambda x: (x[:, :2] > 0).unique(dim=0, return_inverse=True, return_counts=True),
    "runs": lambda x: x.unique_consecutive(return_inverse=True, return_counts=True),
    "bincount": lambda x: (x.flatten().abs().bincount(minlength=5), x[0].abs().bincount(x[1].float())),
    "repeats": lambda x: x.repeat_interleave(x[:, 0].abs(), 0),
    "searching": lambda x: torch.searchsorted(x.sort().values, x, right=True),
    "mode": lambda x: x.mode(0).values,
    "bits": lambda x: (x & 6, x & x[0], x.int() & (x > 0)),
}
MISTAKES = {
    "not all zero": lambda x: (x * 0).multinomial(1),
    "not negative": lambda x: (x - 2).multinomial(2, True),
    "must be finite": lambda x: (x * math.nan).multinomial(1),
    "cannot draw 4 of 3": lambda x: x.multinomial(4),
    "none can be negative": lambda x: x.repeat_interleave(-x.long()),
    "takes 3 values": lambda x: x.masked_scatter(x > 0, x[:2]),
    "must be int8": lambda x: torch._int_mm(x[None], x[:, None]),
}


def int8(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


@pytest.mark.parametrize("name", CASES)
def test_a_shape_that_depends_on_values(name):
    x = torch.randint(-2, 3, (6, 4))
    torch.testing.assert_close(CASES[name](x.to("xpusim")), CASES[name](x), check_device=False)


@pytest.mark.parametrize("cause", MISTAKES)
def test_what_the_cpu_refuses_is_refused_with_its_cause(cause):
    x = torch.tensor([1.0, 2.0, 3.0])
    with pytest.raises(RuntimeError):
        MISTAKES[cause](x)
    with pytest.raises(ValueError, match=cause):
        MISTAKES[cause](x.to("xpusim"))


def test_a_selection_is_a_count_and_one_call():
    forward, _ = assert_like_cpu(lambda x, mask: x.masked_select(mask), learned(4, 5), torch.randn(4, 5) > 0)
    assert names(forward) == ["nonzero_count", "masked_select"]


@pytest.mark.parametrize("shape", [(50,), (7, 50)])
@pytest.mark.parametrize(("count", "replacement"), [(1, False), (1, True), (9, False), (80, True)])
def test_a_seed_gives_the_samples_of_the_cpu(shape, count, replacement):
    weights = torch.randn(shape).relu()

    def draw(device):
        torch.manual_seed(3)
        return [weights.to(device).multinomial(count, replacement).tolist() for _ in range(2)]

    assert draw("xpusim") == draw("cpu")


def test_a_timing_only_run_can_sample():
    with xpusim.simulate("r200", timing_only=True) as simulation:
        assert torch.ones(2, 9, device="xpusim").multinomial(1).shape == (2, 1)
    assert simulation.findings == []


@pytest.mark.parametrize("depth", [0, 40, 2500])
@pytest.mark.parametrize("flips", [(False, False), (False, True), (True, False)])
def test_int8_products_are_exact(depth, flips):
    x, w = int8(5, depth), int8(depth, 7)
    x[0], w[:, 0], x[1], w[:, 1] = -128, -128, 127, 127  # Their sums are beyond the whole numbers of float32.
    x[1, :1] = 126
    left, right = (
        each.T.contiguous().to("xpusim").T if flip else each.to("xpusim") for each, flip in zip((x, w), flips)
    )
    with launched() as launches:
        got = torch._int_mm(left, right)
    assert got.dtype == torch.int32
    assert torch.equal(got.cpu().long(), x.long() @ w.long())
    assert [each.work.tgemm for each in launches if each.work.products] == ["int8"] * math.ceil(depth / 1024)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(("chosen", "used"), [("int16", "int8"), ("float32", "float32")])
def test_int8_weights(dtype, chosen, used):
    x, w, scales = torch.randn(5, 64).to(dtype), int8(12, 64), (torch.rand(12) / 100).to(dtype)
    with configure(tgemm=chosen), launched() as launches:
        got = torch._weight_int8pack_mm(*(each.to("xpusim") for each in (x, w, scales)))
    assert [each.work.tgemm for each in launches if each.work.products] == [used]
    step = x.float().abs().max() / 127
    seen = (x.float() / step).round() * step if used == "int8" else x.float()
    want = (seen @ w.float().T * scales.float()).to(dtype)
    torch.testing.assert_close(got.cpu(), want, rtol=1e-3, atol=1e-5)


@pytest.fixture(params=["eager", "grouped_mm", "batched_mm"])
def mixtral(transformers, request):
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_local_experts": 4}
    config = transformers.MixtralConfig(**sizes, **heads, initializer_range=0.2, experts_implementation=request.param)
    return transformers.MixtralForCausalLM(config).eval()


def test_a_timing_only_mixtral_warns_where_the_host_reads_the_routing(mixtral):
    with xpusim.simulate("r200", timing_only=True) as simulation, torch.no_grad():
        assert mixtral.to("xpusim")(torch.randint(64, (2, 7)).to("xpusim")).logits.shape == (2, 7, 64)
    reads_routing = mixtral.config._experts_implementation != "batched_mm"
    assert {each.kind for each in simulation.findings} == ({"no-data"} if reads_routing else set())


def test_a_mixtral_agrees_with_the_cpu(mixtral):
    tokens = torch.randint(3, 64, (2, 7))

    def run(device):
        model, ids = copy.deepcopy(mixtral).to(device), tokens.to(device)
        output = model(ids, labels=ids, output_router_logits=True)
        output.loss.backward()
        torch.manual_seed(1)
        sampled = model.generate(ids, max_new_tokens=3, do_sample=True, top_p=0.9, pad_token_id=0)
        return output.logits, output.loss, sampled, [each.grad for each in model.parameters()]

    torch.testing.assert_close(run("xpusim"), run("cpu"), rtol=1e-4, atol=1e-4, check_device=False)
