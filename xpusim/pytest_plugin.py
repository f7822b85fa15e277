"""The `xpu` fixture. Every pytest run in the environment loads this file, so it imports the emulator only on use."""

import inspect
import re
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from xpusim.trace.naming import keep_variable_from_children

if TYPE_CHECKING:
    from xpusim.device.state import State
    from xpusim.testing import CheckedSimulation

_SIMULATION = pytest.StashKey["CheckedSimulation"]()
_STATE: "pytest.StashKey[State]" = pytest.StashKey()
"""Kept until the test's last report, which comes after its simulation has ended."""
_CLEANS_UP_LATER = pytest.StashKey[bool]()
# A test that failed by itself skipped its clean-up, so its leaks are no news.
_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("xpusim").addoption(
        "--xpu-device",
        action="append",
        default=[],
        metavar="NAME[,NAME]",
        help="Run each test that uses the xpu fixture on these profiles, unless its marker names its own.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "xpu(*devices, **settings): the profiles and settings of the xpu fixture.")
    keep_variable_from_children()  # Each worker of pytest-xdist then has traces of its own.


def _marked_devices(node: pytest.Item) -> list[Any]:
    """The profiles that the closest marker to name any names."""
    for marker in node.iter_markers("xpu"):
        named = [*marker.args, *filter(None, [marker.kwargs.get("device")])]
        if devices := [device for each in named for device in (each if isinstance(each, list | tuple) else [each])]:
            return devices
    return []


def _asked_devices(config: pytest.Config) -> list[Any]:
    return [name for option in config.getoption("xpu_device") for name in option.split(",") if name]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "xpu" in metafunc.fixturenames:
        parameters = (marker.args[0] for marker in metafunc.definition.iter_markers("parametrize") if marker.args)
        if any("xpu" in (re.split(r"[, ]+", names) if isinstance(names, str) else names) for names in parameters):
            return
        if devices := _marked_devices(metafunc.definition) or _asked_devices(metafunc.config):
            metafunc.parametrize("xpu", devices, indirect=True, ids=lambda device: str(getattr(device, "name", device)))


def _device(request: pytest.FixtureRequest) -> Any:
    """A case's own marker, a unittest class and `getfixturevalue` all come without a parameter for it."""
    marked, parameter = _marked_devices(request.node), getattr(request, "param", None)
    if parameter is not None and (not marked or parameter in marked):
        return parameter
    devices = marked or _asked_devices(request.config) or [None]
    if len(devices) > 1:
        pytest.fail(f"pytest cannot run this test once for each of {devices}; mark it with one profile", pytrace=False)
    return devices[0]


@pytest.fixture
def xpu(request: pytest.FixtureRequest) -> "Iterator[CheckedSimulation]":
    """A fresh simulation. The test fails on an error finding or a leak that it does not expect."""
    from xpusim.device.current import current_state
    from xpusim.device.session import simulate
    from xpusim.testing import CheckedSimulation

    settings: dict[str, Any] = {}
    for marker in request.node.iter_markers("xpu"):
        settings = marker.kwargs | settings
    with simulate(**settings | {"device": _device(request)}):
        state = request.node.stash[_STATE] = current_state()
        simulation = request.node.stash[_SIMULATION] = CheckedSimulation(state)
        yield simulation
    del request.node.stash[_SIMULATION]
    if request.node.stash.get(_PASSED, False):
        _fail_on_findings(simulation)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest) -> None:
    has_teardown = inspect.isgeneratorfunction(fixturedef.func) or "request" in fixturedef.argnames
    if has_teardown and _SIMULATION in request.node.stash:
        request.node.stash[_CLEANS_UP_LATER] = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Judge here, so that a finding is the test's failure and not an error in its teardown."""
    try:
        yield
    except KeyboardInterrupt as interrupt:  # pytest makes no report of it.
        if state := item.stash.get(_STATE, None):
            state.note_exception(interrupt)
        raise
    if simulation := item.stash.get(_SIMULATION, None):
        item.stash[_PASSED] = True
        adds_finalizers = isinstance(item, pytest.Function) and "request" in inspect.signature(item.obj).parameters
        if not adds_finalizers and not item.stash.get(_CLEANS_UP_LATER, False):
            simulation.close()
        _fail_on_findings(simulation)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Note a failure in the test's trace, as pytest throws nothing into a fixture's block."""
    report = yield
    if state := item.stash.get(_STATE, None):
        if report.failed and call.excinfo:
            state.note_exception(call.excinfo.value)
        if call.when == "teardown":
            del item.stash[_STATE]
    return report


def _fail_on_findings(simulation: "CheckedSimulation") -> None:
    from xpusim.testing.checked import take_failures

    if failures := take_failures(simulation):
        pytest.fail("\n\n".join(map(str, failures)), pytrace=False)
