"""Helpers for testing host code."""

from xpusim.testing.allocation_failures import MishandledFailure, check_allocation_failures
from xpusim.testing.checked import CheckedSimulation

__all__ = ["CheckedSimulation", "MishandledFailure", "check_allocation_failures"]
