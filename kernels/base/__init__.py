"""What every kernel family builds on: compilation, threads, vectors and window geometry."""
