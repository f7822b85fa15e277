"""Kernels in `.xpu` source.

`driver` compiles a file twice with stock clang in CUDA mode, and embeds the device's bitcode in the host's object.
It runs once for each file of a build, so nothing that it imports may load NumPy or Numba. When the program launches a
kernel, `arrival` unpacks the call and `launch` runs it.
"""
