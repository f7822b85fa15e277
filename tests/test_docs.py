"""Every `python` block in the manual runs as written. Fragments are fenced as `py`."""

import importlib.util
import re
from pathlib import Path

import pytest

from tests.support import python

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = {
    f"{page.name}-{number}": source
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, source in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE), 1)
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs(name, tmp_path):
    for extra in re.findall(r"^import (onnx|torch)\b", SAMPLES[name], re.MULTILINE):
        if not importlib.util.find_spec(extra):
            pytest.skip(f"needs the {extra} extra")
    script = tmp_path / "sample.py"
    script.write_text(SAMPLES[name])
    result = python(*(["-m", "pytest"] if "def test_" in SAMPLES[name] else []), script, cwd=tmp_path)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stdout + result.stderr
