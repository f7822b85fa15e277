"""A kernel in `.xpu` has the counts by line that it has in Python."""

import pytest

import xpusim
from tests.cluster.support import counts_by_mark
from tests.cluster.test_lines import UNEVEN_COUNTS
from tests.source.kernels import Kernels
from tests.support import ones

SOURCE = """
__device__ float32x16_t twice(float32x16_t vector) {
  return vvadd_float32x16(vector, vector);  // helper
}
KERNEL uneven(const float* x) {
  __simd__ float tile[32];
  if (core_id() == 0) {  // first test
    GM2LM_ASYNC(x, tile, 64);  // fetch
    GM2LM_ASYNC(x + 16, tile + 16, 64);  // fetch more
    mfence();  // fence
    mfence();
    float32x16_t low = vload_lm_float32x16(tile);  // load
    vstore_lm_float32x16(tile, twice(twice(low)));  // store
  }
  sync_all();  // barrier
  if (core_id() == 1) {  // second test
    for (int i = 0, end = cluster_id() + 1; i < end; i++) {  // loop
      GM2LM(x, tile, 8);  // blocking
    }
    GM2LM_ASYNC(x, tile, 4);  // unawaited
  }
  if (core_id() == 2) {  // third test
    GM2LM(x, tile, 12);  // faster core
  }
}
KERNEL headers(int bytes) {
  __simd__ float tile[32];
  __builtin_memset(tile, 0, bytes);  // fill
  float32x16_t low, high;
  vload2_lm(tile, low, high);  // pair
}
"""


@pytest.fixture(scope="module")
def kernels(sdk, tmp_path_factory):
    return Kernels(sdk, tmp_path_factory.mktemp("lines"), SOURCE, generation=2)


def test_each_line_has_its_part_of_the_slowest_path(kernels):
    with xpusim.simulate("r200") as sim:
        assert kernels.launch("uneven", ones(32), grid=(2, 3)) == 0
    assert counts_by_mark(sim.launches[0]) == UNEVEN_COUNTS


def test_a_header_and_a_fill_of_any_length_work_for_the_users_line(kernels):
    with xpusim.simulate("r200") as sim:
        assert kernels.launch("headers", 128) == 0
    assert counts_by_mark(sim.launches[0]) == {
        "fill": {"scalar_ops": 32},
        "pair": {"scalar_ops": 1, "vector_instructions": 2},
    }
