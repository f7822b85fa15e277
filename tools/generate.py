"""Writes the files that follow from the declarations: `make generate`. A test fails while one is out of date."""

from pathlib import Path

from tools.reference import reference
from tools.stubs import bkcl_stub, plugin_stub, runtime_stub, xdnn_stub, xfa_stub
from tools.surface import promise, surface

ROOT = Path(__file__).resolve().parent.parent
GENERATED = {
    "docs/reference.md": reference,
    "xpusim/bkcl.pyi": bkcl_stub,
    "xpusim/runtime.pyi": runtime_stub,
    "xpusim/xdnn/__init__.pyi": xdnn_stub,
    "xpusim/xdnn/plugin.pyi": plugin_stub,
    "xpusim/xdnn/xfa.pyi": xfa_stub,
}

if __name__ == "__main__":
    for path, text in GENERATED.items():
        (ROOT / path).write_text(text())
    promise(surface())
