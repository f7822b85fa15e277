"""Vector clocks whose lanes change hands, against the set of commands that each stream follows."""

import random

import pytest

from xpusim.schema import order
from xpusim.schema.order import Track, mark_waited


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("lanes_left_alone", [1, 3])
def test_a_track_follows_just_what_a_plain_model_says(monkeypatch, lanes_left_alone, seed):
    monkeypatch.setattr(order, "_LANES_LEFT_ALONE", lanes_left_alone)  # So that lanes change hands often.
    rng = random.Random(seed)
    followed = {Track(): set() for _ in range(4)}
    places, events, waited, owners = [], [({}, set())], set(), {}
    for _ in range(600):
        track, choice = rng.choice([*followed][-rng.choice([1, 1, 4, 30]) :]), rng.random()
        if choice < 0.45:
            lane = track.step()
            followed[track].add(len(places))
            places.append((lane, track.tick))
            owners.setdefault(lane, set()).add(track)
        elif choice < 0.65:
            events.append((track.clock(), followed[track].copy()))
        elif choice < 0.995:
            if choice > 0.85:
                followed[track := Track()] = set()
            clock, commands = rng.choice(events[-rng.choice([1, 3, 100]) :])
            track.follow(clock)
            followed[track] |= commands
        else:
            clock, commands = rng.choice(events)
            mark_waited(clock)
            waited |= commands
        for each in (track, rng.choice([*followed])):
            ordered = {number for number, (lane, tick) in enumerate(places) if tick <= each.ordered_through(lane)}
            assert ordered == followed[each] | waited
    assert len(set(places)) == len(places)
    assert any(len(tracks) > 1 for tracks in owners.values()), "no lane changed hands"
