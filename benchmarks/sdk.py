"""What calling from C++ adds to a call and to a start."""

import ctypes
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import xpusim
from benchmarks.harness import best_times
from xpusim import xdnn
from xpusim.device_api.native.sdk import build_sdk

CALLS = 100
SOURCE = """
#include "xpu/xdnn.h"
namespace api = baidu::xpu::api;

extern "C" int relu(float* x, float* y, int calls) {
  api::Context ctx(api::Device(api::kXPU2, 0));
  int code = 0;
  while (calls--) code |= api::relu(&ctx, x, y, 16);
  return code;
}

extern "C" int conv2d(float* x, float* y, int calls) {
  api::Context ctx(api::Device(api::kXPU2, 0));
  int code = 0;
  while (calls--)
    code |= api::conv2d(&ctx, x, x, y, 1, 1, 4, 4, 1, {3, 3}, {1, 1}, {1, 1, 1, 1}, {1, 1}, 1, nullptr, nullptr,
                        nullptr, true);
  return code;
}

int main() {
  float host[16] = {}, *x;
  return xpu_malloc((void**)&x, 64) || xpu_memcpy(x, host, 64, XPU_HOST_TO_DEVICE) || relu(x, x, 1) ||
         xpu_memcpy(host, x, 64, XPU_DEVICE_TO_HOST) || xpu_free(x);
}
"""


def compiled(folder: Path, name: str, *options: str) -> Path:
    paths = f"-I{folder}/include", f"-L{folder}/lib64", f"-Wl,-rpath,{folder}/lib64"
    command = ["g++", "-O2", "-g", "-xc++", "-", *options, "-o", str(folder / name), *paths, "-lxpuapi", "-lxpurt"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return folder / name


def compare_calls(library: ctypes.CDLL) -> None:
    """The library is loaded into this Python, so that both sides take turns on one simulation."""
    with xpusim.simulate("r200", checks="strict"):
        ctx, tensors = xdnn.Context(), [xpusim.to_device(np.ones(16, np.float32)) for _ in range(2)]
        x, y = (tensor.ptr for tensor in tensors)
        window = (3, 3), (1, 1), (1, 1, 1, 1), (1, 1)
        cases = {"relu": (ctx, x, y, 16), "conv2d": (ctx, x, x, y, 1, 1, 4, 4, 1, *window, 1, None, None, None, True)}

        def from_python(function, arguments) -> None:
            for _ in range(CALLS):
                function(*arguments)

        print("| Call | From C++ | From Python | Added | Target |\n|---|---|---|---|---|")
        for name, arguments in cases.items():
            from_cpp = functools.partial(library[name], ctypes.c_void_p(x), ctypes.c_void_p(y), CALLS)
            assert from_cpp() == getattr(xdnn, name)(*arguments) == 0
            times = best_times(
                from_cpp, functools.partial(from_python, getattr(xdnn, name), arguments), rounds=30, calls=6
            )
            cpp, python = (seconds / CALLS * 1e6 for seconds in times)
            print(f"| `{name}` on 16 values | {cpp:.1f} µs | {python:.1f} µs | {cpp - python:.1f} µs | 10 µs |")


def main() -> None:
    if not shutil.which("g++"):
        print("Skipped: this suite needs g++.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build_sdk(folder)
        compare_calls(ctypes.CDLL(str(compiled(folder, "libcalls.so", "-shared", "-fPIC"))))
        program = compiled(folder, "first_result")
        (seconds,) = best_times(lambda: subprocess.run(program, check=True), rounds=4, calls=1)
        print(f"\nA C++ program's start, first result and exit, warm cache: {seconds:.2f} s (target 1.5 s)")
