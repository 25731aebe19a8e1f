"""Core-to-core latency: measure or import the matrix, find its groups, and check them against the L3 groups."""
