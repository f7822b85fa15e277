"""Operations on many runs at once, against a mask with an entry for each byte."""

import itertools

import numpy as np
import pytest

from xpusim.device.memory.extent import Extent, first_shared_byte
from xpusim.device.memory.ranges import ByteSet

SIZE = 40


def edges_of(members):
    members = set(members)
    return [byte for byte in range(max(members, default=0) + 2) if (byte in members) != (byte - 1 in members)]


def random_runs(rng):
    """Their edges and their bytes. Some runs meet, and sometimes there are none."""
    start, stop = sorted(rng.integers(0, SIZE, 2))
    cuts = [cut for cut in range(start, stop + 1) if rng.random() < 0.4]
    runs = [run for run in itertools.pairwise(cuts) if rng.random() < 0.6]
    return np.array(runs, np.int64).ravel(), {byte for run in runs for byte in range(*run)}


@pytest.mark.parametrize("seed", range(10))
def test_a_byte_sets_bulk_operations_match_a_set(seed):
    rng, byte_set, model = np.random.default_rng(seed), ByteSet(), set()
    for _ in range(200):
        edges, members = random_runs(rng)
        assert byte_set.missing(edges).tolist() == edges_of(members - model)
        choice, start, stop = rng.integers(4), *sorted(rng.choice(SIZE, 2, replace=False).tolist())
        if choice == 0:
            byte_set.add_runs(edges)
            model |= members
        elif choice == 1:
            byte_set.remove_runs(edges)
            model -= members
        elif choice == 2:
            byte_set.add(start := start * int(rng.integers(2)), stop)
            model |= {*range(start, stop)}
        else:
            byte_set.remove(start, stop)
            model -= {*range(start, stop)}
        assert [edge for run in byte_set.runs() for edge in run] == edges_of(model)
        assert byte_set.prefix == next(byte for byte in itertools.count() if byte not in model)


def random_extent(rng):
    """With its offset and its bytes. Its runs may meet, overlap, repeat and come out of order."""
    offset, run = int(rng.integers(20)), int(rng.integers(1, 6))
    if rng.random() < 0.1:
        return Extent("x", "read", run), offset, {*range(offset, offset + run)}
    repeats = tuple((int(rng.integers(1, 5)), int(rng.integers(1, 14))) for _ in range(rng.integers(3)))
    starts = rng.integers(0, 30, rng.integers(5)) if rng.random() < 0.5 else None
    steps = [[0] if starts is None else starts.tolist(), *(range(0, n * stride, stride) for n, stride in repeats)]
    members = {offset + sum(place) for place in itertools.product(*steps, range(run))}
    span = max(members, default=offset) + 1 - offset
    return Extent("x", "read", span, 1, "", run, repeats, None if starts is None else starts.tobytes()), offset, members


@pytest.mark.parametrize("seed", range(5))
def test_an_extents_edges_and_shared_bytes_match_a_set(seed):
    rng = np.random.default_rng(seed)
    for _ in range(200):
        (extent, offset, members), (other, other_offset, others) = random_extent(rng), random_extent(rng)
        assert extent.edges(offset).tolist() == edges_of(members)
        assert first_shared_byte(extent, offset, other, other_offset) == min(members & others, default=None)
