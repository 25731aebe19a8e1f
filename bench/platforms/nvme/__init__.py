"""NVMe/TCP connections on an initiator: what sysfs shows of them, and where each queue's traffic goes."""
