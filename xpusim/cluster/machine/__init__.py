"""The machine that runs, checks and costs cluster kernels. It knows no language, only a `KernelDescription`."""
