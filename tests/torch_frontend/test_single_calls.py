"""Norms, resizing, dropout and cross entropy: their values against the CPU's, and what they launch."""

import pytest
import torch
import torch.nn.functional as F

from tests.torch_frontend.costs import assert_like_cpu, launched, learned, moved, names
from xpusim.frontends.torch import configure

IMAGES = 2, 6, 5, 4


def resizing(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


# The function, the shapes of its inputs, and the call that it makes.
SINGLE = {
    "rms_norm": (lambda x, w: F.rms_norm(x, (5, 4), w, 1e-3), [IMAGES, (5, 4)], "rms_layer_norm"),
    "bare rms_norm": (lambda x: F.rms_norm(x, (4,)), [IMAGES], "rms_layer_norm"),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (4,), w, b), [IMAGES, (4,), (4,)], "layer_norm"),
    "bare group_norm": (lambda x: F.group_norm(x, 2), [(2, 6, 7)], "group_norm"),
    "log_softmax": (lambda x: x.log_softmax(1), [IMAGES], "log_softmax"),
    "bilinear": (resizing("bilinear", size=(9, 3)), [IMAGES], "interpolate2d"),
    "bilinear by corners": (resizing("bilinear", scale_factor=1.7, align_corners=True), [IMAGES], "interpolate2d"),
    "linear": (resizing("linear", scale_factor=3), [(2, 3, 5)], "interpolate2d"),
    "nearest": (resizing("nearest", scale_factor=2), [IMAGES], "interpolate2d"),
    "nearest, to a size": (resizing("nearest", size=(3, 11)), [IMAGES], "interpolate2d"),
}


@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-5), (torch.float16, 1e-2)])
@pytest.mark.parametrize("name", SINGLE)
def test_one_launch_each_way(name, dtype, tolerance):
    function, shapes, call = SINGLE[name]
    passes = assert_like_cpu(function, *(learned(*shape, dtype=dtype) for shape in shapes), tolerance=tolerance)
    assert list(map(names, passes)) == [[call], [f"{call}_grad"]]


def test_group_norm_converts_its_parameters_once():
    passes = assert_like_cpu(lambda x, w, b: F.group_norm(x, 3, w, b), learned(*IMAGES), learned(6), learned(6))
    assert list(map(names, passes)) == [["group_norm"], ["group_norm_grad"]]
    norm, x = torch.nn.GroupNorm(3, 6).half().to("xpusim"), torch.randn(IMAGES).half().to("xpusim")
    first = norm(x)
    with launched() as launches:
        second = norm(x)
    assert names(launches) == ["group_norm"]
    assert torch.equal(first.cpu(), second.cpu())


def test_rms_norm_has_the_default_eps_of_the_cpu():
    assert_like_cpu(lambda x: F.rms_norm(x, (4,)), (torch.randn(3, 4) * 1e-3).half(), tolerance=2e-3)


@pytest.mark.parametrize("align_corners", [False, True])
def test_bicubic_resizing_is_one_launch(align_corners):
    forward, backward = assert_like_cpu(resizing("bicubic", size=(9, 3), align_corners=align_corners), learned(*IMAGES))
    assert (names(forward), len(backward)) == (["bicubic_resize2d"], 4)


@pytest.mark.parametrize(
    "mode, shape",
    [
        *((mode, IMAGES) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")),
        *((mode, (1, 2, 3, 5, 4)) for mode in ("nearest", "trilinear")),
    ],
)
@pytest.mark.parametrize("scale", [0.7, 1.7])
def test_a_scale_that_is_not_the_ratio_of_the_sizes(mode, shape, scale):
    forward, _ = assert_like_cpu(resizing(mode, scale_factor=scale), learned(*shape))
    assert len(forward) <= 3 * (len(shape) - 2)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample(mode, padding, align_corners):
    def sample(x, grid):
        return F.grid_sample(x, grid, mode, padding, align_corners)

    x, grid = learned(*IMAGES), learned(2, 3, 7, 2)
    forward, _ = assert_like_cpu(sample, x.detach(), grid.detach(), tolerance=1e-4)
    assert mode == "bicubic" or names(forward) == ["grid_sample"]
    assert_like_cpu(sample, x, grid, tolerance=1e-4)


@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-5), (torch.float16, 2e-3)])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy_passes_over_the_logits_once_each_way(reduction, dtype, tolerance):
    logits, labels = torch.randn(6, 4096).to(dtype), torch.tensor([0, 7, -100, 4095, 7, 1])
    logits[0, 0] = -200

    def loss(logits, labels):
        return F.cross_entropy(logits, labels, reduction=reduction)

    passes = assert_like_cpu(loss, logits.requires_grad_(), labels, tolerance=tolerance)
    for launches, call in zip(passes, ["hard_softmax_with_cross_entropy", "hard_softmax_with_cross_entropy_grad"]):
        assert call in names(launches)
        assert moved(launches) < 2.1 * logits.nbytes


def test_other_forms_of_cross_entropy():
    def second_derivative(logits, labels):
        return torch.autograd.grad(F.cross_entropy(logits, labels, ignore_index=2), logits, create_graph=True)[0]

    labels = torch.tensor([0, 2, 3])
    assert_like_cpu(second_derivative, learned(3, 4), labels)
    assert_like_cpu(F.cross_entropy, learned(*IMAGES), torch.randint(6, (2, 5, 4)))
    assert_like_cpu(F.cross_entropy, learned(3, 4), torch.rand(3, 4))
    assert_like_cpu(F.cross_entropy, learned(3, 4), torch.full((3,), -100))
    assert_like_cpu(lambda *inputs: F.cross_entropy(*inputs, label_smoothing=0.1), learned(3, 4), labels)


def dropped(x):
    torch.manual_seed(3)
    return F.dropout(x, 0.25)


def test_dropout_has_the_mask_of_the_cpu():
    assert list(map(names, assert_like_cpu(dropped, learned(50)))) == [["cast", "dropout_grad"]] * 2


def test_dropout_on_the_device_is_one_launch_and_follows_the_seed():
    x = torch.ones(10_000).to("xpusim").requires_grad_()
    with configure(device_dropout=True):
        with launched() as launches:
            y = dropped(x)
        assert torch.equal(dropped(x).cpu(), y.cpu())
        assert not torch.equal(F.dropout(x, 0.25).cpu(), y.cpu())
    y.sum().backward()
    assert names(launches) == ["dropout_v3"]
    assert y.cpu().unique().tolist() == pytest.approx([0, 4 / 3])
    assert y.mean().item() == pytest.approx(1, abs=0.03)
    torch.testing.assert_close(x.grad.cpu(), y.cpu())


def test_the_gradient_of_a_max_pool_does_not_move_a_strided_input():
    _, backward = assert_like_cpu(lambda x: torch.nn.functional.max_pool2d(x.mT, 2), learned(1, 2, 4, 6))
    assert names(backward) == ["max_pool2d_grad"]
