import shutil

import pytest

from tests.sdk.building import PROGRAMS, build
from xpusim.device_api.native.sdk import build_sdk


@pytest.fixture(autouse=True)
def no_inherited_outcome(monkeypatch):
    for name in ("SUMMARY", "FINDINGS", "KEEP_EXIT_STATUS"):
        monkeypatch.delenv(f"XPUSIM_{name}", raising=False)


@pytest.fixture(scope="session")
def sdk(tmp_path_factory):
    """Its path has a space, so that every test covers that."""
    if not all(map(shutil.which, ("gcc", "g++", "addr2line"))):
        pytest.skip("needs gcc, g++ and binutils")
    folder = tmp_path_factory.mktemp("built") / "the sdk"
    build_sdk(folder)
    return folder


@pytest.fixture(scope="session")
def scenarios_object(sdk):
    return build(sdk, PROGRAMS / "scenarios.cc", sdk.parent / "scenarios.o", "-c", "-g", "-fPIC")


@pytest.fixture(scope="session")
def scenarios(sdk, scenarios_object):
    return build(sdk, scenarios_object, sdk.parent / "the scenarios", "-pthread")


@pytest.fixture(scope="session")
def runtime_program(sdk):
    return build(sdk, PROGRAMS / "runtime.c", sdk.parent / "runtime")
