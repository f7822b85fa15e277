"""NaN, infinities and overflow, which random samples never hold, and what one element-wise operator launches."""

import math

import pytest
import torch
import torch.nn.functional as F

from tests.torch_frontend.costs import assert_like_cpu, learned, names
from xpusim.frontends.torch import configure

NAN, INF = math.nan, math.inf
SPECIAL = [NAN, INF, -INF, 0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -3.5, 6.0, 1e30, -1e30]
UNARY = "sign sgn abs relu round trunc frac floor ceil log1p expm1 exp2 log2 log10 logit signbit nan_to_num isnan isinf"
BINARY = "fmod atan2 copysign fmax fmin hypot logaddexp xlogy heaviside"
ALONG_AN_AXIS = "cumsum cumprod cummax cummin logcumsumexp median nanmedian nansum count_nonzero"
GATES = {
    "relu": F.relu,
    "relu in place": lambda x: x.clone().relu_(),
    "relu6": F.relu6,
    "hardtanh": F.hardtanh,
    "threshold": lambda x: F.threshold(x, 0.5, 2),
    "leaky_relu": F.leaky_relu,
    "hardsigmoid": F.hardsigmoid,
    "abs": torch.abs,
    "hardshrink": F.hardshrink,
}
ACTIVATIONS = "relu relu6 leaky_relu elu selu celu softplus mish hardswish logsigmoid"
# Each is one launch, and the count is that of its gradient, where the library has one.
SINGLE = {
    **{name: (getattr(F, name), 1) for name in ACTIVATIONS.split()},
    "tanh gelu": (lambda x: F.gelu(x, approximate="tanh"), 1),
    "flip": (lambda x: x.flip(0, 1), 1),
    "roll": (lambda x: x.roll((1, -2), (0, 1)), 1),
    "tril": (torch.tril, 1),
    **{name: (getattr(torch, name), None) for name in ["log1p", "exp2", "round", "nan_to_num"]},
    **{name: (lambda x, name=name: getattr(torch, name)(x, x), None) for name in ("fmod", "atan2")},
    **{name: (lambda x, name=name: getattr(torch, name)(x, x, x), None) for name in ("lerp", "addcmul", "addcdiv")},
    **{name: (lambda x, name=name: getattr(torch, name)(x), None) for name in ("isnan", "isinf", "isfinite")},
    "cumsum": (lambda x: x.cumsum(0), None),
    "mse_loss": (lambda x: F.mse_loss(x, x), None),
}


def assert_same(function, *inputs, **tolerance):
    got = function(*(each.to("xpusim") for each in inputs))
    torch.testing.assert_close(got, function(*inputs), equal_nan=True, check_device=False, **tolerance)


@pytest.mark.parametrize("name", UNARY.split())
def test_a_function_of_special_values(name):
    assert_same(getattr(torch, name), torch.tensor(SPECIAL))


@pytest.mark.parametrize("name", BINARY.split())
def test_a_function_of_any_two_special_values(name):
    values = torch.tensor(SPECIAL)
    assert_same(getattr(torch, name), values[:, None], values)


@pytest.mark.parametrize("name", ALONG_AN_AXIS.split())
def test_special_values_along_an_axis(name):
    rows = torch.tensor([[1, NAN, 2, 0.5, 3], [-INF, -INF, 1, INF, 2], [3, 1, 0, 2, 4]])
    assert_same(lambda x: getattr(torch, name)(x, 1), rows)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_sign_of_nan_is_zero(dtype):
    assert torch.tensor([NAN, -2, 3], dtype=dtype).to("xpusim").sign_().tolist() == [0, -1, 1]


@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize("value", [NAN, INF, -INF, 0.0, 0.5, 6.0])
def test_a_gradient_at_a_special_value(name, value):
    assert_like_cpu(GATES[name], torch.tensor([value], requires_grad=True))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_relu_passes_a_gradient_at_nan_and_stops_even_an_infinite_one_below_zero(dtype):
    x = torch.tensor([NAN, -1, 1], dtype=dtype).to("xpusim").requires_grad_()
    x.relu().backward(torch.tensor([2, INF, INF], dtype=dtype).to("xpusim"))
    assert x.grad.tolist() == [2, 0, INF]


@pytest.mark.parametrize("shape", [(3,), (3, 1), (1, 3, 1)])
def test_a_running_sum_does_not_overflow_on_the_way(shape):
    values = torch.tensor([3e38, -3e38, -3e38]).view(shape).repeat_interleave(2 if len(shape) > 1 else 1, -1)
    sums = values.to("xpusim").cumsum(shape.index(3)).cpu()
    assert torch.equal(sums, values * torch.tensor([1, 0, 1]).view(shape))


def test_a_running_logarithmic_sum_of_large_values_keeps_the_digits_of_its_gradient():
    x = 1e4 + torch.randn(9)
    ours, exact = x.to("xpusim").requires_grad_(), x.double().requires_grad_()
    for each in (ours, exact):
        each.logcumsumexp(0).sum().backward()
    torch.testing.assert_close(ours.grad.cpu(), exact.grad.float())


def test_logarithms_of_whole_powers_are_whole():
    assert (2.0 ** torch.arange(-40, 40)).to("xpusim").log2().tolist() == list(range(-40, 40))
    assert torch.tensor([10**power for power in range(10)]).to("xpusim").log10().tolist() == list(range(10))


def test_a_half_lerp_keeps_the_digits_of_its_weight():
    assert_same(lambda start, end: start.lerp(end, 0.999), *torch.tensor([[1000], [0]], dtype=torch.bfloat16))


@pytest.mark.parametrize("name", SINGLE)
def test_one_operator_is_one_launch(name):
    function, backward_count = SINGLE[name]
    forward, backward = assert_like_cpu(function, torch.randn(3, 5).requires_grad_(bool(backward_count)))
    assert (len(forward), len(backward)) == (1, backward_count or 0), names(forward + backward)


def test_a_missing_operator_runs_as_torch_defines_it():
    assert_like_cpu(lambda x: F.huber_loss(x, x.flip(0), reduction="none"), learned(4, 3))
    assert_same(lambda x: x.clone().xlogy_(x.abs()), torch.randn(5))
    assert_same(lambda x: torch.frac(x, out=x.new_empty(0)), torch.randn(5) * 4)


def test_a_definition_that_cannot_finish_names_the_operator_and_the_step():
    x = torch.full([3], 2.0).to("xpusim")
    with pytest.raises(
        NotImplementedError, match=r"aten::special_log_ndtr \(in torch's definition of it: aten::\w*erfc"
    ):
        torch.special.log_ndtr(x)
    with pytest.raises(NotImplementedError, match=r"cannot run aten::lgamma\. xpusim"):
        x.lgamma_()
    assert x.tolist() == [2, 2, 2]


def test_a_defined_result_has_memory_of_its_own():
    x = torch.ones(3).to("xpusim")
    F.channel_shuffle(x.view(1, 3, 1), 1).zero_()
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "call", [lambda x: x.cummax(0), lambda x: x.cummin(0), lambda x: F.rrelu(x, 0.5, 0.5, training=True)]
)
def test_the_fallback_does_not_read_an_output_that_is_passed_as_an_argument(sim, call):
    with configure(cpu_fallback=True):
        assert_same(call, torch.randn(6, dtype=torch.float64))
    assert "CPU" in sim.summary()
    assert sim.findings == []
