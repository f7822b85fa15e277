"""Builds the C and C++ SDK in the vendor's layout, tied to this Python environment."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from xpusim.device_api.native.headers import SOURCES, render
from xpusim.schema.errors import InvalidArgument, XpuError
from xpusim.schema.text import printable

_RENDERED = {
    "include/xpu/runtime.h": "runtime.h.in",
    "include/xpu/runtime_ex.h": "runtime_ex.h.in",
    "include/xpu/xpusim.h": "xpusim.h.in",
    "include/xpu/bkcl.h": "bkcl.h.in",
    "include/xpu/xdnn.h": "xdnn.h.in",
    "include/xfa/flash_api.h": "flash_api.h.in",
    "include/xpu/xpusim/slot.h": "slot.h.in",
    "include/xpu/xpusim/types.h": "types.h.in",
    "include/xpu/xpusim/packing.h": "packing.h.in",
    "include/xpu/xpusim/context.h": "context.h.in",
    "include/xpu/xpusim/wrapper.h": "wrapper.h.in",
    "share/cmake/xpusim/xpusimConfig.cmake": "xpusimConfig.cmake.in",
    "share/cmake/xpusim/xpusimConfigVersion.cmake": "xpusimConfigVersion.cmake.in",
    "lib64/pkgconfig/xpusim.pc": "xpusim.pc.in",
}
# The vendor's other headers, which here only include the whole library.
_FORWARDING = {
    "": "xdnn_error xdnn_types",
    "refactor": "fusion math nn nn_activation nn_pool",
    "refactor/context": "buffer_mgr newcontext xpu_act_type",
    "refactor/core": "device quant",
    "refactor/impl_public": "profiling xdnn_debug xdnn_pointer",
    "refactor/util": "bfloat16 env float16 tfloat32",
}
_FOR_WRAPPERS = ("impl_public/wrapper_check", "impl/xdnn_impl", "impl/launch_strategy", "util/vector_util")
_LINKS = {
    f"{package}/{link}": "../" * len(Path(package).parts) + to
    for package in ("xre", "xdnn", "xhpc/xdnn", "xccl")
    for link, to in (("include", "include"), ("so", "lib64"))
} | {"xtdk/include": "../include"}
_MARK = "include/xpu/xpusim.h"


def build_sdk(folder: Path, add_more: Callable[[Path], None] | None = None, c_compiler: Sequence[str] = ()) -> None:
    """Everything is built aside first, so a failure leaves `folder` as it was. An earlier SDK there is updated.

    `add_more` is given the SDK while it is still aside, to write a higher layer's files into it.
    """
    compiler, libpython = list(c_compiler) or _find_compiler(), _find_libpython()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            staged = Path(scratch) / "sdk"
            _write_headers(staged)
            if add_more:
                add_more(staged)
            _compile_libraries(staged, Path(scratch), compiler, libpython, folder.absolute())
            _install(staged, folder)
    except OSError as error:
        raise InvalidArgument(printable(f"cannot build the SDK in {folder}: {error.strerror}")) from None


def _find_compiler() -> list[str]:
    chosen = os.environ.get("CC", "").split()
    candidates = [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]
    for command in candidates:
        if shutil.which(command[0]):
            return command
    tried = ", ".join(command[0] for command in candidates)
    raise XpuError(f"no C compiler ({tried}) was found: install g++ or clang (apt install g++), or set CC")


def _find_libpython() -> Path:
    version = sysconfig.get_python_version()
    names = (sysconfig.get_config_var("INSTSONAME"), f"libpython{version}.so.1.0", f"libpython{version}.so")
    library_folder = Path(sysconfig.get_config_var("LIBDIR") or "")
    folders = (
        library_folder,
        library_folder / (sysconfig.get_config_var("MULTIARCH") or ""),
        Path(sys.base_prefix, "lib"),
    )
    for path in (folder / name for folder in folders for name in names if name and ".so" in name):
        if path.is_file():
            return path
    raise XpuError(
        f"this Python has no shared libpython{version}.so: install it (apt install libpython{version}, "
        f"or conda install libpython={version}), or use a Python built with --enable-shared"
    )


def _write_headers(sdk: Path) -> None:
    texts = {path: render(source) for path, source in _RENDERED.items()}
    texts["include/xpu/defs.h"] = '#include "runtime.h"\n'
    texts["include/bkcl.h"] = '#include "xpu/bkcl.h"\n'
    for subfolder, names in _FORWARDING.items():
        for name in names.split():
            up = "../" * len(Path(subfolder).parts)
            texts[str(Path("include/xpu", subfolder, f"{name}.h"))] = f'#include "{up}xdnn.h"\n'
    for name in _FOR_WRAPPERS:
        texts[f"include/xpu/refactor/{name}.h"] = '#include "../../xpusim/wrapper.h"\n'
    for path, text in texts.items():
        (sdk / path).parent.mkdir(parents=True, exist_ok=True)
        (sdk / path).write_text(text)


def _compile_libraries(sdk: Path, scratch: Path, compiler: list[str], libpython: Path, final: Path) -> None:
    settings = {
        "python": sys.executable,
        "libpython": libpython,
        "sdk": shlex.quote(str(final)),
        "series": sysconfig.get_python_version(),
    }
    (scratch / "settings.h").write_text(render("settings.h.in", **settings))
    for name in ("runtime.c", "exported.c", "bkcl.c"):
        (scratch / name).write_text(render(f"{name}.in"))
    on_the_runtime = [f"-L{sdk / 'lib64'}", "-lxpurt", "-ldl", "-Wl,-rpath,$ORIGIN"]
    runtime = [scratch / "runtime.c", *(SOURCES / name for name in ("loader.c", "crash.c", "clock.c", "launch.c"))]
    libraries = {
        "libxpurt.so": [*runtime, "-ldl", "-lm", "-pthread"],
        "libxpuapi.so": [SOURCES / "xpuapi.c", scratch / "exported.c", *on_the_runtime],
        "libbkcl.so": [scratch / "bkcl.c", *on_the_runtime],
    }
    for name, inputs in libraries.items():
        # Python cannot be unloaded, so neither can these.
        options = ["-shared", "-fPIC", "-O2", f"-Wl,-soname,{name},-z,nodelete", f"-I{scratch}", f"-I{SOURCES}"]
        options += [f"-I{sdk / 'include'}", "-o", str(sdk / "lib64" / name)]
        command = [*compiler, *options, SOURCES / "teardown.c", SOURCES / "libc_time.c", *inputs]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise XpuError(f"{compiler[0]} could not build {name}:\n{result.stderr.strip()}")


def _install(staged: Path, folder: Path) -> None:
    files = [path.relative_to(staged) for path in staged.rglob("*") if path.is_file()]
    paths = [*files, *map(Path, _LINKS)]
    if not (folder / _MARK).exists():
        for path in paths:
            if os.path.lexists(folder / path):
                raise InvalidArgument(printable(f"cannot build the SDK in {folder}: it would overwrite {path}"))
    for parent in {parent for path in paths for parent in path.parents}:
        if os.path.lexists(folder / parent) and not (folder / parent).is_dir():
            raise InvalidArgument(printable(f"cannot build the SDK in {folder}: {folder / parent} is not a folder"))
    for path in files:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).unlink(missing_ok=True)  # A running program keeps the library that it has mapped.
        shutil.copy(staged / path, folder / path)
    for link, target in _LINKS.items():
        (folder / link).parent.mkdir(parents=True, exist_ok=True)
        (folder / link).unlink(missing_ok=True)
        (folder / link).symlink_to(target)
