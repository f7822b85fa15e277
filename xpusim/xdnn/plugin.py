"""Operators that the vendor's library lacks. A card runs them only if you port them."""

from xpusim.device_api.library import namespace

globals().update(namespace("plugin"))
__all__ = list(namespace("plugin"))
