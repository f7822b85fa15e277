"""Optimisers, losses, dropout and the checks of mixed precision, against NumPy in float64."""

import numpy as np
import pytest
import torch

import xpusim
from tests.reference.training import adam_step, log_softmax
from tests.support import assert_close, kinds, normal, ok, run
from xpusim import to_device, xdnn

pytestmark = pytest.mark.filterwarnings("error")
SIZE, RATE, BETAS, EPS, IGNORED = 67, 0.125, (0.875, 0.96875), 2**-7, -100


def scalar(value):
    return to_device(np.float32([value]))


def zeros(*shape):
    return to_device(np.zeros(shape, np.float32))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_sgd_dense_and_sparse(ctx, sim, rng, dtype):
    param, grad = normal(rng, 2, 5, 7).astype(dtype)
    table, lr = to_device(param), scalar(RATE)
    ok(xdnn.sgd(ctx, to_device(grad), table, lr, table, param.size))
    assert_close(table.numpy(), param - RATE * grad.astype(float), np.finfo(dtype).eps)

    table, rows, want = to_device(param), [3, 0, 3], param.astype(float)
    ok(xdnn.sparse_sgd(ctx, to_device(grad), table, lr, rows, table, 7, 3))
    np.subtract.at(want, rows, RATE * grad[:3])
    assert_close(table.numpy(), want, np.finfo(dtype).eps)
    assert sim.launches[-1].bytes == 3 * grad[:3].nbytes + 4
    for stray in (5, -1):
        assert xdnn.sparse_sgd(ctx, to_device(grad), table, lr, [stray], table, 7, 1) == 1
    assert kinds(sim) == ["out-of-bounds"] * 2


@pytest.mark.parametrize(("nesterov", "decay"), [(0, 0), (1, 0), (1, 0.25)])
def test_momentum(ctx, rng, nesterov, decay):
    want, speed = normal(rng, SIZE), 0
    param, velocity = to_device(want), zeros(SIZE)
    for grad in normal(rng, 3, SIZE):
        ok(
            xdnn.momentum(
                ctx, param, velocity, to_device(grad), param, velocity, SIZE, scalar(RATE), nesterov, 0.75, decay
            )
        )
        pull = grad + decay * want.astype(float)
        speed = 0.75 * speed + pull
        want = want - RATE * (pull + 0.75 * speed if nesterov else speed)
    assert_close(param.numpy(), want)
    assert_close(velocity.numpy(), speed)


@pytest.mark.parametrize("form", ["adam", "adamw", "values", "pointers", "master", "multi_tensor"])
def test_every_form_of_adam(ctx, rng, form):
    state = normal(rng, SIZE), 0, 0
    param, first, second, half = to_device(state[0]), zeros(SIZE), zeros(SIZE), xpusim.empty([SIZE], np.float16)
    decay = 0 if form in ("adam", "multi_tensor") else 0.25
    advanced = list(map(scalar, BETAS))
    for step, values in enumerate(normal(rng, 4, SIZE), 1):
        grad, powers, moments = to_device(values), [beta**step for beta in BETAS], (first, second)
        if form == "adam":
            scalars = map(scalar, (*powers, RATE))
            ok(xdnn.adam(ctx, grad, *moments, param, *scalars, *moments, param, *BETAS, EPS, SIZE))
        elif form == "adamw":
            pointers = grad, *moments, param, *advanced, scalar(2 * RATE), *moments, param
            ok(xdnn.adamw(ctx, *pointers, *BETAS, EPS, decay, SIZE, 0.5, *advanced))
        elif form == "multi_tensor":
            lists = ([each.ptr, each.ptr + 4 * 7] for each in (grad, param, *moments))
            ok(xdnn.multi_tensor_adam(ctx, *lists, [7, SIZE - 7], RATE, *BETAS, EPS, 0, 2, 1, 0.0, *powers))
        else:
            given = (None, powers[0], None, powers[1])
            given = (scalar(powers[0]), 0, scalar(powers[1]), 0) if form == "pointers" else given
            params = (half, half, param, param) if form == "master" else (param, param, None, None)
            pointers = first, first, second, second, scalar(2 * RATE), grad, *params
            ok(xdnn.adamw(ctx, *BETAS, EPS, decay, 0.5, *given, *pointers, SIZE))
        state = adam_step(*state, values.astype(float), step, RATE, BETAS, EPS, decay)
    for got, want in zip((param, first, second), state):
        assert_close(got.numpy(), want)
    if form == "master":
        np.testing.assert_array_equal(half.numpy(), param.numpy().astype(np.float16))


def test_the_reference_adam_is_pytorchs(rng):
    state = rng.standard_normal(SIZE), 0, 0
    param = torch.tensor(state[0])
    optimiser = torch.optim.AdamW([param], RATE, BETAS, EPS, weight_decay=0.25)
    for step, grad in enumerate(rng.standard_normal((4, SIZE)), 1):
        param.grad = torch.tensor(grad)
        optimiser.step()
        state = adam_step(*state, grad, step, RATE, BETAS, EPS, 0.25)
    assert_close(state[0], param.numpy(), 1e-12)


