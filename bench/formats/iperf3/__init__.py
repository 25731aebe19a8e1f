"""iperf3's output as JSON, JSON stream and text. Each is read into a `Transfer`, which gives the result."""
