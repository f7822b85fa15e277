"""Helpers for testing host code."""

from xpusim.testing.allocation_failures import MishandledFailure, check_allocation_failures
from xpusim.testing.checked import CheckedSimulation
from xpusim.testing.operators import OperatorMismatch, check_operator

__all__ = ["CheckedSimulation", "MishandledFailure", "OperatorMismatch", "check_allocation_failures", "check_operator"]
