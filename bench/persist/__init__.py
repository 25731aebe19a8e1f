"""A measured state as permanent configuration. It writes files for the user to install, and touches no host."""
