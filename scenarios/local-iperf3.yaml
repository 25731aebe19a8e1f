# One TCP stream over this machine's loopback. It needs no root and changes no setting.
# Its time is short enough for a demonstration: for narrower intervals, add --budget 10m.
name: local-iperf3
description: A loopback TCP stream, with both ends pinned and then with zero-copy sends

vars:
  client_cpu: auto
  server_cpu: auto

discover:
  - {host: local, cpus: {roles: {server_cpu: one, client_cpu: one}}}

workloads:
  stream:
    tool: iperf3         # client and server are both this machine

warmup: 1s
measure: 2s
rounds: auto

steps:
  - name: pinned
    description: Each end stays on one CPU
    with:
      stream: {client_cpu: $client_cpu, server_cpu: $server_cpu}

  - name: tuned
    description: The sender does not copy its data (sendfile)
    with:
      stream: {zerocopy: true}
