"""A depthwise 3x3 convolution, ported from a GPU-style kernel to a double-buffered cluster kernel in four steps.

`x` and `y` are [height, width, channels], `weights` is [3, 3, channels], and the padding is 1. Channels are a multiple
of 16. With XPUSIM_TRACE=run.jsonl, steps 1 to 4 write run.2.jsonl to run.5.jsonl, and `xpusim report` on each gives the
hint that leads to the next.
"""

import numpy as np

import xpusim
from xpusim.cluster import (
    GM2LM,
    GM2LM_ASYNC,
    LM2GM,
    LM2GM_ASYNC,
    cluster_id,
    cluster_num,
    core_id,
    core_num,
    custom_operator,
    device,
    kernel,
    local,
    mfence,
    partition,
    roundup_div,
    vload_lm_float32x16,
    vset_zero,
    vstore_lm_float32x16,
    vvmac_float32x16,
)
from xpusim.testing import check_operator

LANES = 16
PIXEL_BYTES = LANES * 4
TILE = 4  # A tile is TILE x TILE output pixels of LANES channels.
PATCH = TILE + 2  # Its inputs have a border of one pixel.


# Step 0: a thread for each output, as on a GPU. It traps, since a core cannot address global memory.


@kernel
def gpu_style(x, weights, y, height, width, channels):
    for output in range(cluster_id() * core_num() + core_id(), height * width * channels, cluster_num() * core_num()):
        row, column, channel = output // channels // width, output // channels % width, output % channels
        total = 0.0
        for tap in range(9):
            x_row, x_column = row + tap // 3 - 1, column + tap % 3 - 1
            if 0 <= x_row < height and 0 <= x_column < width:
                total += x[(x_row * width + x_column) * channels + channel] * weights[tap * channels + channel]
        y[output] = total


# Step 1: each access becomes a DMA. It is correct, and waits out a DMA's latency for every four bytes.


@device
def read(source):
    value = local(1)
    mfence()  # Or the DMA could overtake the last call's load.
    GM2LM(source, value, 4)
    return value[0]


@kernel
def dma_per_element(x, weights, y, height, width, channels):
    result = local(1)
    for output in range(cluster_id() * core_num() + core_id(), height * width * channels, cluster_num() * core_num()):
        row, column, channel = output // channels // width, output // channels % width, output % channels
        total = 0.0
        for tap in range(9):
            x_row, x_column = row + tap // 3 - 1, column + tap % 3 - 1
            if 0 <= x_row < height and 0 <= x_column < width:
                value = read(x + (x_row * width + x_column) * channels + channel)
                total += value * read(weights + tap * channels + channel)
        result[0] = total
        mfence()
        LM2GM(result, y + output, 4)


# Step 2: a cluster takes 16 channels at a time, and its cores share out the tiles. A DMA moves those channels of one
# pixel, and one fence waits for a whole tile's DMAs.


@device
def own_tiles(height, width):
    return partition(core_id(), core_num(), roundup_div(height, TILE) * roundup_div(width, TILE), 1)


@device
def corner(tile, width):
    across = roundup_div(width, TILE)
    return tile // across * TILE, tile % across * TILE


@device
def fetch_weights(weights, taps, channels):
    for tap in range(9):
        GM2LM_ASYNC(weights + tap * channels, taps + tap * LANES, PIXEL_BYTES)


@device
def fetch_patch(x, patch, tile, height, width, channels):
    top, left = corner(tile, width)
    for row in range(top - 1, top - 1 + PATCH):
        for column in range(left - 1, left - 1 + PATCH):
            if 0 <= row < height and 0 <= column < width:
                GM2LM_ASYNC(x + (row * width + column) * channels, patch, PIXEL_BYTES)
            else:
                vstore_lm_float32x16(patch, vset_zero())
            patch += LANES


@device
def send_results(results, y, tile, height, width, channels):
    top, left = corner(tile, width)
    for row in range(min(TILE, height - top)):
        for column in range(min(TILE, width - left)):
            pixel = (top + row) * width + left + column
            LM2GM_ASYNC(results + (row * TILE + column) * LANES, y + pixel * channels, PIXEL_BYTES)


@device
def convolve_scalars(patch, taps, results):
    for row in range(TILE):
        for column in range(TILE):
            for lane in range(LANES):
                total = 0.0
                for tap_row in range(3):
                    pixels = patch + ((row + tap_row) * PATCH + column) * LANES + lane
                    factors = taps + tap_row * (3 * LANES) + lane
                    for offset in range(0, 3 * LANES, LANES):
                        total += pixels[offset] * factors[offset]
                results[(row * TILE + column) * LANES + lane] = total


