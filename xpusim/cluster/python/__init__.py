"""The Python kernel language: its names, its compiler, and its plain runs."""
