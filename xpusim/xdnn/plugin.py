"""Operators that the vendor's library lacks. A card runs them only if you port them."""

from xpusim.device_api.xdnn.plugin import depthwise_conv2d, fold, unfold

__all__ = ["depthwise_conv2d", "fold", "unfold"]
