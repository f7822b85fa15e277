"""What a collective returns. Waiting for it orders the current stream, not the host."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist

from xpusim.frontends.torch.internals import after_backward, is_in_backward, running_node
from xpusim.frontends.torch.streams import Event, Stream, current_stream


class Work(dist.Work):
    """It stands for all that `stream` holds now. `finish` is what the first wait has left to do on the host."""

    def __init__(
        self, stream: Stream, result: Any, finish: Sequence[Callable[[], Any]] = (), *, is_async: bool = True
    ) -> None:
        super().__init__()
        self.stream, self._result, self._finish = stream, result, finish
        self._event = Event()
        if is_async:
            self._event.record(stream)

    def wait(self, timeout: Any = None) -> bool:
        finish, self._finish = self._finish, ()
        self._event.wait(current_stream(self.stream.device_index))
        for step in finish:
            step()
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        """It waits, as an event's `query` does."""
        self._event.synchronize()
        return self.wait()

    def result(self) -> Any:
        return self._result

    def get_future(self) -> "torch.futures.Future[Any]":
        """DDP waits for its futures in C++, which knows no stream, when the backward pass ends. So this waits too."""
        if self._finish or (is_in_backward() and running_node() is None):
            self.wait()
        elif is_in_backward():
            after_backward(self.synchronize)
        return _Future(self)


class _Future(torch.futures.Future[Any]):
    """As on CUDA, it has its value at once, and what uses the value is ordered after the work."""

    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work
        self.set_result(work.result())

    def wait(self) -> Any:
        self._work.wait()
        return self.value()

    def then(self, callback: Callable[[Any], Any]) -> "torch.futures.Future[Any]":
        with self._work.stream as stream:
            return Work(stream, callback(self)).get_future()

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self.then(callback)
