"""The vendor's separate attention library, which in C++ is `baidu::xpu::xfa`, in `xfa/flash_api.h`."""

from xpusim.device_api.library import namespace

globals().update(namespace("xfa"))
__all__ = list(namespace("xfa"))
