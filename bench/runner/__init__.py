"""A run from start to end: the preflight, the trial loop, and resuming, repeating and restoring a run."""
