"""Times the public API, with strict checks on, beside a peer in the same run: `python -m benchmarks [SUITE ...]`."""
