import pytest

from tests.sdk.building import run
from xpusim.cluster.source.toolchain import build_sdk_with_compiler


@pytest.fixture(scope="session")
def sdk(clang, tmp_path_factory):
    """Its path has a space, so that every test covers that."""
    folder = tmp_path_factory.mktemp("built") / "the sdk"
    build_sdk_with_compiler(folder)
    return folder


@pytest.fixture
def cc(sdk, tmp_path):
    """Runs the SDK's compiler in `tmp_path`."""

    def compile(*arguments, status=0, **variables):
        result = run(sdk / "xtdk/bin/clang++", *arguments, cwd=tmp_path, **variables)
        assert result.returncode == status, result.stderr
        return result

    return compile
