"""One scenario on many hosts. Each member is an ordinary run in a process of its own."""
