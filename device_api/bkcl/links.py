"""Carries messages between the processes of one user on one machine."""

import contextlib
import errno
import hashlib
import os
import queue
import signal
import socket
import stat
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

import msgspec

_BIND_TO_LISTEN_SECONDS = 1.0
_sockets: "weakref.WeakSet[Connection | socket.socket]" = weakref.WeakSet()


class LinkThread(threading.Thread):
    """A thread that xpusim starts for itself. The search for deadlocks knows that it is no rank."""

    def __init__(self, target: Callable[..., None], *arguments: Any) -> None:
        super().__init__(target=target, args=arguments, name="xpusim-bkcl", daemon=True)
        self.start()

    def run(self) -> None:
        with _without_sigpipe():
            super().run()


@contextlib.contextmanager
def _without_sigpipe() -> Iterator[None]:
    """Block SIGPIPE. Python ignores it, but in a C program a write to a rank that has gone would be fatal."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    try:
        yield
    finally:
        if signal.SIGPIPE not in mask:
            signal.sigtimedwait([signal.SIGPIPE], 0)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPIPE])


class Link:
    """A connection to another process. A thread writes from a queue, so sending never waits for the reader."""

    def __init__(self, connection: Connection, incoming: Any) -> None:
        _sockets.add(connection)
        self._connection = connection
        self._decode = msgspec.msgpack.Decoder(incoming).decode
        self._outgoing: queue.SimpleQueue[bytes | threading.Lock | None] = queue.SimpleQueue()
        self._writer = LinkThread(self._write)

    def send(self, message: object) -> None:
        self._outgoing.put(msgspec.msgpack.encode(message))

    def receive_all(self, receive: Callable[[Any], None]) -> None:
        """Pass each message to `receive`, until the other end has gone."""
        with self._connection:
            with contextlib.suppress(EOFError, OSError, msgspec.DecodeError):
                while True:
                    receive(self._decode(self._connection.recv_bytes()))
            self.finish()
            self._writer.join()

    def flush(self, seconds: float) -> None:
        """Wait up to `seconds` for what is queued to be sent."""
        deadline, sent = time.monotonic() + seconds, threading.Lock()
        sent.acquire()
        self._outgoing.put(sent)
        while self._writer.is_alive() and not sent.acquire(timeout=0.01) and time.monotonic() < deadline:
            pass

    def finish(self, seconds: float = 0) -> None:
        """Send what is queued and nothing more, and wait up to `seconds` for that."""
        self._outgoing.put(None)
        self._writer.join(seconds)

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            for message in iter(self._outgoing.get, None):
                if isinstance(message, bytes):
                    self._connection.send_bytes(message)
                else:
                    message.release()
            with socket.socket(fileno=os.dup(self._connection.fileno())) as copy:
                copy.setblocking(True)  # The reader shares this mode, and a default timeout changes it.
                copy.shutdown(socket.SHUT_WR)


class Door:
    """The socket at which other processes find a meeting."""

    def __init__(self, secret: bytes) -> None:
        """Raises FileExistsError if another process has it."""
        self._secret, self._path = secret, _address(secret)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(True)
        try:
            self._socket.bind(str(self._path))
        except OSError as error:
            self._socket.close()
            raise FileExistsError if error.errno == errno.EADDRINUSE else error from None
        _sockets.add(self._socket)
        self._path.chmod(0o600)
        self._socket.listen(socket.SOMAXCONN)

    def admit(self, serve: Callable[[Connection], None]) -> None:
        """`serve` runs on a thread of its own for each process that knows the secret."""
        LinkThread(self._accept_all, serve)

    def close(self) -> None:
        """Admit no more. The file stays, to tell a late rank that the meeting has ended."""
        with contextlib.suppress(OSError):  # It is closed already.
            self._socket.shutdown(socket.SHUT_RDWR)

    def remove(self) -> None:
        """Close it and delete its file, so that the secret can serve another meeting."""
        self._path.unlink(missing_ok=True)
        self.close()

    def _accept_all(self, serve: Callable[[Connection], None]) -> None:
        with self._socket, contextlib.suppress(OSError):
            while True:
                guest, _ = self._socket.accept()
                guest.setblocking(True)  # Whatever default timeout the program has set.
                LinkThread(self._greet, Connection(guest.detach()), serve)

    def _greet(self, connection: Connection, serve: Callable[[Connection], None]) -> None:
        try:
            deliver_challenge(connection, self._secret)
            answer_challenge(connection, self._secret)
        except (AuthenticationError, EOFError, OSError):
            connection.close()
        else:
            serve(connection)


def connect(secret: bytes, seconds: float) -> Connection | None:
    """Connect to the process that holds the meeting, or return None if it has gone.

    Raises TimeoutError if that process is silent for `seconds`.
    """
    deadline = time.monotonic() + _BIND_TO_LISTEN_SECONDS
    while time.monotonic() < deadline:
        with _without_sigpipe(), contextlib.suppress(ConnectionError, FileNotFoundError, EOFError):
            return _knock(secret, seconds)
        time.sleep(0.02)
    return None


def _knock(secret: bytes, seconds: float) -> Connection:
    """As `multiprocessing.connection.Client`, which would wait for ever for a process that is stopped."""
    with socket.socket(socket.AF_UNIX) as ours:
        ours.settimeout(seconds)
        ours.connect(str(_address(secret)))
        try:
            ours.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            raise TimeoutError(f"no answer came after {seconds:g} s, which is BKCL_TIMEOUT") from None
        ours.setblocking(True)
        connection = Connection(ours.detach())
    answer_challenge(connection, secret)
    deliver_challenge(connection, secret)
    return connection


def _address(secret: bytes) -> Path:
    """Not under TMPDIR, which may differ between ranks, or be too long for a socket."""
    folder = Path(f"/tmp/xpusim-ranks-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} must be a folder that only this user can open")
    return folder / hashlib.sha256(secret).hexdigest()[:16]  # The name does not give the secret away.


def _close_in_child() -> None:
    """A forked worker would otherwise keep a killed rank's connections open."""
    for each in list(_sockets):
        each.close()


os.register_at_fork(after_in_child=_close_in_child)
