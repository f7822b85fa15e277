"""Changes that would shorten a run. `search.py` measures the candidates that the other modules propose."""
