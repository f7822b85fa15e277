import sys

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


@pytest.fixture
def transformers(monkeypatch):
    # transformers would take the checkout's kernels/ folder for an optional package of that name.
    monkeypatch.setitem(sys.modules, "kernels", None)
    return pytest.importorskip("transformers")


@pytest.fixture
def pretrained(transformers):
    def load(kind, name):
        try:
            return getattr(transformers, kind).from_pretrained(name, use_kernels=False).eval()
        except OSError as error:
            pytest.skip(f"no hub answers: {error}")

    return load
