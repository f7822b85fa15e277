"""The trace file, and what is computed from its records."""
