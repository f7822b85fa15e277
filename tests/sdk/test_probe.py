"""The probe on a simulated card, and a profile fitted to what it prints."""

import re

import numpy as np
import pytest

import xpusim
from tests.sdk.building import build, succeed
from tests.support import command, malloc, ok
from xpusim import runtime, xdnn
from xpusim.frontends.layers import read_layers
from xpusim.schema.profile_files import load_profile
from xpusim.schema.work import FAMILIES, family_of
from xpusim.timing.evidence import default_parameters
from xpusim.timing.measurements import layer_measurements

pytestmark = pytest.mark.slow

CARD = """
base = "r200"
kernel.floor_us = 4.5
kernel.scan_floor_us = 6.0
host.dispatch_us = 7.0
host.wait_us = 15.0
memory.efficiency = 0.4
matrix.efficiency = 0.6
matrix.rates.int8 = 0.8
clusters.ops_per_cycle = 1.5
dma.pageable_gbs = 6.0
families.softmax.floor_us = 12.0
families.norm.memory_speed = 0.5
families.movement.memory_speed = 0.6
families.convolution.compute_speed = 0.7
"""


@pytest.fixture(scope="module")
def probe(sdk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe") / "new folder"
    assert command("probe", folder).returncode == 0
    return build(sdk, folder / "probe.cc", folder / "probe")


def measure(probe, folder, card):
    (device := folder / "card.toml").write_text(card)
    settings = dict(XPUSIM_DEVICE=device, XPUSIM_DEVICE_COUNT=2, XPUSIM_CLOCK="simulated", XPUSIM_TIMING_ONLY=1)
    result = succeed(probe, **settings)
    (folder / "timings.csv").write_text(result.stdout)
    return result.stderr


@pytest.fixture(scope="module")
def measured(probe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    assert "skipped" not in measure(probe, folder, CARD)
    return folder


def test_it_uses_nothing_that_the_vendor_lacks(probe):
    code = re.sub(r"//.*", "", probe.with_suffix(".cc").read_text())
    assert "xpusim" not in code and "plugin" not in code


def test_each_row_describes_the_call_that_was_timed(measured):
    card = load_profile(measured / "card.toml")
    layers = read_layers(measured / "timings.csv", card, measured=True, warn=pytest.fail)
    # Reading the clock takes 0.05 us.
    assert [layer.time_us(card) for layer in layers] == pytest.approx([each.measured_us for each in layers], abs=0.06)
    records = [record for layer in layers for record in layer.records]
    assert {family_of(record.work) for record in records if hasattr(record, "work")} == set(FAMILIES)
    assert len({(record.direction, record.pinned) for record in records if hasattr(record, "direction")}) == 6


def test_its_rows_determine_all_that_the_built_in_k200_was_fitted_with(measured):
    k200 = load_profile("k200")
    lines = (measured / "timings.csv").read_text().splitlines(keepends=True)
    (path := measured / "k200.csv").write_text("".join(line for line in lines if "tfloat32" not in line))
    rows = layer_measurements(read_layers(path, k200, measured=True))
    assert set(k200.calibration.unfitted) <= set(default_parameters(k200, rows))


def test_it_skips_what_a_card_refuses_or_has_no_room_for(probe, tmp_path):
    complaints = measure(probe, tmp_path, 'base = "k200"\nmemory.regions = [16777216]')
    assert re.search("skipped.*tgemm=tfloat32.*the card refuses it", complaints)
    assert re.search("skipped.*len=32000000.*cannot prepare its memory", complaints)
    layers = read_layers(tmp_path / "timings.csv", load_profile("k200"), measured=True, warn=pytest.fail)
    assert len(layers) > 80 and layers[-1].op == "xpu_memcpy"


def resnet50(ctx, batch, x, y, w, top):
    def conv(c, side, f, window, stride=1, branch=None):
        geometry = batch, c, side, side, f, [window], [stride], [window // 2], [1], 1
        ok(xdnn.conv2d_fusion(ctx, x, w, y, *geometry, top, top, None, True, w, branch, xdnn.Activation_t.RELU))

    conv(3, 224, 64, 7, 2)
    ok(xdnn.max_pool2d(ctx, x, y, None, batch, 64, 112, 112, [3], [2], [1], True))
    channels, side = 64, 56
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        conv(channels, side, 4 * width, 1, stride)
        for step in [stride] + [1] * (blocks - 1):
            conv(channels, side, width, 1)
            conv(width, side, width, 3, step)
            channels, side = 4 * width, side // step
            conv(width, side, channels, 1, branch=x)
    ok(xdnn.adaptive_avg_pool2d(ctx, x, y, batch, 2048, 7, 7, 1, 1, True))
    ok(xdnn.fc(ctx, x, w, y, batch, 1000, 2048, False, True, None, top, None))
    ok(xdnn.softmax(ctx, x, y, [batch, 1000], 1))


def bert(ctx, batch, x, y, w, top):
    rows, heads = batch * 128, batch * 12

    def dense(n, k):
        ok(xdnn.fc_fusion(ctx, x, w, y, rows, n, k, False, True, None, top, None, k, k, n, 1, 0, w, 0))

    def add_and_norm():
        ok(xdnn.add(ctx, x, w, y, rows * 768))
        ok(xdnn.layer_norm(ctx, x, y, rows, 768, 1e-5, w, w, None, None))

    def each_head(n, k):
        ok(xdnn.fc_batched(ctx, heads, False, True, 128, n, k, 1, x, 128 * k, w, k * n, 0, y, 128 * n, None, None))

    for _ in range(12):
        for _ in range(4):
            dense(768, 768)
            ok(xdnn.transpose(ctx, x, y, [batch, 128, 12, 64], [0, 2, 1, 3]))
        each_head(128, 64)
        ok(xdnn.softmax(ctx, x, y, [heads, 128, 128], 2))
        each_head(64, 128)
        add_and_norm()
        dense(3072, 768)
        ok(xdnn.gelu(ctx, x, y, rows * 3072))
        dense(768, 3072)
        add_and_norm()


def latency_us(device, model, batch):
    with xpusim.simulate(device, timing_only=True, checks="off") as sim:
        x, y, w, top = (malloc(1 << 27) for _ in range(4))
        size = batch * (3 * 224 * 224 if model is resnet50 else 128) * 4
        ok(runtime.xpu_memcpy(x, np.empty(size, np.uint8), size, runtime.XPU_HOST_TO_DEVICE))
        model(xdnn.Context(), batch, x, y, w, top)
        ok(runtime.xpu_wait())
        return sim.elapsed_us


def test_the_fitted_profile_predicts_the_cards_models(measured):
    result = command("calibrate", "timings.csv", "-o", "fitted.toml", cwd=measured)
    assert result.returncode == 0, result.stderr
    cases = [(model, batch) for model in (resnet50, bert) for batch in (1, 16)]
    card, fitted, before = (
        np.array([latency_us(device, *case) for case in cases])
        for device in (measured / "card.toml", measured / "fitted.toml", "r200")
    )
    assert np.abs(before / card - 1).min() > 0.1
    assert fitted == pytest.approx(card, rel=0.05)
