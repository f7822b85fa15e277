"""The state of a simulation: memory, streams and the checks on their use."""
