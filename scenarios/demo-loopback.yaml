# What larger datagrams gain for UDP over this machine's loopback. docs/demo.md has the details.
# It needs no root and changes no setting.
name: demo-loopback
description: UDP over the loopback, with iperf3's own size of datagram and then with nearly the largest

workloads:
  udp:
    tool: iperf3         # client and server are both this machine
    udp: true
    bitrate: 0           # as fast as it can

warmup: 200ms
measure: 1s
rounds: auto

steps:
  - name: larger-datagrams
    description: The same data takes fewer system calls and packets
    with:
      udp: {length: 65000}
