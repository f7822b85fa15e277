"""`xpusim run ./app`. The SDK's libraries report from inside the program."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from xpusim.device_api.native import FIRST_CALL_MARK
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable


def _starts_torch_ranks(program: Path, arguments: list[str]) -> bool:
    return program.name == "torchrun" or arguments[:2] == ["-m", "torch.distributed.run"]


def run_executable(program: Path, arguments: list[str]) -> tuple[int, int]:
    """Its process id, and its status: -N for signal N."""
    with tempfile.TemporaryDirectory() as folder:
        mark = Path(folder, "called")
        environment = os.environ | {"XPUSIM_SUMMARY": "1", FIRST_CALL_MARK: str(mark)}
        try:
            child = subprocess.Popen([program.absolute(), *arguments], env=environment)
        except OSError as error:
            problem = f"cannot run {program}, which is no .py script, .onnx model or executable: {error.strerror}"
            raise InvalidArgument(printable(problem)) from None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the child too, and is its to act on.
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        status, has_called = child.wait(), mark.exists()
    if status < 0:
        print(printable(f"xpusim: {program} was ended by a signal: {signal.strsignal(-status)}"), file=sys.stderr)
    elif not has_called and not _starts_torch_ranks(program, arguments):
        advice = "build it against `xpusim sdk`, or for Python name the script itself"
        print(printable(f"xpusim: {program} made no device calls from C or C++; {advice}"), file=sys.stderr)
    return child.pid, status
