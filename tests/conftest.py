import os
import shutil
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import xpusim
from xpusim.cluster.source.clang import find_clang
from xpusim.device.current import open_states

# Seeded, and with no deadline because a first call compiles its kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

NO_DATA = "the reference data is not beside the checkout"


@pytest.fixture(autouse=True)
def nothing_left_for_the_next_test():
    """A call outside any block starts a simulation that would stay open, and Dask sets environment variables."""
    earlier = open_states()
    with mock.patch.dict(os.environ):
        yield
    for state in open_states():
        if state not in earlier:
            state.close()


@pytest.fixture(autouse=True)
def no_inherited_settings(nothing_left_for_the_next_test, monkeypatch):
    for name in (
        "DEVICE",
        "DEVICE_COUNT",
        "CHECKS",
        "TIMING_ONLY",
        "TRACE",
        "TRACE_OWNER",
        "THREADS",
        "FAULTS",
        "SUPPRESS",
        "PRECISION",
        "PLAIN_KERNELS",
        "CLOCK",
        "MAX_STEPS",
    ):
        monkeypatch.delenv(f"XPUSIM_{name}", raising=False)


@pytest.fixture
def sim():
    with xpusim.simulate("r200") as simulation:
        yield simulation


@pytest.fixture
def ctx(sim):
    return xpusim.xdnn.Context()


@pytest.fixture(scope="session")
def shared():
    """Third-party reference data, which is no part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip(NO_DATA)
    return folder


@pytest.fixture(scope="session")
def clang():
    if not all(map(shutil.which, ("g++", "addr2line"))):
        pytest.skip("needs g++ and binutils")
    try:
        return find_clang()
    except xpusim.XpuError as error:
        pytest.skip(str(error))


def pytest_sessionfinish(session):
    """CI installs every extra, compiler and browser, so there a test that skips for want of one is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("XPUSIM_TEST_ALL") and reporter:
        for report in reporter.stats.get("skipped", []):
            if NO_DATA in str(report.longrepr) or "no hub answers" in str(report.longrepr):
                continue
            reporter.write_line(f"not allowed to skip: {report.nodeid}: {report.longrepr[2]}")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
