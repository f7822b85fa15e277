"""The time to emulate ResNet-50 through ONNX."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import onnx
import onnxruntime
import torch

import xpusim
from benchmarks.harness import THREADS, best_times, normal, verdict
from benchmarks.networks import resnet50
from xpusim.frontends.onnx import prepare

BATCHES = (1, 8)


def times_of(network: torch.nn.Module, batch: int, path: Path) -> list[float]:
    """Ours, PyTorch's and onnxruntime's. The model is left at `path`."""
    images = normal(batch, 3, 224, 224)
    torch.onnx.export(network, (torch.from_numpy(images),), path, input_names=["images"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    with xpusim.simulate("r200", checks="strict", threads=THREADS):
        model = prepare(onnx.load(path))
        return best_times(
            lambda: model.run(images),
            lambda: network(torch.from_numpy(images)),
            lambda: session.run(None, {"images": images}),
            rounds=4,
            calls=max(2, 6 // batch),
        )


def main() -> None:
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    network = resnet50().eval()
    print("| Work | xpusim, s | PyTorch, s | Speed | onnxruntime, s | Speed | Target |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"), torch.no_grad():
        path = Path(folder, "resnet50.onnx")
        for batch in BATCHES:
            ours, eager, runtime = times_of(network, batch, path)
            peers = " | ".join(f"{seconds:.3f} | {seconds / ours:.2f}x" for seconds in (eager, runtime))
            print(f"| ResNet-50, batch {batch} | {ours:.3f} | {peers} | {verdict(runtime / ours, 0.9)} |", flush=True)
        command = [sys.executable, "-m", "xpusim", "run", "--timing-only", path]
        (process,) = best_times(lambda: subprocess.run(command, check=True, capture_output=True), rounds=3, calls=1)
    print(f"| The same timing-only, as a whole process | {process:.2f} | | | | | 2 s |")


if __name__ == "__main__":
    main()
