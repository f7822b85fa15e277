"""Lets safetensors load onto the device. Its reader accepts only the devices that it was built to know."""

import contextlib
from typing import Any, Self

import torch

from xpusim.frontends.torch.devices import NAME


class _Uploading:
    """A reader on the CPU, of a file or of one tensor's slices, whose tensors go on to the device."""

    def __init__(self, reader: Any, device: Any) -> None:
        self._reader, self._device = reader, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def __enter__(self) -> Self:
        self._reader.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._reader.__exit__(*exception)

    def get_tensor(self, name: str) -> torch.Tensor:
        return self._reader.get_tensor(name).to(self._device)

    def get_tensors(self) -> dict[str, torch.Tensor]:
        return {name: self.get_tensor(name) for name in self._reader.offset_keys()}

    def get_slice(self, name: str) -> "_Uploading":
        return _Uploading(self._reader.get_slice(name), self._device)

    def __getitem__(self, part: Any) -> torch.Tensor:
        return self._reader[part].to(self._device)


with contextlib.suppress(ImportError):
    import safetensors.torch

    def _safe_open(
        filename: Any, framework: str, device: Any = "cpu", *, _original: Any = safetensors.safe_open, **options: Any
    ) -> Any:
        if str(device).partition(":")[0] != NAME:
            return _original(filename, framework, device, **options)
        return _Uploading(_original(filename, framework, "cpu", **options), device)

    for _module in (safetensors, safetensors.torch):
        setattr(_module, "safe_open", _safe_open)  # noqa: B010
