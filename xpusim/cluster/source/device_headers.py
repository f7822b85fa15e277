"""The headers that `.xpu` source is compiled with."""

from pathlib import Path

_WRITTEN = Path(__file__).with_name("include")


def write_device_headers(include: Path) -> None:
    for header in _WRITTEN.rglob("*.h"):
        path = include / header.relative_to(_WRITTEN)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(header.read_bytes())
