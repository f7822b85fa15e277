"""Each operator and its gradient against torch's CPU kernel, with no fallback."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st


def ints(x, *values):
    return torch.tensor(values, device=x.device)


def matrix_loss(function, **options):
    return lambda x, y: function(x[0, 0], ints(x, 1, 5, 0, 2), **options)


def assign(x, y):
    x = x.clone()
    x[:, [2, 0], [1, -1]] = y[0, :2, 0]
    x[y[..., 0] > 0] = 7
    x[..., [1]] = y[:1, :1, :1, :1]
    return x


UNARY = "abs neg sign floor ceil relu reciprocal exp erf sigmoid tanh sin cos atan isnan isfinite tril triu expm1"
ACTIVATIONS = "silu gelu hardswish hardsigmoid relu6 leaky_relu logsigmoid hardtanh softplus elu mish glu"
BINARY = "add sub mul div maximum minimum eq ne lt le gt ge logical_and logical_xor rsub"
REDUCTIONS = "sum mean amax amin max min argmax argmin prod all any var std cumsum softmax log_softmax sort"

# Each takes two tensors of shape [2, 3, 4, 6].
CASES = {
    **{name: lambda x, y, name=name: getattr(torch, name)(x) for name in UNARY.split()},
    **{name: lambda x, y, name=name: getattr(F, name)(x * 3) for name in ACTIVATIONS.split()},
    **{name: lambda x, y, name=name: getattr(torch, name)(x, y[0, :, :1]) for name in BINARY.split()},
    **{name: lambda x, y, name=name: getattr(torch, name)(x, dim=-2) for name in REDUCTIONS.split()},
    "whole reductions": lambda x, y: (x.sum(), x.mean(), x.max(), x.argmin(), (x > 0).sum(), (x > 0).any()),
    "norms": lambda x, y: (x.norm(), x.norm(1, 1), x.norm(math.inf)),
    "roots and logs": lambda x, y: (x.abs().sqrt(), x.abs().rsqrt(), x.abs().log(), (x.abs() * 1e-9).log1p() * 1e9),
    "numbers": lambda x, y: (2 - x, x / 3, 2 / x, x**3, x**2, 2**x, x + torch.tensor(2.0), x.sub(y, alpha=2)),
    "promotion": lambda x, y: (x.long() + 0.5, x.int() * y, x.long() / 2, (x > 0) + (y > 0), (x > 0) * 3),
    "integers": lambda x, y: ((x * 9).long() // 4, (x * 9).long() % 4, ~x.long(), ~(x > 0) & (y > 0)),
    "masks": lambda x, y: ((x * 9).long() & (y > 0), torch.isin((x * 3).long(), ints(x, 1, -2), invert=True)),
    "in place": lambda x, y: x.clone().mul_(y).add_(1).clamp_(-1, 2).addcmul_(x, y, value=2).lerp_(y, 0.3),
    "out": lambda x, y: torch.add(x.detach(), 1, out=x.new_empty(0)),
    "tanh gelu": lambda x, y: F.gelu(x, approximate="tanh"),
    "choosing": lambda x, y: (torch.where(x > 0, y, 2.0), x.masked_fill(y[0] > 0, -1), x.clamp(min=0.1)),
    "topk": lambda x, y: x.topk(2, 1),
    "joining": lambda x, y: (torch.cat([x, y[:, :1], x.new_empty(0)], 1), torch.stack([x, y], 2), x.repeat(1, 2, 1, 1)),
    "views": lambda x, y: (x.permute(2, 0, 3, 1) * 2, x[1, ::2, 1:, 3:] * 2, x.diagonal(0, 2, 3) * 2, x.flip(1, 3)),
    "roll": lambda x, y: (x.roll((1, -2), (1, 3)), x.roll(5)),
    "bernoulli": lambda x, y: (x > 0).mul(0.75).bernoulli(),
    "halves": lambda x, y: ((x.detach() * 1e3).half() / 2**17, x.detach().bfloat16() + y.detach().bfloat16()),
    "lstm": lambda x, y: torch.nn.LSTM(6, 5).to(x.device)(x[0])[0],
    "gru": lambda x, y: torch.nn.GRU(6, 5).to(x.device)(x[0])[0],
    "writes": lambda x, y: x.slice_scatter(y[..., :2], 3, 1, 5, 2),
    "pad": lambda x, y: F.pad(x, (1, -2, 0, 3), value=2),
    "gather": lambda x, y: x.gather(2, ints(x, 3, 0, 3).view(1, 1, 3, 1).expand(2, 2, 3, 5)),
    "index_select": lambda x, y: x.index_select(1, ints(x, 2, 2, 0)),
    "index": lambda x, y: (x[:, ints(x, -1, 0)], x[[1, 0], :, [[2], [-3]]], x[:, [1, 0], [3, 3]]),
    "scatter": lambda x, y: (x.scatter(1, y.argmax(1, True), y[:, :1]), x.scatter(3, y.argmax(3, True), 5)),
    "assignment": assign,
    "upsampling": lambda x, y: (F.interpolate(x, scale_factor=2), F.interpolate(x, (7, 5), mode="bilinear")),
    "edge pads": lambda x, y: (F.pad(x, (2, 1, 0, 3), "reflect"), F.pad(x[0], (1, 4), "replicate")),
    "prelu": lambda x, y: (F.prelu(x, y[0, :, 0, 0]), F.threshold(x, 0.5, 3)),
    "clamp by tensors": lambda x, y: (x.clamp(y, y.abs()), x.clamp(max=y)),
    "eye": lambda x, y: (torch.eye(3, device=x.device), torch.eye(2, 3, device=x.device)),
    "index_fill": lambda x, y: (x.index_fill(1, ints(x, 2), 5), x.index_copy(1, ints(x, 2, 0), y[:, :2])),
    "no dimensions": lambda x, y: (x[0, 0, 0].gather(0, ints(x, 2)[0]), x.sum().index_select(0, ints(x, 0))),
    "conv_transpose2d, padded past its stride": lambda x, y: F.conv_transpose2d(
        x, y.transpose(0, 1)[..., :2, :2], y[0, 0, 0, :2], 2, (1, 3), (2, 3), dilation=4
    ),
    "embedding": lambda x, y: F.embedding(ints(x, 1, 3, 1, 0), x[0, 0], padding_idx=0),
    "products": lambda x, y: (x @ y.mT, x.mT @ y[0, 0], x[0, 0] @ y[0, 0, 0], x[0, 0, 0] @ y[0, 0, 0]),
    "linear": lambda x, y: F.linear(x, y[0, 0], y[1, 0, 0, :4]),
    "addmm": lambda x, y: torch.addmm(y[1, 0, :, :4], x[0, 0], y[0, 0].T, beta=2, alpha=3),
    "attention": lambda x, y: F.scaled_dot_product_attention(x, y, x * y, is_causal=True),
    "conv1d": lambda x, y: F.conv1d(x[0], y[0, :2, :, :3], y[1, 0, 0, :2], 2, 1),
    "conv2d": lambda x, y: F.conv2d(x, y[0, :, None, :2, :3], y[1, 0, 0, :3], (1, 2), (2, 1), (2, 1), 3),
    "conv3d": lambda x, y: F.conv3d(x[:, None], y[:, None, :2, :2, :2], padding=1),
    "conv_transpose2d": lambda x, y: F.conv_transpose2d(x, y.transpose(0, 1), y[0, 0, 0, :2], 2, (1, 0), 1),
    "conv_transpose3d": lambda x, y: F.conv_transpose3d(x[:, None], y[None, :, :2, :2, :2], None, 2, (1, 0, 0), 1),
    "distances": lambda x, y: (F.pairwise_distance(x, y), torch.dist(x, y, 3)),
    "max_pool2d": lambda x, y: F.max_pool2d(x, 3, 2, ceil_mode=True, return_indices=True),
    "avg_pool2d": lambda x, y: (F.avg_pool2d(x[0], 2), F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
    "other pools": lambda x, y: (F.adaptive_avg_pool2d(x, (3, 4)), F.max_pool3d(x, 2), F.avg_pool3d(x, 2)),
    "frozen batch norm": lambda x, y: F.batch_norm(x, x.new_ones(3), x.new_ones(3) * 2, y[0, :, 0, 0], y[1, :, 0, 0]),
    "batch norm": lambda x, y: F.batch_norm(x[0], None, None, training=True),
    "layer norm": lambda x, y: (F.layer_norm(x, (4, 6), y[0, 0], y[1, 1]), F.layer_norm(x, (6,))),
    "group norm": lambda x, y: F.group_norm(x.mT.transpose(1, 2).contiguous(), 2, y[0, 0, 0], y[1, 0, 0]),
    "cross entropy": matrix_loss(F.cross_entropy, ignore_index=2),
    "cross entropy, unreduced": matrix_loss(F.cross_entropy, reduction="none"),
    "cross entropy of pixels": lambda x, y: F.cross_entropy(x, (y[:, 0] > 0).long(), ints(x, 1.0, 2.0, 3.0)),
    "losses": lambda x, y: (F.mse_loss(x, y), F.smooth_l1_loss(x, y), F.binary_cross_entropy_with_logits(x, y)),
    "random": lambda x, y: (F.dropout(x, 0.3), torch.rand_like(x), torch.randint(9, (5,), device=x.device)),
    "factories": lambda x, y: (torch.arange(0.5, 3, 0.3, device=x.device), x.new_full((2,), 7), x.new_zeros(3).bool()),
}


# Each takes a function that makes a tensor on the device under test.
EDGES = {
    "half variance": lambda new: new([30.0, -30.0] * 500).half().var(),
    "half deviation": lambda new: new([300.0, -300.0]).half().std(),
    "half norm": lambda new: new([100.0, 50.0]).half().norm(3),
    "half addcmul": lambda new: new([0.0]).half().addcmul(new([1e3]).half(), new([1e3]).half(), value=1e-3),
    "half times a loss scale": lambda new: (new([1e-3]).half() * new(1e5), new([1e3]).half() / new(1e5)),
    "argmin of the least integer": lambda new: new([3, -(2**63)]).argmin(),
    "lerp to the end": lambda new: (new([1e8]).lerp(new([1.0]), 1.0), new([1e8]).lerp(new([1.0]), new([1.0]))),
    "large arange": lambda new: torch.arange(2.0**25, 2**25 + 3, dtype=torch.int64, device=new(0).device),
    "integer arange": lambda new: torch.arange(0.1, -8.01, -4.0, dtype=torch.int64, device=new(0).device),
    "integer hardtanh": lambda new: F.hardtanh(new([-3, 3]), -1.5, 1.5),
    "filling an expanded view": lambda new: new([[1.0], [2.0]])[:1].expand(2, 3).fill_(5),
    "padding bools": lambda new: F.pad(new([False]), (1, 1), value=0.5),
    "the mean of empty rows": lambda new: torch.native_layer_norm(new([[], []]), [0], None, None, 1e-5)[1],
    "gathering nothing": lambda new: new([1.0]).gather(0, new([[]]).long()),
    "any and all of no axes": lambda new: (new([0.0, 2.0]).any(dim=()), new([True, False]).all(dim=[])),
    "any and all of bytes": lambda new: (new([0, 2]).byte().any(), new([[0, 2], [1, 3]]).byte().all(1)),
    "any of bytes into out": lambda new: [
        torch.any(new([[0, 2]]).byte(), 0, out=new([]).to(dtype)) for dtype in (torch.bool, torch.uint8)
    ],
    "int32 arange": lambda new: torch.arange(0.5, 5.5, 1.5, dtype=torch.int32, device=new(0).device),
    "large int32 arange": lambda new: torch.arange(2.0**24, 2**24 + 4, dtype=torch.int32, device=new(0).device),
    "sums in the type of out": lambda new: [
        function(new([6e4, 6e4]).half(), 0, out=new([])) for function in (torch.sum, torch.cumsum)
    ],
    "a product of integers in the type of out": lambda new: torch.prod(new([2**40, 2**40]), 0, out=new([])),
    "products in the type of out": lambda new: [
        function(new([6e4, 6e4]).half(), 0, out=new([])) for function in (torch.prod, torch.cumprod)
    ],
    "half conv_transpose3d with a bias": lambda new: F.conv_transpose3d(
        new([[[[[1.0, 2.0]]]]]).half(), new([[[[[3.0, 4.0]]]]]).half(), new([5.0]).half()
    ),
    "half conv_transpose2d with a bias and extra rows": lambda new: F.conv_transpose2d(
        new([[[[1.0, 2.0]]]]).half(), new([[[[3.0, 4.0]]]]).half(), new([5.0]).half(), 2, output_padding=1
    ),
}
MISTAKES = {
    "appears twice": lambda new: new([[1.0]]).sum((0, -2)),
    r"twice in \[0, 0": lambda new: new([1.0]).flip(0, 0),
    "do not join": lambda new: torch.cat([new([[1.0]]), new([[1.0, 2.0]])[:0]]),
    "must be a vector": lambda new: new([1.0]).index_select(0, new([[0]])),
    "index cannot be": lambda new: new([1.0]).index_select(0, new([0.0])),
    "mask must be bool": lambda new: new([1.0]).masked_fill(new([1]), 0),
    "no dimensions": lambda new: new([1.0]).masked_fill(new([True]), new([2.0])),
    "approximate is": lambda new: F.gelu(new([1.0]), approximate="fast"),
    "is no int64": lambda new: new([1]).masked_fill(new([True]), -math.inf),
    "alpha is 1.5": lambda new: new([1]).add(new([1]), alpha=1.5),
    "a mean takes floats": lambda new: torch.mean(new([1, 2]), 0, out=new([])),
    "negative powers": lambda new: new([2]) ** -1,
    "no rounding_mode": lambda new: new([1.0]).div(2, rounding_mode="up"),
    "stride is": lambda new: F.avg_pool2d(new([[[1.0]]]), 1, 0),
    "over half the window": lambda new: F.max_pool2d(new([[[1.0]]]), 2, padding=2),
}


def on_device(values):
    return torch.tensor(values).to("xpusim")


@pytest.mark.parametrize("name", EDGES)
def test_an_edge_case(name):
    torch.testing.assert_close(EDGES[name](on_device), EDGES[name](torch.tensor), check_device=False)


@pytest.mark.parametrize("cause", MISTAKES)
def test_what_the_cpu_refuses_is_refused_with_its_cause(cause):
    with pytest.raises((RuntimeError, IndexError)):
        MISTAKES[cause](torch.tensor)
    with pytest.raises(ValueError, match=cause):
        MISTAKES[cause](on_device)


def outputs_and_gradients(name, device):
    torch.manual_seed(1)
    inputs = [torch.randn(2, 3, 4, 6).to(device).requires_grad_() for _ in range(2)]
    result = CASES[name](*inputs)
    outputs = list(result) if isinstance(result, tuple) else [result]
    if tracked := [each for each in outputs if each.requires_grad]:
        torch.autograd.backward(tracked, [torch.randn(each.shape).to(device) for each in tracked])
    return outputs + [each.grad for each in inputs if each.grad is not None]


@pytest.mark.parametrize("name", CASES)
def test_an_operator_and_its_gradient(name):
    got = outputs_and_gradients(name, "xpusim")
    assert {each.device.type for each in got} == {"xpusim"}
    torch.testing.assert_close([each.cpu() for each in got], outputs_and_gradients(name, "cpu"), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"padding_idx": 1}, {"include_last_offset": True}])
def test_the_first_of_a_bags_equal_maxima_gets_the_gradient(options):
    def result_and_gradient(new):
        table = new([[1.0, 0.0, -3.0], [1.0, 0.0, -2.0], [1.0, -1.0, -2.0]]).requires_grad_()
        result = F.embedding_bag(new([2, 1, 0, 0, 0, 1, 1]), table, new([0, 3, 3, 6, 7]), mode="max", **options)
        result.backward(new(list(range(1, result.numel() + 1))).float().view(result.shape))
        return result, table.grad

    torch.testing.assert_close(result_and_gradient(on_device), result_and_gradient(torch.tensor), check_device=False)


@st.composite
def layouts(draw):
    axes = draw(st.lists(st.tuples(st.integers(1, 4), st.sampled_from([0, 1, 2, 3, 4, 6, 12, 24])), max_size=4))
    offset = draw(st.integers(0, 9))
    length = offset + 1 + sum((size - 1) * stride for size, stride in axes) + draw(st.integers(0, 9))
    return length, ([size for size, _ in axes], [stride for _, stride in axes], offset)


@given(layouts())
def test_any_strided_view_can_be_read_and_written(layout):
    length, view = layout
    want = torch.arange(length, dtype=torch.float32)
    got, values = want.to("xpusim"), want.as_strided(*view).clone()
    assert torch.equal(got.as_strided(*view).cpu(), values)
    if values.unique().numel() == values.numel():
        for memory in (got, want):
            memory.as_strided(*view).mul_(-2)
        assert torch.equal(got.cpu(), want)
