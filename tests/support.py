"""Shorthands for tests that drive the C-style API."""

import contextlib
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import xpusim
from xpusim import runtime
from xpusim.runtime import XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE


def malloc(size, kind=runtime.XPU_MEM_MAIN):
    code, pointer = runtime.xpu_malloc(size, kind)
    assert code == 0, xpusim.last_error()
    return pointer


def upload(values, dtype=np.float32):
    values = np.ascontiguousarray(values, dtype)
    pointer = malloc(values.nbytes)
    ok(runtime.xpu_memcpy(pointer, values, values.nbytes, XPU_HOST_TO_DEVICE))
    return pointer


def download(pointer, shape, dtype=np.float32):
    values = np.zeros(shape, dtype)
    ok(runtime.xpu_memcpy(values, pointer, values.nbytes, XPU_DEVICE_TO_HOST))
    return values


def ok(code):
    assert code == 0, xpusim.last_error()


def run(ctx, function, inputs, *arguments, shape=None, dtype=None):
    output = xpusim.empty(shape or inputs[0].shape, dtype or inputs[0].dtype)
    ok(function(ctx, *map(xpusim.to_device, inputs), output, *arguments))
    return download(output.ptr, output.shape, output.dtype)


def kinds(simulation):
    return [finding.kind for finding in simulation.findings]


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def max_pointer(ctx, value):
    return xpusim.to_device(np.full(ctx.max_ptr_size(), value, np.float32))


def assert_close(got, want, tolerance=1e-5):
    """Within `tolerance` of the largest value."""
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max(initial=0))


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def command(*arguments, **options):
    return python("-m", "xpusim", *arguments, **options)


def write_script(folder, source, name="app.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def ones(*shape):
    return xpusim.to_device(np.ones(shape, np.float32))


@contextlib.contextmanager
def new_stream():
    code, stream = runtime.xpu_stream_create()
    ok(code)
    yield stream
    ok(runtime.xpu_stream_destroy(stream))


def context_on(stream):
    ctx = xpusim.xdnn.Context()
    ctx.xpu_stream = stream
    return ctx


def order_by_event(first, then):
    code, event = runtime.xpu_event_create()
    ok(code or runtime.xpu_event_record(event, first) or runtime.xpu_stream_wait_event(then, event))
    ok(runtime.xpu_event_destroy(event))


class ModuleOfExtra(pytest.Module):
    """Skips where the extra is missing. A conftest.py cannot: its skip is a crash if its folder is named."""

    def collect(self):
        extra = self.path.parent.name.removesuffix("_frontend")
        pytest.importorskip(extra, reason=f'needs pip install "xpusim[{extra}]"')
        return super().collect()
