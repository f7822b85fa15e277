"""Numba kernels: arrays in, arrays out. They know nothing of devices, pointers or time.

A family (subpackage) imports only itself and `base`, because its disk cache is keyed on those sources alone.
"""
