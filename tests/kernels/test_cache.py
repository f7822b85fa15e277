import os
import pickle
import resource
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import xpusim
from tests.support import python

pytestmark = pytest.mark.slow

PROBE = """
from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.windows.probe_helper import amount

@kernel
def add(value):
    return value + amount()
"""
HELPER = "from xpusim.kernels.base.compiler import inline\n@inline\ndef amount():\n    return {}\n"
RUN = "from xpusim.kernels.windows.probe import add; print(add({}), len(add.stats.cache_hits))"


@pytest.fixture
def installed(tmp_path):
    """A private copy of the kernel toolchain with one small kernel, and the options that run Python on it."""
    package = tmp_path / "xpusim"
    shutil.copytree(Path(xpusim.__file__).parent / "kernels" / "base", package / "kernels" / "base")
    family = package / "kernels" / "windows"
    family.mkdir()
    for folder in (package, package / "kernels", family):
        (folder / "__init__.py").touch()
    (family / "probe.py").write_text(PROBE)
    (family / "probe_helper.py").write_text(HELPER.format(1))
    variables = {"XPUSIM_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    return family, {"cwd": tmp_path, "env": os.environ | variables}


def test_a_kernel_is_cached_until_a_source_that_it_uses_changes(installed, tmp_path):
    family, options = installed
    sources = set(family.parent.rglob("*"))
    assert [python("-c", RUN.format(1), **options).stdout for _ in range(2)] == ["2 0\n", "2 1\n"]
    assert set(family.parent.rglob("*")) == sources
    (cached,) = (tmp_path / "cache").rglob("*.bin")
    cached.write_bytes(cached.read_bytes()[:100])
    assert python("-c", RUN.format(1), **options).stdout == "2 0\n"
    (family / "probe_helper.py").write_text(HELPER.format(5))
    assert python("-c", RUN.format(1), **options).stdout == "6 0\n"


def with_bytes_replaced(contents, start, replacement):
    return contents[:start] + replacement + contents[start + len(replacement) :]


def test_a_damaged_or_foreign_file_is_compiled_again_and_replaced(installed, tmp_path):
    _, options = installed
    python("-c", RUN.format(0.5), **options)
    (for_floats,) = (tmp_path / "cache").rglob("*.bin")
    python("-c", RUN.format(1), **options)
    (cached,) = set((tmp_path / "cache").rglob("*.bin")) - {for_floats}
    intact = cached.read_bytes()
    machine_code = intact.index(b"\x7fELF")
    damaged = {
        "a zeroed block": with_bytes_replaced(intact, machine_code, bytes(4096)),
        "one wrong byte": with_bytes_replaced(intact, machine_code, b"~"),
        "empty": b"",
        "some other pickle": pickle.dumps({"weights": 1}),
        "another kernel's": for_floats.read_bytes(),
    }
    for damage, contents in damaged.items():
        cached.write_bytes(contents)
        assert python("-c", RUN.format(1), **options).stdout == "2 0\n", damage
    cached.unlink()
    os.mkfifo(cached)
    assert [python("-c", RUN.format(1), timeout=120, **options).stdout for _ in range(2)] == ["2 0\n", "2 1\n"]


@pytest.mark.parametrize(("umask", "file_mode", "folder_mode"), [(0o002, 0o664, 0o775), (0o077, 0o600, 0o700)])
def test_the_cache_follows_the_umask(installed, tmp_path, umask, file_mode, folder_mode):
    python("-c", RUN.format(1), umask=umask, **installed[1])
    (cached,) = (tmp_path / "cache").rglob("*.bin")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cached, cached.parent)] == [file_mode, folder_mode]


def test_a_write_that_runs_out_of_room_leaves_nothing_and_the_run_goes_on(installed, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = python("-c", RUN.format(1), preexec_fn=limit_file_size, **installed[1])
    assert (result.returncode, result.stdout, result.stderr) == (0, "2 0\n", "")
    assert list((tmp_path / "cache" / "kernels").iterdir()) == []


def test_processes_that_compile_at_once_keep_their_signatures_apart(installed):
    _, options = installed
    racers = [subprocess.Popen([sys.executable, "-c", RUN.format(value)], **options) for value in (1, 0.5)]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert [python("-c", RUN.format(value), **options).stdout for value in (1, 0.5)] == ["2 1\n", "1.5 1\n"]


def test_kernels_run_with_nowhere_to_cache(installed, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert python("-c", RUN.format(1), **installed[1]).stdout == "2 0\n"
