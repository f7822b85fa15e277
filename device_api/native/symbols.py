"""Turns a return address in the host program into a site: "file:line (function)", as far as the binary tells."""

import ctypes
import functools
import os
import re
import shutil
import socket
import subprocess
import threading

from xpusim.schema.text import printable

_RTLD_DL_LINKMAP = 2
_ANSWER_SECONDS = 120
# The SDK's own functions are inlined into the user's, and come first in the chain.
_SDK_HEADER = re.compile(r"/xpu/(xdnn\.h|xpusim/\w+\.h):")
_SDK_FUNCTION = re.compile(r"([\w*]+ )*baidu::xpu::api::")
_LOCATED = re.compile(r"(.+:[1-9]\d*)( \(.*\))?$")


class _LinkMap(ctypes.Structure):
    _fields_ = (("bias", ctypes.c_size_t), ("path", ctypes.c_char_p))


class _Symboliser:
    """An addr2line that stays up, since it may take seconds to read a large binary."""

    def __init__(self, binary: str) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_ANSWER_SECONDS)
        self._lines = self._socket.makefile("r", errors="replace")
        # The shell leaves it behind as an orphan, so the program's own wait() never sees it. It ends with the socket.
        command = ["sh", "-c", '"$@" <&1 &', "sh", "addr2line", "--addresses", "-f", "-i", "-C", "-e", binary]
        with theirs:
            subprocess.run(command, stdout=theirs.fileno(), stderr=subprocess.DEVNULL, start_new_session=True)

    def __del__(self) -> None:
        self._lines.close()
        self._socket.close()

    def frames(self, offset: int) -> list[tuple[str, str]]:
        """Each function and its "file:line", from the innermost inlined one out."""
        # The answer has no end mark, so a second question supplies one.
        self._socket.sendall(f"{offset:#x}\n0\n".encode(), socket.MSG_NOSIGNAL)
        self._lines.readline()
        lines = []
        while (line := self._lines.readline().strip()) and not re.fullmatch("0x0+", line):
            lines.append(line)
        self._lines.readline(), self._lines.readline()
        return list(zip(lines[::2], lines[1::2]))


_symboliser = functools.cache(_Symboliser)
_lock = threading.Lock()


def forget_sites() -> None:
    """A library was unloaded. Another may take its addresses, or a new build of it its path."""
    site_of.cache_clear()
    _symboliser.cache_clear()


def _forget_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _symboliser.cache_clear()


os.register_at_fork(after_in_child=_forget_in_child)


@functools.cache
def site_of(return_address: int) -> str:
    """The site of the call that returns to this address, or "" if it is in one of the SDK's own functions."""
    information, link_map = (ctypes.c_void_p * 4)(), ctypes.POINTER(_LinkMap)()
    if not ctypes.CDLL(None).dladdr1(
        ctypes.c_void_p(return_address), information, ctypes.byref(link_map), _RTLD_DL_LINKMAP
    ):
        return f"{return_address:#x}"
    # Not /proc/self, which has no executable once the main thread has ended.
    binary = os.fsdecode(link_map.contents.path) or os.readlink("/proc/thread-self/exe")
    offset = return_address - 1 - link_map.contents.bias  # Inside the call instruction, which is on the right line.
    frames = _frames(binary, offset) or [("??", "")]
    users = [frame for frame in frames if not _is_the_sdks(*frame)]
    if not users:
        return ""
    function, place = users[0]
    located = _LOCATED.match(place)
    site = located[1] if located else f"{os.path.basename(binary)}+{offset:#x}"
    return printable(site if function == "??" else f"{site} ({_without_parameters(function)})")


def _is_the_sdks(function: str, place: str) -> bool:
    """Whether a frame is the SDK's own. Users' wrappers share its namespace, so a known line counts for more."""
    return bool(_SDK_HEADER.search(place) or (_SDK_FUNCTION.match(function) and not _LOCATED.match(place)))


def _frames(binary: str, offset: int) -> list[tuple[str, str]]:
    if not shutil.which("addr2line"):
        return []
    try:
        with _lock:
            return _symboliser(binary).frames(offset)
    except OSError:
        return []


def _without_parameters(function: str) -> str:
    return re.sub(r"\([^()]*\)( const)?( \[clone .*\])?$", "", function.replace("(anonymous namespace)::", ""))
