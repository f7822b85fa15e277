"""PyTorch on the emulated device. Importing this adds the device "xpusim" to torch, for the whole process."""

from xpusim.schema.extras import needing_extra

with needing_extra("torch", "torch"):
    from xpusim.frontends.torch import (  # noqa: F401  # noqa: F401
        activations,
        backend,
        composed,
        copies,
        data_dependent,
        indexing,
        layers,
        pointwise,
        quantised,
        ranking,
        rearranging,
        reductions,
        scans,
    )
    from xpusim.frontends.torch.options import configure
    from xpusim.frontends.torch.spans import module_spans

__all__ = ["configure", "module_spans"]
