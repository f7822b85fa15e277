import pytest

from tests.support import python, write_script
from tools.generate import GENERATED, ROOT
from xpusim import xdnn


@pytest.mark.parametrize("path", GENERATED)
def test_a_generated_file_is_current(path):
    assert (ROOT / path).read_text() == GENERATED[path](), "run `make generate`"


def test_the_reference_lists_every_plugin_operator_in_one_section():
    section = GENERATED["docs/reference.md"]().partition("### Operators: plugin\n")[2].partition("\n### ")[0]
    assert [name for name in xdnn.plugin.__all__ if f"**plugin.{name}**" not in section] == []


@pytest.mark.slow
def test_mypy_sees_table_made_operators_and_their_parameters(tmp_path):
    pytest.importorskip("mypy")
    source = """
    import numpy as np
    from xpusim import runtime, xdnn
    code, x = runtime.xpu_malloc(8, runtime.XPU_MEM_L3)
    code = xdnn.sigmoid[np.float32](xdnn.create_context(), x, x, len=2) + xdnn.SUCCESS
    xdnn.sigmoid(xdnn.create_context(), x, x, "2")
    xdnn.sigmiod
    """
    result = python("-m", "mypy", "--follow-imports=silent", write_script(tmp_path, source), cwd=ROOT)
    errors = [line for line in result.stdout.splitlines() if "error:" in line]
    assert [line.split(":")[1] for line in errors] == ["6", "7"], result.stdout
