"""What is made from traces: reports, hints, comparisons and sweeps."""
