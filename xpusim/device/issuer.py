"""Which front end, if any, is making this thread's calls. The trace says so, since a framework's calls cost more."""

import contextlib
import threading
from collections.abc import Iterator


class _Issuer(threading.local):
    frontend = ""


issuer = _Issuer()


@contextlib.contextmanager
def issued_by(frontend: str) -> Iterator[None]:
    """The trace marks this thread's allocations, launches, copies and collectives in the block as a front end's."""
    outer = issuer.frontend
    try:
        issuer.frontend = frontend
        yield
    finally:
        issuer.frontend = outer
