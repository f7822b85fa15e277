import pytest

from tests.timing.samples import ROUND
from xpusim.analysis.analyse import analyse
from xpusim.trace.file import read_trace
from xpusim.trace.writer import TraceWriter


@pytest.fixture
def analysed(tmp_path):
    """The report on some records, as if recorded on four devices with round figures."""

    def report_on(*records, on=None, recorded=ROUND, span=None):
        writer = TraceWriter(tmp_path / "run.jsonl", recorded, 4)
        for record in records:
            writer.append(record)
        writer.close()
        return analyse(read_trace(writer.path), on, span=span)

    return report_on
