import pytest

from xpusim.frontends.layers import read_layers
from xpusim.schema.profile_files import load_profile


@pytest.fixture
def read(tmp_path):
    """A warning is an error, unless the test asks for them."""

    def read(content, profile=None, warn=pytest.fail, **options):
        path = tmp_path / "layers.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_layers(path, profile or load_profile("r200"), warn=warn, **options)

    return read
