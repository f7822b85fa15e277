"""The race check against a comparison of every pair of accesses."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest

import xpusim
from tests.support import kinds
from xpusim.cluster import (
    GM2LM,
    GM2SM,
    LM2GM,
    SM2GM,
    atomicadd,
    cluster_id,
    core_id,
    kernel,
    local,
    mfence,
    reinterpret_cast,
    shared,
    sync_all,
)

BYTES, PHASES = 6000, 3
READ_GLOBAL, WRITE_GLOBAL, READ_SHARED, WRITE_SHARED, ATOMIC = range(5)


class Access(NamedTuple):
    cluster: int
    core: int
    phase: int
    action: int
    start: int
    size: int


@kernel
def follow(table, count, memory, zeros, sinks):
    row, tile, common = local(6, np.int32), local(BYTES, np.int8), shared(BYTES, np.int8)
    GM2LM(zeros, tile, BYTES)
    if core_id() == 0:
        GM2SM(zeros, common, BYTES)
    for phase in range(PHASES):
        sync_all()
        for index in range(count):
            GM2LM(table + 6 * index, row, 24)
            action, start, size = row[3], row[4], row[5]
            if row[0] == cluster_id() and row[1] == core_id() and row[2] == phase:
                if action == READ_GLOBAL:
                    GM2LM(memory + start, tile, size)
                elif action == WRITE_GLOBAL:
                    LM2GM(tile, memory + start, size)
                elif action == READ_SHARED:
                    SM2GM(common + start, sinks + index * BYTES, size)
                elif action == WRITE_SHARED:
                    GM2SM(zeros, common + start, size)
                else:
                    atomicadd(reinterpret_cast(np.int32, common + start), 1)
            mfence()


def race(first, second):
    actions = {first.action, second.action}
    overlap = first.start < second.start + second.size and second.start < first.start + first.size
    at_once = first.cluster == second.cluster and first.phase == second.phase and first.core != second.core
    if actions <= {READ_GLOBAL, WRITE_GLOBAL}:
        return overlap and WRITE_GLOBAL in actions and (at_once or first.cluster != second.cluster)
    return overlap and at_once and min(actions) >= READ_SHARED and actions not in ({READ_SHARED}, {ATOMIC})


def random_access(rng, actions, unit):
    action, start, size = rng.choice(actions), rng.integers(4) * unit, rng.integers(1, 3) * unit + (rng.random() < 0.1)
    place = (start & ~3, 4) if action == ATOMIC else (start, min(size, BYTES - start))
    return Access(rng.random() < 0.2, rng.integers(3), rng.integers(PHASES), action, *place)


@pytest.mark.parametrize(("plain", "programs"), [(False, 600), (True, 30)], ids=["compiled", "plain"])
def test_a_race_is_found_exactly_when_there_is_one(plain, programs):
    rng, racy = np.random.default_rng(0), 0
    for _ in range(programs):
        actions = [[READ_GLOBAL, READ_GLOBAL, WRITE_GLOBAL], [READ_SHARED, WRITE_SHARED, ATOMIC]][rng.integers(2)]
        unit = rng.choice([1, 4, 100, 1024, 1500])
        table = [random_access(rng, actions, unit) for _ in range(rng.integers(2, 10))]
        has_race = any(itertools.starmap(race, itertools.combinations(table, 2)))
        with xpusim.simulate("r200", plain_kernels=plain) as sim:
            memory, zeros = (xpusim.to_device(np.zeros(BYTES, np.int8)) for _ in range(2))
            sinks = xpusim.empty((len(table), BYTES), np.int8)
            follow[2, 3](xpusim.to_device(np.int32(table)), len(table), memory, zeros, sinks)
        assert set(kinds(sim)) == ({"race"} if has_race else set()), table
        racy += has_race
    assert programs / 5 < racy < programs * 4 / 5
