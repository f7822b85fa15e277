import numpy as np
import pytest

from xpusim.device.memory.extent import Extent, first_shared_byte
from xpusim.device.memory.ranges import ByteSet, RangeMap

SIZE = 24


def random_range(rng):
    return sorted(map(int, rng.choice(SIZE + 1, 2, replace=False)))


def members(ranges):
    return [byte for start, stop in ranges for byte in range(start, stop)]


@pytest.mark.parametrize("seed", range(10))
def test_a_byte_set_matches_a_mask(seed):
    rng, byte_set, mask = np.random.default_rng(seed), ByteSet(), np.zeros(SIZE, bool)
    for _ in range(200):
        start, stop = random_range(rng)
        mask[start:stop] = adding = rng.random() < 0.5
        (byte_set.add if adding else byte_set.remove)(start, stop)
        start, stop = random_range(rng)
        assert byte_set.covers(start, stop) == mask[start:stop].all()
        gaps = byte_set.gaps(start, stop)
        assert members(gaps) == list(start + np.flatnonzero(~mask[start:stop]))
        assert all(first < last for first, last in gaps)


@pytest.mark.parametrize("seed", range(10))
def test_a_range_map_matches_an_array(seed):
    rng, range_map, values = np.random.default_rng(seed), RangeMap(), np.zeros(SIZE, int)
    for step in range(1, 200):
        start, stop = random_range(rng)
        if rng.random() < 0.7:
            range_map.assign(start, stop, step)
            values[start:stop] = step
        else:
            range_map.clear(start, stop)
            values[start:stop] = 0
        start, stop = random_range(rng)
        found = np.zeros(SIZE, int)
        for first, last, value in range_map.overlapping(start, stop):
            found[first:last] += value
        assert list(found) == [0] * start + list(values[start:stop]) + [0] * (SIZE - stop)


def test_strided_extents_share_a_byte_only_where_their_runs_meet():
    rng = np.random.default_rng(0)
    for _ in range(300):
        placed = []
        for _ in range(2):
            run, gap, count, offset = map(int, rng.integers((1, 0, 1, 0), (4, 8, 5, 12)))
            extent = Extent("x", "read", (count - 1) * (run + gap) + run, 1, "", run, ((count, run + gap),))
            touched = {offset + row * (run + gap) + byte for row in range(count) for byte in range(run)}
            placed.append((extent, offset, touched))
        first, second = placed
        assert first_shared_byte(*first[:2], *second[:2]) == min(first[2] & second[2], default=None)
