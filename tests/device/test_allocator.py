import numpy as np
import pytest

from xpusim.schema.allocator import PageAllocator

PAGE = 64
REGIONS = (20, 7, 33)


def holes(taken):
    edges = np.flatnonzero(np.diff(np.r_[True, taken, True]))
    return list(zip(edges[::2], np.diff(edges)[::2]))


@pytest.mark.parametrize("seed", range(10))
def test_it_behaves_as_a_page_map_searched_from_the_start(seed):
    rng = np.random.default_rng(seed)
    allocator = PageAllocator([pages * PAGE for pages in REGIONS], PAGE)
    taken = np.concatenate([[False] * pages + [True] for pages in REGIONS])
    live, peak = {}, 0
    for _ in range(400):
        if live and rng.random() < 0.45:
            place = rng.choice(list(live))
            size = live.pop(place)
            allocator.release(place, size)
            taken[place : place + -(-size // PAGE)] = False
        else:
            size = int(rng.integers(1, 12 * PAGE))
            pages = -(-size // PAGE)
            place = allocator.allocate(size)
            assert place == next((start for start, length in holes(taken) if length >= pages), None)
            if place is not None:
                taken[place : place + pages] = True
                live[place] = size
        used = (taken.sum() - len(REGIONS)) * PAGE
        peak = max(peak, used)
        largest = max((length for _, length in holes(taken)), default=0) * PAGE
        assert allocator.stats() == (used, peak, 60 * PAGE - used, largest, 60 * PAGE, len(live))

    for place, size in live.items():
        allocator.release(place, size)
    assert allocator.stats().largest_free == max(REGIONS) * PAGE


@pytest.mark.parametrize("seed", range(10))
def test_what_may_cross_sees_one_map_with_no_borders(seed):
    rng = np.random.default_rng(seed)
    allocator = PageAllocator([pages * PAGE for pages in REGIONS], PAGE)
    region = np.repeat(range(len(REGIONS)), REGIONS)
    taken, live = np.zeros(len(region), bool), {}
    for step in range(400):
        if live and rng.random() < 0.45:
            page = rng.choice(list(live))
            allocator.release(page + region[page], live[page] * PAGE)
            taken[page : page + live.pop(page)] = False
        else:
            pages, crosses = int(rng.integers(1, 30)), rng.random() < 0.5
            fitting = (
                page
                for page in range(len(taken) - pages + 1)
                if not taken[page : page + pages].any() and (crosses or region[page] == region[page + pages - 1])
            )
            page = next(fitting, None)
            assert allocator.allocate(pages * PAGE, crosses) == (None if page is None else page + region[page])
            if page is not None:
                taken[page : page + pages], live[page] = True, pages
        if step % 7 == 0:
            allocator.rebuild((page + region[page], pages * PAGE) for page, pages in live.items())
        assert allocator.stats().used == taken.sum() * PAGE
        assert allocator.largest_across_regions() == max((length for _, length in holes(taken)), default=0) * PAGE


def test_an_allocation_crosses_as_many_regions_as_a_profile_may_have():
    allocator = PageAllocator([4096] * 1024, 4096)
    for _ in range(2):
        assert allocator.allocate(1024 * 4096, crosses_regions=True) == 0
        assert allocator.allocate(1) is None
        allocator.release(0, 1024 * 4096)