@device
def tile_by_tile(x, weights, y, height, width, channels, uses_vectors):
    taps = local(9 * LANES)
    patch = local(PATCH * PATCH * LANES)
    results = local(TILE * TILE * LANES)
    start, end = own_tiles(height, width)
    if start == end:
        return
    for channel in range(cluster_id() * LANES, channels, cluster_num() * LANES):
        fetch_weights(weights + channel, taps, channels)
        for tile in range(start, end):
            fetch_patch(x + channel, patch, tile, height, width, channels)
            mfence()
            if uses_vectors:
                convolve_vectors(patch, taps, results)
            else:
                convolve_scalars(patch, taps, results)
            mfence()
            send_results(results, y + channel, tile, height, width, channels)
            mfence()


@kernel
def tiled(x, weights, y, height, width, channels):
    tile_by_tile(x, weights, y, height, width, channels, uses_vectors=False)


# Step 3: the loop over 16 channels becomes one vector instruction.


@device
def convolve_vectors(patch, taps, results):
    for row in range(TILE):
        for column in range(TILE):
            total = vset_zero()
            for tap_row in range(3):
                pixels = patch + ((row + tap_row) * PATCH + column) * LANES
                factors = taps + tap_row * (3 * LANES)
                for offset in range(0, 3 * LANES, LANES):
                    pixel, factor = vload_lm_float32x16(pixels + offset), vload_lm_float32x16(factors + offset)
                    total = vvmac_float32x16(pixel, factor, total)
            vstore_lm_float32x16(results + (row * TILE + column) * LANES, total)


@kernel
def vectorised(x, weights, y, height, width, channels):
    tile_by_tile(x, weights, y, height, width, channels, uses_vectors=True)


# Step 4: two sets of buffers. While a core computes in one, the other sends the last tile and fetches the next.


@kernel
def double_buffered(x, weights, y, height, width, channels):
    taps = local(9 * LANES)
    patch = local(PATCH * PATCH * LANES)
    next_patch = local(PATCH * PATCH * LANES)
    results = local(TILE * TILE * LANES)
    last_results = local(TILE * TILE * LANES)
    start, end = own_tiles(height, width)
    if start == end:
        return
    for channel in range(cluster_id() * LANES, channels, cluster_num() * LANES):
        fetch_weights(weights + channel, taps, channels)
        fetch_patch(x + channel, patch, start, height, width, channels)
        mfence()
        for tile in range(start, end):
            if tile > start:
                send_results(last_results, y + channel, tile - 1, height, width, channels)
            if tile + 1 < end:
                fetch_patch(x + channel, next_patch, tile + 1, height, width, channels)
            convolve_vectors(patch, taps, results)
            mfence()
            patch, next_patch = next_patch, patch
            results, last_results = last_results, results
        send_results(last_results, y + channel, end - 1, height, width, channels)
    mfence()


IMAGE = ("height", "width", "channels")
depthwise = custom_operator(reads={"x": IMAGE, "weights": (3, 3, "channels")}, writes={"y": IMAGE})(double_buffered)


def reference(x, weights):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(1, 1), (1, 1), (0, 0)]), (3, 3), axis=(0, 1))
    return np.einsum("hwcij,ijc->hwc", windows, weights, dtype=np.float64)


def show_the_trap(x, weights):
    with xpusim.simulate("r200") as sim:
        gpu_style[8, 64](xpusim.to_device(x), xpusim.to_device(weights), xpusim.empty(x.shape), *x.shape)
        code = xpusim.runtime.xpu_wait()
    print(f"Step 0 traps, and the wait returns {code}: {sim.findings[0].details[0]}\n")


def compare_the_steps(x, weights):
    expected = reference(x, weights)
    print(f"step  {'kernel':16}{'estimated us':>13}  bound")
    for number, step in enumerate([dma_per_element, tiled, vectorised, double_buffered], 1):
        with xpusim.simulate("r200") as sim:
            y = xpusim.empty(x.shape)
            step[8, 64](xpusim.to_device(x), xpusim.to_device(weights), y, *x.shape)
            np.testing.assert_allclose(y.numpy(), expected, atol=1e-5)
        assert not sim.findings
        (launch,) = sim.launches
        print(f"{number:<6}{launch.name:16}{launch.time_us:13.1f}  {launch.bound}")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((56, 56, 128), np.float32), rng.standard_normal((3, 3, 128), np.float32)
    show_the_trap(x, weights)
    compare_the_steps(x, weights)
    sizes = {"height": range(1, 50), "width": range(1, 50), "channels": range(16, 161, 16)}
    print(f"\nThe operator agrees with NumPy on {check_operator(depthwise, reference, sizes, atol=1e-5)} shapes.")
