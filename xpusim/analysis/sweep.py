"""Replays one run over a grid of profile values."""

import contextlib
import itertools
import math
import multiprocessing
import os
import signal
import tempfile
import tomllib
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

from xpusim.analysis.merging import merge
from xpusim.analysis.timed_run import elapsed_us
from xpusim.schema.errors import InvalidArgument, XpuError
from xpusim.schema.extras import needing_extra
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import with_values
from xpusim.schema.text import printable
from xpusim.timing.timeline import finish_us, replay
from xpusim.trace.file import read_trace

MAX_POINTS = 10_000
CONNECT_SECONDS = 10


class Point(NamedTuple):
    values: dict[str, Any]
    profile: Profile


class Outcome(NamedTuple):
    elapsed_us: float
    warnings: list[str]


def grid(base: Profile, settings: Sequence[str]) -> list[Point]:
    """Every combination of the `KEY=V1,V2` settings, each checked as a profile. The last key varies fastest."""
    axes: dict[str, list[Any]] = {}
    for setting in settings:
        key, values = _parse(setting)
        if key in axes:
            raise InvalidArgument(printable(f"--set {key} is given twice; list its values once, with commas"))
        axes[key] = values
    if (count := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise InvalidArgument(f"the grid has {count} points, and the limit is {MAX_POINTS}")
    combinations = (dict(zip(axes, values)) for values in itertools.product(*axes.values()))
    return [Point(values, with_values(base, values, "--set")) for values in combinations]


def _parse(setting: str) -> tuple[str, list[Any]]:
    key, _, listed = setting.partition("=")
    try:
        values = tomllib.loads(f"values = [{listed}]")["values"]
    except (ValueError, RecursionError):
        values = []
    if not key.strip() or not values:
        raise InvalidArgument(printable(f"--set {setting}: write KEY=V1,V2, as in memory.bandwidth_gbs=256,512"))
    return key.strip(), values


def replay_files(paths: Sequence[Path], profile: Profile) -> Outcome:
    traces = [read_trace(path) for path in paths]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if len(traces) == 1:
            elapsed = elapsed_us(traces[0].records(), profile)
        else:
            elapsed = finish_us(replay(merge(traces, warnings.warn).records.forms, profile))
    return Outcome(elapsed, [str(warning.message) for warning in caught])


def _replay_content(contents: Sequence[bytes], names: Sequence[str], profile: Profile) -> Outcome:
    """A cluster's workers need not share a file system with the user."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number), name) for number, name in enumerate(names)]
        for path, content in zip(paths, contents):
            path.parent.mkdir()
            path.write_bytes(content)
        return replay_files(paths, profile)


def _end_at_interrupt() -> None:
    """Ctrl-C reaches the whole process group. It ends a worker at once, with no traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def on_processes(paths: Sequence[Path], profiles: Sequence[Profile], jobs: int | None) -> Iterator[tuple[int, Outcome]]:
    """Each profile's index and outcome, as it finishes."""
    workers = min(jobs or len(os.sched_getaffinity(0)), len(profiles))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_at_interrupt)
    try:
        # A worker inherits the mask of the thread that starts it, so Ctrl-C cannot land in the middle of its imports.
        with ThreadPoolExecutor(1, "", signal.pthread_sigmask, (signal.SIG_BLOCK, [signal.SIGINT])) as starter:
            submitted = starter.map(lambda profile: pool.submit(replay_files, paths, profile), profiles)
            futures = {future: index for index, future in enumerate(submitted)}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def on_cluster(paths: Sequence[Path], profiles: Sequence[Profile], scheduler: str) -> Iterator[tuple[int, Outcome]]:
    """The same on a Dask cluster, whose workers must have xpusim installed."""
    with needing_extra("dask", "distributed"):
        import distributed
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InvalidArgument(printable(f"cannot reach the scheduler {scheduler}: {error}")) from None
    with contextlib.closing(client):
        try:
            contents = client.scatter([path.read_bytes() for path in paths], hash=False, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise XpuError(printable(f"the scheduler {scheduler} has no workers")) from None
        names = [path.name for path in paths]
        futures = {
            client.submit(_replay_content, contents, names, profile, pure=False): index
            for index, profile in enumerate(profiles)
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            yield futures[future], future.result()
