"""The threads of the program. Each is a host, with a current device and a clock of its own."""

import threading
from collections.abc import Iterator


class HostThread(threading.local):
    """What a simulation knows of the calling thread. The one that starts the simulation is host 0."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self.host = next(numbers)
        self.device = 0
