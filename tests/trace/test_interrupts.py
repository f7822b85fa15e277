"""Ctrl-C at every bytecode of an append."""

import contextlib
import itertools
import json
import os
import sys

import pytest

from tests.timing.samples import ROUND
from xpusim.schema.records import SpanEnd
from xpusim.trace import spool
from xpusim.trace.writer import TraceWriter


def is_interrupted(action, bytecode):
    """False if `action` is over before the trace package has run that many bytecodes."""
    counter = itertools.count()

    def step(frame, event, argument):
        if not frame.f_globals["__name__"].startswith("xpusim.trace"):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(counter) == bytecode:
            raise KeyboardInterrupt
        return step

    earlier = sys.gettrace()
    sys.settrace(step)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


@pytest.mark.parametrize("spill_bytes", [1, 1 << 20])
@pytest.mark.parametrize("is_pipe", [False, True])
def test_a_record_is_in_both_the_file_and_the_spool_or_in_neither(monkeypatch, tmp_path, spill_bytes, is_pipe):
    monkeypatch.setattr(spool, "SPILL_BYTES", spill_bytes)
    path, outcomes = tmp_path / "run.jsonl", set()
    os.mkfifo(path) if is_pipe else path.touch()
    for bytecode in itertools.count():
        with (
            open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader,
            contextlib.closing(TraceWriter(path, ROUND, 1)) as writer,
        ):
            writer.append(SpanEnd(1))
            if not is_interrupted(lambda: writer.append(SpanEnd(2)), bytecode):
                break
            written = [json.loads(line)["span"] for line in reader.read().splitlines()[1:]]
            assert written == [record.span for record in writer.records()]
            outcomes.add(tuple(written))
            position = writer.position
            writer.append(SpanEnd(3))
            assert (json.loads(reader.read())["span"], list(writer.records(position))) == (3, [SpanEnd(3)])
    assert outcomes == {(1,), (1, 2)}