@pytest.mark.parametrize("mode", [(1, 2, 1, 0.0), (0, 1, 1, 0.0), (0, 2, 0, 0.0), (0, 2, 1, 0.1)])
def test_the_unknown_modes_of_multi_tensor_adam_are_refused(ctx, mode):
    lists = ([zeros(2)] for _ in range(4))
    assert xdnn.multi_tensor_adam(ctx, *lists, [2], RATE, *BETAS, EPS, *mode) == xdnn.NOT_IMPLEMENT


def test_a_new_seed_or_rate_needs_no_new_plan(ctx, monkeypatch):
    x, mask, first, second = (zeros(SIZE) for _ in range(4))

    def step(number):
        ok(xdnn.dropout(ctx, x, x, mask, number, SIZE, True, 1 / number))
        ok(xdnn.random(ctx, mask, SIZE, 0, number, number))
        ok(xdnn.multi_tensor_adam(ctx, [mask], [x], [first], [second], [SIZE], 1 / number, *BETAS, EPS, 0, 2, 1, 0.0))

    step(2)
    for function in (xdnn.dropout, xdnn.random, xdnn.multi_tensor_adam):
        monkeypatch.setattr(function, "declaration", None)
    step(3)


@pytest.mark.parametrize("classes", [1, 5, 131])
@pytest.mark.parametrize("kind", ["hard", "soft"])
def test_cross_entropy_and_its_gradients(ctx, rng, kind, classes):
    logits, dloss, sizes = normal(rng, 9, classes) * 3, normal(rng, 9), (9, classes)
    if kind == "hard":
        label = np.where(np.arange(9) == 4, IGNORED, rng.integers(0, classes, 9))
        weights, ignored = 1.0 * (label[:, None] == np.arange(classes)), [IGNORED]
    else:
        label = weights = rng.dirichlet(np.ones(classes), 9).astype(np.float32)
        ignored = []
    logs = log_softmax(logits.astype(float))
    prob, want = np.exp(logs).astype(np.float32), -(weights * logs).sum(1)

    softmax, loss = to_device(logits), xpusim.empty([9])
    ok(
        getattr(xdnn, f"{kind}_softmax_with_cross_entropy")(
            ctx, softmax, to_device(label), softmax, loss, *ignored, *sizes
        )
    )
    assert_close(softmax.numpy(), prob)
    assert_close(loss.numpy(), want)
    matched = [xpusim.empty([9])] * (kind == "hard")
    assert_close(
        run(ctx, getattr(xdnn, f"{kind}_cross_entropy"), [prob, label], *matched, *sizes, *ignored, shape=[9]), want
    )
    for each in matched:
        assert_close(each.numpy(), (weights * prob).sum(1))

    backward = getattr(xdnn, f"{kind}_softmax_with_cross_entropy_grad")
    for use_softmax, slopes in ((True, prob * weights.sum(1, keepdims=True) - weights), (False, -weights / prob)):
        dx = to_device(prob)
        ok(backward(ctx, to_device(dloss), to_device(label), dx, dx, *ignored, use_softmax, *sizes))
        assert_close(dx.numpy(), dloss[:, None] * slopes)


def test_a_loss_survives_probabilities_that_underflow(ctx):
    logits, softmax, loss = to_device(np.float32([0, 200, -np.inf])), xpusim.empty([3]), xpusim.empty([1])
    for kind, label, ignored in (("hard", np.int64([0]), [IGNORED]), ("soft", np.float32([1, 0, 0]), [])):
        function = getattr(xdnn, f"{kind}_softmax_with_cross_entropy")
        ok(function(ctx, logits, to_device(label), softmax, loss, *ignored, 1, 3))
        assert loss.numpy() == 200
    assert run(ctx, xdnn.soft_cross_entropy, [np.float32([0, 1])] * 2, 1, 2, shape=[1]) == 0


@pytest.mark.parametrize("stray", [3, -1])
def test_a_label_that_is_no_class_is_a_finding(ctx, sim, stray):
    label, table, loss = to_device(np.int32([0, stray])), zeros(2, 3), zeros(2)
    assert xdnn.hard_cross_entropy(ctx, table, label, loss, None, 2, 3, IGNORED) == 1
    assert f"label[1] is {stray}, outside the 3 classes" in xpusim.last_error()
    assert xdnn.hard_softmax_with_cross_entropy_grad(ctx, loss, label, table, table, IGNORED, True, 2, 3) == 1
    assert xdnn.one_hot(ctx, label, table, 2, 3) == 1
    assert kinds(sim) == ["out-of-bounds"] * 3


