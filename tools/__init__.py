"""Scripts for developing xpusim."""
