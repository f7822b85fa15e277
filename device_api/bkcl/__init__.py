"""The collective library."""
