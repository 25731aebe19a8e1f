"""The plan, which is pure, and its execution: journal, trials, restore."""
