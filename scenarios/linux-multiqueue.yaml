# How many NIC queues pay off on Linux, and what they cost in CPU. docs/multiqueue.md is the guide.
name: linux-multiqueue
description: Many TCP streams and many request/response sockets, with one NIC queue and with more

vars:
  client: {about: "The sender: USER@HOST, or local"}
  server: {about: "The receiver: USER@HOST, or local"}
  server_nic: {about: "The receiver's interface under test", offer: nics, host: server}
  sudo: false
  streams: 28            # a process each, so that no single thread is the limit
  sockets: 150
  counts: auto           # the numbers of queues to try
  server_address: auto
  client_nic: auto

hosts:
  client: {ssh: $client, sudo: $sudo}
  server: {ssh: $server, sudo: $sudo}

discover:
  - {host: server, nic_address: {interface: $server_nic, address: server_address}}
  - {host: client, nic_towards: {address: $server_address, interface: client_nic}}
  - {host: client, channel_counts: {interfaces: {client: $client_nic, server: $server_nic}, counts: counts}}

workloads:
  stream: {tool: iperf3, client: client, server: server, server_address: $server_address, processes: $streams}
  rr: {tool: tcp_rr, client: client, server: server, server_address: $server_address, sockets: $sockets}

warmup: 10s
measure: 30s
rounds: 4

baseline:
  description: One queue at each end
  apply:
    - {host: client, nic_channels: {interface: $client_nic, queues: 1}}
    - {host: server, nic_channels: {interface: $server_nic, queues: 1}}

variants:
  - name: queues-$n
    description: Both NICs have $n queues
    each: {n: $counts}
    apply:
      - {host: client, nic_channels: {interface: $client_nic, queues: $n}}
      - {host: server, nic_channels: {interface: $server_nic, queues: $n}}
