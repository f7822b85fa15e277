"""PyTorch on the emulated device. Importing this adds the device "xpusim" to torch, for the whole process."""

from xpusim.schema.extras import needing_extra

with needing_extra("torch", "torch"):
    from xpusim.frontends.torch import autocast, backend, checkpoints, distributed, moving, operators  # noqa: F401
    from xpusim.frontends.torch.compiling import hide_from_compiler
    from xpusim.frontends.torch.options import configure
    from xpusim.frontends.torch.spans import module_spans

hide_from_compiler()

__all__ = ["configure", "module_spans"]
