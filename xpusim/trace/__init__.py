"""The trace file."""
