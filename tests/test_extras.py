"""A missing extra names its install command."""

from pathlib import Path

import pytest

from tests.support import python

ROOT = Path(__file__).resolve().parent.parent


def without(package, code, *arguments, cwd=ROOT):
    return python("-c", f"import sys; sys.modules['{package}'] = None; {code}", *arguments, cwd=cwd)


@pytest.mark.parametrize("extra", ["onnx", "torch"])
def test_importing_a_front_end(extra):
    catching = f"\ntry: import xpusim.frontends.{extra}\nexcept ImportError as error: print(error)"
    assert f'pip install "xpusim[{extra}]"' in without(extra, catching).stdout


@pytest.mark.parametrize(
    ("extra", "package", "arguments"),
    [
        ("onnx", "onnx", ["run", "model.onnx"]),
        (
            "dask",
            "distributed",
            ["sweep", ROOT / "traces/two-streams.v1.jsonl", "--set=matrix.units=1", "--scheduler=?"],
        ),
    ],
)
def test_a_command(tmp_path, extra, package, arguments):
    (tmp_path / "model.onnx").touch()
    result = without(package, "import xpusim.cli; xpusim.cli.main()", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f'pip install "xpusim[{extra}]"' in result.stderr


@pytest.mark.parametrize("extra", ["onnx", "torch"])
def test_naming_a_front_ends_tests(extra):
    result = without(extra, "import pytest; pytest.main()", "-rs", f"tests/{extra}_frontend")
    assert f'pip install "xpusim[{extra}]"' in result.stdout and not result.stderr
