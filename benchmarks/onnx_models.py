"""Whole ONNX models: the time to emulate ResNet-50, and the estimates beside the published R200 latencies."""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import xpusim
from benchmarks.harness import THREADS, best_times, normal
from xpusim.device.state import current_state
from xpusim.frontends.onnx import prepare
from xpusim.frontends.onnx.schedule import inference_us
from xpusim.schema.profile_files import load_profile
from xpusim.timing.calibration import Measurement, fit, value_of

LIGHT_MODELS = Path(onnx.__file__).parent / "backend/test/data/light"
# github.com/PaddlePaddle/Paddle-Lite, docs/demo_guides/kunlunxin_xpu.md
PUBLISHED_US = {"resnet50": 909.0, "vgg19": 1517.0, "densenet121": 3491.0}
BATCH = 8


def measurement(name: str) -> Measurement:
    with xpusim.simulate("r200", timing_only=True, suppress="no-data"):
        prepare(onnx.load(LIGHT_MODELS / f"light_{name}.onnx")).run(np.zeros((1, 3, 224, 224), np.float32))
        records = list(current_state().trace.records())
    return Measurement(partial(inference_us, records), PUBLISHED_US[name])


def latencies() -> None:
    profile, measurements = load_profile("r200"), {name: measurement(name) for name in PUBLISHED_US}
    print("| Model | Published, ms | Estimated, ms | Error |\n|---|---|---|---|")
    for name, (predict, published) in measurements.items():
        estimate = predict(profile)
        print(f"| {name} | {published / 1e3:.3f} | {estimate / 1e3:.3f} | {estimate / published - 1:+.1%} |")
    keys = list(profile.calibration.unfitted)
    fitted = fit(profile, keys, list(measurements.values()))
    print("\nA new fit gives", ", ".join(f"{key} = {value_of(fitted, key)}" for key in keys), "\n")


def speed() -> None:
    import onnxruntime
    import torch

    from benchmarks.networks import resnet50

    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    network = resnet50().eval()
    images = normal(BATCH, 3, 224, 224)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"), torch.no_grad():
        path = Path(folder, "resnet50.onnx")
        torch.onnx.export(network, (torch.from_numpy(images),), path, input_names=["images"], dynamo=False)
        session = onnxruntime.InferenceSession(path, options)
        with xpusim.simulate("r200", threads=THREADS):
            model = prepare(onnx.load(path))
            ours, eager, runtime = best_times(
                lambda: model.run(images),
                lambda: network(torch.from_numpy(images)),
                lambda: session.run(None, {"images": images}),
                rounds=4,
                calls=2,
            )
        command = [sys.executable, "-m", "xpusim", "run", "--timing-only", path]
        (process,) = best_times(lambda: subprocess.run(command, check=True, capture_output=True), rounds=3, calls=1)
    print(
        "| Work | xpusim, s | PyTorch, s | onnxruntime, s | Time against PyTorch | Target |\n|---|---|---|---|---|---|"
    )
    print(f"| ResNet-50, batch {BATCH} | {ours:.3f} | {eager:.3f} | {runtime:.3f} | {ours / eager:.2f}x | 1.3x |")
    print(f"| The same timing-only, as a whole process | {process:.2f} | | | | 2 s |")


def main() -> None:
    latencies()
    speed()
