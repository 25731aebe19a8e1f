"""Facts of a host, and the contracts that platforms fill."""
