"""Kernels in a whole process: the disk cache, Ctrl-C, threads, fork and host memory."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xpusim
from tests.cluster.support import PRELUDE, define
from tests.support import python, write_script
from xpusim.kernels.base.cache import cache_directory

pytestmark = pytest.mark.slow

SOURCE = """
STEP = 1

@device
def advance(value):
    return value + STEP

@kernel(max_steps=1 << 60)
def bump(x, size, spins):
    tile = local(1)
    GM2LM(x + core_id(), tile, size)
    tile[0] = advance(tile[0])
    mfence()
    LM2GM(tile, x + core_id(), 4)
    sync_all()
    while spins:
        pass

def bumped(x):
    bump[1, x.size](x, 4, False)
    return x.numpy().tolist()
"""


def output_of(folder, main, source=SOURCE):
    result = python(write_script(folder, PRELUDE + source + main), timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_the_disk_cache_follows_constants_and_helpers_but_not_lines(tmp_path):
    main = """
from numba.core import event
with event.install_recorder("numba:compile") as compiles, xpusim.simulate("r200") as sim:
    x = xpusim.to_device(np.float32([10]))
    value = bumped(x)
    bump[1, 1](x, 0, False)
    names = [each.data["dispatcher"].py_func.__name__ for _, each in compiles.buffer]
    print(value, "advance" in names, sim.findings[0].line)
"""
    source = SOURCE.replace("value", f"value_{uuid.uuid4().hex}")  # So that no earlier run has cached it.
    assert output_of(tmp_path, main, source) == "[11.0] True 15"
    assert output_of(tmp_path, main, "\n\n" + source) == "[11.0] False 17"
    with xpusim.simulate("r200"):
        for old, new, want in [("STEP = 1", "STEP = 2", 12), ("+ STEP", "- STEP", 9)]:
            assert define(tmp_path, source.replace(old, new))["bumped"](xpusim.to_device(np.float32([10]))) == [want]


def test_damaged_files_of_a_kernel_and_of_a_service_are_compiled_again(tmp_path, monkeypatch):
    main = """
from xpusim.kernels.base.progress import listening
with xpusim.simulate("r200"), listening(print):
    print(bumped(xpusim.to_device(np.float32([10]))))
"""
    source = SOURCE.replace("value", f"value_{uuid.uuid4().hex}")
    output_of(tmp_path, main)
    # Links to the usual cache, which saves compiling every service. A new file takes the place of its link.
    usual, private = cache_directory() / "kernels", tmp_path / "cache" / "kernels"
    private.mkdir(parents=True)
    for path in usual.glob("*.bin"):
        (private / path.name).symlink_to(path)
    monkeypatch.setenv("XPUSIM_CACHE_DIR", str(private.parent))
    assert output_of(tmp_path, main, source).splitlines() == ["bump", "[11.0]"]
    for path in list(private.iterdir()):
        contents = bytearray(path.read_bytes())
        is_our_kernel = not path.is_symlink()
        is_the_service = b"pointer_argument" in contents and b"xpusim_cluster_" not in contents  # Not a caller.
        if is_our_kernel or is_the_service:
            machine_code = contents.index(b"\x7fELF")
            contents[machine_code : machine_code + 4096] = bytes(4096)
            path.unlink()
            path.write_bytes(contents)
    assert output_of(tmp_path, main, source).splitlines() == ["cluster pointer_argument", "bump", "[11.0]"]
    assert output_of(tmp_path, main, source) == "[11.0]"


def test_ctrl_c_undoes_a_launch_and_the_next_works_as_does_one_after_fork(tmp_path):
    main = """
import os, signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
for plain in (True, False):
    with xpusim.simulate("r200", plain_kernels=plain):
        x = xpusim.to_device(np.float32([0, 10]))
        bumped(x)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            bump[1, 2](x, 4, True)
        except KeyboardInterrupt:
            print(bumped(x), flush=True)
with xpusim.simulate("r200"):
    x = xpusim.to_device(np.float32([0, 10]))
    if os.fork() == 0:
        bumped(x)
        print(bumped(x), flush=True)
        os._exit(0)
    print(os.wait()[1], bumped(x))
"""
    assert output_of(tmp_path, main).splitlines() == ["[2.0, 12.0]"] * 3 + ["0 [1.0, 11.0]"]


def test_launches_from_two_threads(tmp_path, sim):
    bumped = define(tmp_path, SOURCE)["bumped"]

    def count_from(start):
        x = xpusim.to_device(np.full(8, start, np.float32))
        return [bumped(x) for _ in range(100)][-1]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(count_from, [0, 1000])) == [[100] * 8, [1100] * 8]
    assert sim.findings == []


@pytest.mark.parametrize(("size", "code"), [(4, 0), (0, -714)], ids=["clean", "trapping"])
def test_a_thousand_launches_leak_no_host_memory(tmp_path, size, code):
    main = f"""
import gc, resource
def pages_after(launches):
    with xpusim.simulate("r200") as sim:
        x = xpusim.to_device(np.zeros(4096, np.float32))
        for _ in range(launches):
            bump[1, 64](x, {size}, False)
            assert xpusim.runtime.xpu_wait() == {code}
            sim.reset_device()
    del sim, x
    gc.collect()
    return np.loadtxt("/proc/self/statm")[:2]
before = pages_after(200)
print(*(pages_after(1000) - before) * resource.getpagesize())
"""
    mapped, resident = map(float, output_of(tmp_path, main).split())
    assert resident < 3 << 20
    assert mapped < 64 << 20
