"""AIX partitions."""