def test_one_hot_and_accuracy(ctx, rng):
    label, guesses = rng.integers(0, 5, 40), rng.integers(0, 5, (40, 2))
    got = run(ctx, xdnn.one_hot, [label], 40, 5, 3.0, -1.0, shape=(40, 5), dtype=np.float32)
    np.testing.assert_array_equal(got, np.eye(5)[label] * 4 - 1)
    results = [xpusim.empty([1], dtype) for dtype in ("int32", "int32", "float32")]
    ok(xdnn.accuracy(ctx, to_device(guesses), to_device(label), 40, 2, *results))
    correct = sum(each in row for each, row in zip(label, guesses))
    assert [each.numpy()[0] for each in results] == [correct, 40, np.float32(correct / 40)]


def test_square_reduce_sum_does_not_overflow_a_half(ctx, rng):
    x = (normal(rng, 999) * 100).astype(np.float16)
    for is_sqrt, power in ((False, 2), (True, 1)):
        got = run(ctx, xdnn.square_reduce_sum, [x], x.size, is_sqrt, shape=[1], dtype=np.float32)
        assert got[0] == pytest.approx(np.linalg.norm(x.astype(float)) ** power, 1e-6)


@pytest.mark.parametrize("last", [[3e38, 3e38], [1, np.nan], [1, -np.inf], [np.inf, -np.inf]])
def test_the_checks_find_what_is_not_finite(ctx, rng, last):
    x, is_bad = np.append(normal(rng, SIZE), np.float32(last)), not np.isfinite(last).all()
    assert run(ctx, xdnn.check_nan_or_inf, [x], x.size, shape=[1], dtype=bool) == is_bad
    values, found = to_device(x), to_device(np.array([not is_bad]))
    ok(xdnn.check_finite_unscale(ctx, values, values, x.size, 0.25, found))
    np.testing.assert_array_equal(values.numpy(), x / 4)
    assert found.numpy() == is_bad


@pytest.mark.parametrize(("p", "upscale"), [(0, True), (0.25, True), (0.25, False), (1, True)])
def test_dropout_and_its_gradient(ctx, rng, p, upscale):
    x = normal(rng, 40_000)
    mask, byte_mask = xpusim.empty(x.shape), xpusim.empty(x.shape, np.uint8)
    y = run(ctx, xdnn.dropout, [x], mask, 5, x.size, upscale, p)
    kept = mask.numpy()
    assert set(kept) <= {0, 1} and abs(1 - kept.mean() - p) <= 4 * (p * (1 - p) / x.size) ** 0.5
    upscaled = x * kept / (1 - p or 1)
    assert_close(y, upscaled if upscale else x * kept, 1e-6)
    assert_close(run(ctx, xdnn.dropout_grad, [kept, x], p, x.size), upscaled, 1e-6)
    np.testing.assert_array_equal(run(ctx, xdnn.dropout_v3, [x], byte_mask, 5, x.size, upscale, p), y)
    np.testing.assert_array_equal(byte_mask.numpy(), kept)


@pytest.mark.parametrize("p", [-0.5, 1.5, np.nan])
def test_dropout_refuses_what_is_no_probability(ctx, p):
    assert xdnn.dropout(ctx, zeros(2), zeros(2), zeros(2), 0, 2, True, p) == 1 and "from 0 to 1" in xpusim.last_error()


def test_random_values_have_their_distribution_and_no_pattern(ctx):
    count = 100_000
    draws = [run(ctx, xdnn.random, [], count, -1, 3, seed, shape=[count], dtype="f4") for seed in (0, 1, -1)]
    # Kolmogorov's test, and correlations, each at about one chance in ten thousand.
    assert all(abs((np.sort(each) + 1) / 4 - np.arange(count) / count).max() < 2.3 / count**0.5 for each in draws)
    correlations = np.corrcoef([*draws, *(np.roll(each, 1) for each in draws)])
    assert abs(correlations - np.eye(6)).max() < 4.5 / count**0.5
    bell = (run(ctx, xdnn.normal, [], 1, 2, count, 0, shape=[count], dtype="f4") - 1) / 2
    shares = [(bell < edge).mean() for edge in (-3, -1, 0, 2)]
    np.testing.assert_allclose(shares, [0.00135, 0.15866, 0.5, 0.97725], atol=2.3 / count**0.5)
    halves = run(ctx, xdnn.random, [], count, 0, 1, 0, shape=[count], dtype=np.float16)
    assert halves.min() >= 0 and halves.max() == np.nextafter(np.float16(1), np.float16(0))


def test_the_thread_count_changes_no_bit(rng):
    x, weights = normal(rng, 2, 1001, 901)
    results = []
    for threads in (1, 3):
        with xpusim.simulate(threads=threads):
            ctx, other, loss = xdnn.Context(), xpusim.empty(x.shape), xpusim.empty([1001])
            dropped = run(ctx, xdnn.dropout, [x], other, 5, x.size, True, 0.5)
            softmax = run(ctx, xdnn.soft_softmax_with_cross_entropy, [x, weights], loss, *x.shape)
            results.append([each.tobytes() for each in (dropped, softmax, loss.numpy())])
    assert results[0] == results[1]
