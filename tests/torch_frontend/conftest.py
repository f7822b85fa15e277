import pytest

from tests.support import ModuleOfExtra


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleOfExtra.from_parent(parent, path=module_path)


@pytest.fixture(autouse=True)
def exact_and_clean(sim):
    """Float32 products, and no findings."""
    import torch

    from xpusim.frontends.torch import configure

    torch.manual_seed(0)
    with configure(tgemm="float32"):
        yield
    assert sim.findings == []
