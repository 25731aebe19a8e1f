"""Which trials to run, and in what order. It is pure: it sees numbers, never a host."""
