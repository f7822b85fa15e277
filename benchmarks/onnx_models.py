"""The time to emulate ResNet-50 through ONNX."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import onnx

import xpusim
from benchmarks.harness import THREADS, best_times, normal
from xpusim.frontends.onnx import prepare

BATCH = 8


def main() -> None:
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


if __name__ == "__main__":
    main()
