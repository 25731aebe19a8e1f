"""The safety core: everything that changes a host, and puts it back. docs/safety.md has its invariants."""
