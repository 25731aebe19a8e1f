"""The safety core: everything that changes a host, and puts it back. docs/contributing/safety.md has its invariants."""
