"""The fio workload: its options, its target and what may be done to it, and its trials."""
