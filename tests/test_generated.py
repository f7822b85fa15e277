import pytest

from tests.support import python, write_script
from tools.generate import GENERATED, ROOT


@pytest.mark.parametrize("path", GENERATED)
def test_a_generated_file_is_current(path):
    assert (ROOT / path).read_text() == GENERATED[path](), "run `make generate`"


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
