import pytest

torch = pytest.importorskip("torch")

from xpusim.frontends.torch import configure  # noqa: E402


@pytest.fixture(autouse=True)
def exact_and_clean(sim):
    """Float32 products, and no findings."""
    torch.manual_seed(0)
    with configure(tgemm="float32"):
        yield
    assert sim.findings == []
