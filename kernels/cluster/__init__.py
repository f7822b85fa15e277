"""What a user's cluster kernel calls into: checked memory, DMA, vectors, barriers, and the scheduler of its cores.

Each service is a C function of 64-bit integers, so compiled and plain-Python kernels share all of it. It knows
memories and sites only as numbers; `xpusim.cluster.machine` sets it up and puts what it finds into words.
"""
