"""What the PaddlePaddle cases leave out: uneven padding, empty tensors, threads and refusals."""

import numpy as np
import pytest

import xpusim
from tests.reference import products, windows
from tests.support import assert_close, normal
from xpusim import InvalidArgument, ops, to_device
from xpusim.kernels.base.window import Window

rng = np.random.default_rng(0)


def zeros(*shape, dtype=np.float32):
    return to_device(np.zeros(shape, dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_folds_four_paddings_are_top_left_bottom_right(sim, dtype):
    window = Window((3, 2), (2, 1), (2, 0), (1, 3), (1, 2))
    attributes = dict(output_sizes=[7, 6], kernel_sizes=[3, 2], strides=[2, 1], paddings=[2, 0, 1, 3], dilations=[1, 2])
    image, columns = normal(rng, 2, 3, 7, 6).astype(dtype), normal(rng, 2, 3, 3, 2, 4, 7).astype(dtype)
    folded = ops.fold(to_device(columns.reshape(2, 18, 28)), **attributes)
    assert_close(folded.numpy(), windows.fold(columns, (7, 6), window))
    unfolded = ops.fold_grad(to_device(image), **attributes)
    np.testing.assert_array_equal(unfolded.numpy(), windows.unfold(image, (4, 7), window).reshape(2, 18, 28))


def test_an_inclusive_average_counts_the_padding_on_each_side(sim):
    x = to_device(np.ones((1, 1, 1, 3), np.float32))
    attributes = dict(
        pooling_type="avg", ksize=[1, 3], strides=2, paddings=[0, 0, 0, 1], exclusive=False, ceil_mode=True
    )
    out = ops.pool2d(x, **attributes)
    assert out.numpy().ravel().tolist() == [1, 0.5]
    x_grad = ops.pool2d_grad(x, out, to_device(np.float32([[[[3, 2]]]])), **attributes)
    assert x_grad.numpy().ravel().tolist() == [1, 1, 2]
    assert [launch.name for launch in sim.launches] == ["pooling_forward", "memset", "pooling_backward"]


def test_transposed_convolution_is_int16_to_the_bit_by_default(sim):
    x, weight, bias, window = (
        normal(rng, 2, 4, 5, 6),
        normal(rng, 4, 3, 3, 3),
        normal(rng, 6),
        Window((3, 3), (2, 2), (1, 0), (2, 1), (1, 1)),
    )
    attributes = dict(strides=2, paddings=[1, 2, 0, 1], groups=2)
    out = ops.conv2d_transpose(*map(to_device, (x, weight, bias)), output_padding=[1, 0], fuse_relu=True, **attributes)
    product = products.quantised(products.convolve_transposed, x, weight, (2, 6, 9, 12), window, 2)
    np.testing.assert_array_equal(out.numpy(), np.maximum(product + bias[:, None, None], 0))

    dx, dfilter = ops.conv2d_transpose_grad(to_device(x), to_device(weight), out, input_grad=False, **attributes)
    want = products.quantised(products.filter_gradient, out.numpy(), x, weight.shape, window, 2)
    assert dx is None
    np.testing.assert_array_equal(dfilter.numpy(), want)


def test_results_are_bit_identical_on_one_and_two_threads():
    x, weight, depthwise = normal(rng, 4, 32, 40, 40), normal(rng, 32, 16, 4, 4), normal(rng, 32, 1, 3, 3)

    def results(threads):
        with xpusim.simulate(threads=threads):
            image, outputs = to_device(x), []
            for kind in ("max", "avg"):
                pool = dict(pooling_type=kind, ksize=3, strides=2, paddings=1)
                outputs += [out := ops.pool2d(image, **pool), ops.pool2d_grad(image, out, out, **pool)]
            for tgemm in (np.int16, np.float32):
                layer = dict(strides=2, paddings=1, tgemm=tgemm)
                outputs.append(out := ops.conv2d_transpose(image, to_device(weight), **layer))
                outputs += ops.conv2d_transpose_grad(image, to_device(weight), out, **layer)
            blocks = dict(output_sizes=40, kernel_sizes=3)
            outputs += [columns := ops.fold_grad(image, **blocks), ops.fold(columns, **blocks)]
            outputs.append(ops.depthwise_conv2d(image, to_device(depthwise)))
            return [output.numpy().tobytes() for output in outputs]

    assert results(1) == results(2)


def test_an_empty_batch_gives_an_empty_result_without_a_launch(sim):
    x, weight = zeros(0, 2, 4, 4), zeros(2, 1, 2, 2)
    pooled = ops.pool2d(x, pooling_type="max", ksize=2)
    assert pooled.numpy().shape == (0, 2, 3, 3)
    assert ops.pool2d_grad(x, pooled, pooled, pooling_type="max", ksize=2).shape == x.shape
    assert ops.depthwise_conv2d(x, weight).shape == (0, 2, 3, 3)
    assert ops.fold(ops.fold_grad(x, output_sizes=4, kernel_sizes=2), output_sizes=4, kernel_sizes=2).shape == x.shape
    dx, dfilter = ops.conv2d_transpose_grad(x, weight, ops.conv2d_transpose(x, weight))
    assert dx.shape == x.shape and dfilter.numpy().tolist() == weight.numpy().tolist()
    assert sim.launches == sim.findings == []


def test_shape_inference_needs_no_tensors():
    assert ops.conv2d_transpose_shape((1, 4, 7, 8), (4, 2, 3, 3), strides=2, padding_algorithm="SAME") == (1, 2, 13, 16)
    shape = ops.conv2d_transpose_shape([2, 4, 3, 3, 3], [4, 2, 2, 2, 2], groups=2, paddings=[0, 1, 0, 0, 1, 1])
    assert shape == (2, 4, 3, 4, 2)


IMAGE, FILTER = (1, 2, 4, 4), (2, 1, 2, 2)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "reason"),
    [
        ("pool2d", [IMAGE], dict(pooling_type="max", ksize=2, adaptive=True), "adaptive"),
        ("pool2d", [IMAGE], dict(pooling_type="max", ksize=[2, 2, 2]), "needs 2 values"),
        ("pool2d", [IMAGE], dict(pooling_type="sum", ksize=2), "pooling_type"),
        ("pool2d", [IMAGE], dict(pooling_type="max", ksize=5), "does not fit"),
        ("pool2d", [IMAGE], dict(pooling_type="max", ksize=2, strides=0), "strides"),
        ("pool2d", [IMAGE], dict(pooling_type="max", ksize=2, paddings=[-1, 0]), "paddings"),
        ("pool2d", [IMAGE], dict(pooling_type="max", ksize=2, padding_algorithm="FULL"), "padding_algorithm"),
        ("pool2d", [(2, 4, 4)], dict(pooling_type="max", ksize=2), "must be 4-D"),
        ("pool2d_grad", [IMAGE, (1, 2, 3, 3), IMAGE], dict(pooling_type="avg", ksize=2), "out_grad has shape"),
        ("pool2d_grad", [IMAGE, IMAGE, IMAGE], dict(pooling_type="avg", ksize=2), "the output is 4x4"),
        ("conv2d_transpose", [IMAGE, (3, 1, 2, 2)], {}, "the filter is for 3"),
        ("conv2d_transpose", [IMAGE, (2, 1, 2, 2, 2)], {}, "must be 4-D"),
        ("conv2d_transpose", [IMAGE, FILTER], dict(groups=3), "groups do not divide"),
        ("conv2d_transpose", [IMAGE, FILTER], dict(strides=[1, 1, 1]), "needs 2 values"),
        ("conv2d_transpose", [IMAGE, FILTER], dict(paddings=[1, 1, 1]), "needs 2 or 4"),
        ("conv2d_transpose", [IMAGE, FILTER], dict(paddings=3), "leaves nothing"),
        ("conv2d_transpose", [IMAGE, FILTER], dict(strides=2, output_padding=2), "must be from"),
        ("conv2d_transpose", [IMAGE, FILTER], dict(strides=2, output_size=[7, 8]), "must be from"),
        ("conv2d_transpose", [IMAGE, FILTER], dict(strides=2, output_size=9, output_padding=1), "both"),
        ("conv2d_transpose", [(*IMAGE, 4), (*FILTER, 2)], dict(strides=2, output_padding=1), "4-D input only"),
        ("conv2d_transpose", [IMAGE, FILTER, (2,)], {}, "bias has 2 values"),
        ("conv2d_transpose", [IMAGE, FILTER], dict(tgemm=np.complex64), "tgemm"),
        ("conv2d_transpose_grad", [IMAGE, FILTER, (1, 1, 5, 5)], dict(data_format="NHWC"), "NCHW only"),
        ("conv2d_transpose_grad", [IMAGE, FILTER, (1, 1, 6, 5)], {}, "out_grad has shape"),
        ("depthwise_conv2d", [IMAGE, (3, 1, 2, 2)], {}, "must be a multiple"),
        ("depthwise_conv2d", [IMAGE, (2, 2, 2, 2)], {}, "second dimension"),
        ("depthwise_conv2d", [IMAGE, FILTER], dict(groups=1), "groups is 1"),
        ("fold", [(1, 7, 9)], dict(output_sizes=4, kernel_sizes=2), "7 rows"),
        ("fold", [(1, 8, 4)], dict(output_sizes=4, kernel_sizes=2), "give 3x3"),
        ("fold_grad", [IMAGE], dict(output_sizes=5, kernel_sizes=2), "output_sizes is"),
    ],
)
def test_refusals(sim, name, shapes, attributes, reason):
    with pytest.raises(InvalidArgument, match=reason) as raised:
        getattr(ops, name)(*(zeros(*shape) for shape in shapes), **attributes)
    assert isinstance(raised.value, ValueError) and raised.value.code == 1


def test_wrong_types_are_refused(sim):
    for x, reason in ((zeros(*IMAGE, dtype=np.float64), "must be float32"), (np.zeros(IMAGE), "to_device")):
        with pytest.raises(InvalidArgument, match=reason):
            ops.pool2d(x, pooling_type="max", ksize=2)
    with pytest.raises(InvalidArgument, match="no type object"):
        to_device(np.array([None]))


def test_a_tensor_round_trips_and_is_freed_when_dropped(sim):
    values = np.arange(12, dtype=">i4").reshape(3, 4).T
    tensor = to_device(values)
    assert (tensor.shape, tensor.dtype, tensor.nbytes) == ((4, 3), np.int32, 48)
    np.testing.assert_array_equal(tensor.numpy(), values)
    assert to_device(np.float32(2)).numpy() == np.float32(2)
    del tensor
    assert sim.memory_stats().used == 0
    with pytest.raises(xpusim.XpuError, match="largest free block") as raised:
        xpusim.empty(1 << 40)
    assert raised.value.code == -705
