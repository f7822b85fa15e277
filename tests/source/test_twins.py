"""The benchmark's kernels do the same work in `.xpu` as in Python."""

import xpusim
from benchmarks.source import build, counts, twins
from tests.support import ok
from xpusim import xdnn


def test_twins_give_equal_values_and_equal_dma_and_vector_counts(clang):
    with xpusim.simulate("r200", plain_kernels=True) as sim:
        for name, from_source, from_python, output in twins(build(), 9001, (6, 5, 32)):
            ok(xdnn.memset(xdnn.Context(), output, 0, output.nbytes))
            ok(from_source())
            values = output.numpy()
            from_python()
            assert values.all() and (values == output.numpy()).all(), name
            assert counts(sim.launches[-2]) == counts(sim.launches[-1]), name
    assert sim.findings == []
