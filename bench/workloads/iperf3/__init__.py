"""The iperf3 workload: its options, its windows, and its trials between two hosts."""
