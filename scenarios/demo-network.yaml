# What jumbo frames gain for UDP, on a virtual link. docs/demo.md has the details.
# The link exists only in the network namespace that a script of bench's repository makes:
#   scripts/private-link.sh bench run scenarios/demo-network.yaml
name: demo-network
description: UDP over a private virtual link, with the kernel's default MTU and then with jumbo frames

workloads:
  udp:
    tool: iperf3
    server_address: 198.18.0.2
    udp: true            # iperf3 makes each datagram as large as fits in one packet
    bitrate: 0           # as fast as it can

warmup: 200ms
measure: 1s
rounds: auto

steps:
  - name: jumbo-frames
    description: Packets of 9000 bytes, so that the same data takes a sixth as many
    apply:
      - mtu: {interface: [near0, far0], value: 9000}
