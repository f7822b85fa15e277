"""Allocations, the bytes in them, and the host memory that the runtime knows of."""
