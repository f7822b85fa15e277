"""PyTorch on the emulated device. Importing this adds the device "xpusim" to torch, for the whole process."""

from xpusim.schema.extras import needing_extra

with needing_extra("torch", "torch"):
    from xpusim.frontends.torch import backend, composed, copies, indexing, layers, pointwise, reductions  # noqa: F401
    from xpusim.frontends.torch import autocast, checkpoints, loss_scaling, moving  # noqa: F401  # isort: skip
    from xpusim.frontends.torch.options import configure
    from xpusim.frontends.torch.spans import module_spans

__all__ = ["configure", "module_spans"]
