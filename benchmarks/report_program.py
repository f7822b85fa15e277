"""Records a server's requests in the trace that is named. It uses only what the first release has, to run on both."""

import random
import sys

import numpy as np

import xpusim
from xpusim import runtime, xdnn

REQUESTS, LAYERS, WIDTH, HEADS, PATCH = 64, 12, 768, 12, 16
DEPTH = WIDTH // HEADS


def empty(*shape: int) -> xpusim.Tensor:
    return xpusim.empty(shape, np.float32)


class Layer:
    """A transformer's layer that allocates each output, as a framework's does."""

    def __init__(self) -> None:
        self.scale, self.shift, self.bias = empty(WIDTH), empty(WIDTH), empty(4 * WIDTH)
        self.qkv, self.out = empty(WIDTH, 3 * WIDTH), empty(WIDTH, WIDTH)
        self.up, self.down = empty(WIDTH, 4 * WIDTH), empty(4 * WIDTH, WIDTH)

    def attend(self, ctx: xdnn.Context, x: xpusim.Tensor, n: int) -> xpusim.Tensor:
        normed = xpusim.empty((n, WIDTH), np.float32)
        xdnn.layer_norm(ctx, x, normed, n, WIDTH, 1e-5, self.scale, self.shift, None, None)
        packed = xpusim.empty((n, 3 * WIDTH), np.float32)
        xdnn.fc(ctx, normed, self.qkv, packed, n, 3 * WIDTH, WIDTH, False, False, None, None, None)
        qkv = xpusim.empty((3 * HEADS, n, DEPTH), np.float32)
        xdnn.transpose(ctx, packed, qkv, [n, 3 * HEADS, DEPTH], [1, 0, 2])
        q, k, v = (qkv.ptr + part * qkv.nbytes // 3 for part in range(3))
        scores, head = xpusim.empty((HEADS, n, n), np.float32), n * DEPTH
        xdnn.fc_batched(ctx, HEADS, False, True, n, n, DEPTH, 0.125, q, head, k, head, 0.0, scores, n * n, None, None)
        odds = xpusim.empty((HEADS, n, n), np.float32)
        xdnn.softmax(ctx, scores, odds, [HEADS, n, n], 2)
        heads = xpusim.empty((HEADS, n, DEPTH), np.float32)
        xdnn.fc_batched(ctx, HEADS, False, False, n, DEPTH, n, 1.0, odds, n * n, v, head, 0.0, heads, head, None, None)
        joined = xpusim.empty((n, WIDTH), np.float32)
        xdnn.transpose(ctx, heads, joined, [HEADS, n, DEPTH], [1, 0, 2])
        change = xpusim.empty((n, WIDTH), np.float32)
        xdnn.fc(ctx, joined, self.out, change, n, WIDTH, WIDTH, False, False, None, None, None)
        y = xpusim.empty((n, WIDTH), np.float32)
        xdnn.add(ctx, x, change, y, n * WIDTH)
        return y

    def feed_forward(self, ctx: xdnn.Context, x: xpusim.Tensor, n: int) -> xpusim.Tensor:
        wide = xpusim.empty((n, 4 * WIDTH), np.float32)
        xdnn.fc(ctx, x, self.up, wide, n, 4 * WIDTH, WIDTH, False, False, None, None, None)
        biased = xpusim.empty((n, 4 * WIDTH), np.float32)
        xdnn.broadcast_add(ctx, wide, self.bias, biased, [n, 4 * WIDTH], [4 * WIDTH])
        active = xpusim.empty((n, 4 * WIDTH), np.float32)
        xdnn.gelu(ctx, biased, active, n * 4 * WIDTH)
        change = xpusim.empty((n, WIDTH), np.float32)
        xdnn.fc(ctx, active, self.down, change, n, WIDTH, 4 * WIDTH, False, False, None, None, None)
        y = xpusim.empty((n, WIDTH), np.float32)
        xdnn.add(ctx, x, change, y, n * WIDTH)
        return y


def serve() -> None:
    """A vision transformer on pictures of many sizes, with an opening for several kinds of hint."""
    ctx, sizes = xdnn.Context(), random.Random(0)
    filters, layers = empty(WIDTH, 3, PATCH, PATCH), [Layer() for _ in range(LAYERS)]
    for _ in range(REQUESTS):
        rows, columns = sizes.randint(4, 32), sizes.randint(4, 32)
        n, height, width, patch = rows * columns, rows * PATCH, columns * PATCH, [PATCH, PATCH]
        with xpusim.span("request"):
            picture = xpusim.to_device(np.zeros((height, width, 3), np.float32))
            x = xpusim.empty((n, WIDTH), np.float32)
            window = patch, patch, [0, 0], [1, 1]
            xdnn.conv2d(ctx, picture, filters, x, 1, 3, height, width, WIDTH, *window, 1, None, None, None, False)
            for number, layer in enumerate(layers):
                with xpusim.span(f"layer {number}"):
                    x = layer.feed_forward(ctx, layer.attend(ctx, x, n), n)
            pooled = xpusim.empty(WIDTH, np.float32)
            xdnn.reduce_sum(ctx, x, pooled, [n, WIDTH], [0])
            runtime.xpu_wait()
            pooled.numpy()


if __name__ == "__main__":
    with xpusim.simulate("r200", timing_only=True, checks="off", trace=sys.argv[1]):
        serve()
