# One TCP stream between two hosts, placed so that one core can fill the link. docs/network.md is the guide.
name: 100gbe-single-stream
description: A single TCP stream, with jumbo frames and its interrupts and iperf3 placed in one L3 group

vars:
  client: {about: "The sender: USER@HOST, or local"}
  server: {about: "The receiver: USER@HOST, or local"}
  server_nic: {about: "The receiver's fast interface", offer: nics, host: server}
  sudo: false
  mtu: 9000
  server_address: auto
  client_nic: auto
  client_cpu: auto
  server_cpu: auto
  client_irq_cpus: auto
  server_irq_cpus: auto
  client_pair: auto
  server_pair: auto

hosts:
  client: {ssh: $client, sudo: $sudo}
  server: {ssh: $server, sudo: $sudo}

discover:
  - {host: server, nic_address: {interface: $server_nic, address: server_address}}
  - {host: client, nic_towards: {address: $server_address, interface: client_nic}}
  - {host: client, cpus: {interface: $client_nic, roles: {client_cpu: one, client_irq_cpus: rest}}}
  - {host: server, cpus: {interface: $server_nic, roles: {server_cpu: one, server_irq_cpus: rest}}}
  - {host: client, cpus: {interface: $client_nic, roles: {client_pair: {count: 2, distinct: true}}}}
  - {host: server, cpus: {interface: $server_nic, roles: {server_pair: {count: 2, distinct: true}}}}

workloads:
  stream: {tool: iperf3, client: client, server: server, server_address: $server_address}

# Each trial is a fresh connection, which lands on another queue: many short ones show the clusters.
warmup: 2s
measure: 10s
rounds: 30

telemetry:
  interfaces: {client: $client_nic, server: $server_nic}

steps:
  - name: jumbo-frames
    description: Both ends use a larger MTU, and a full unfragmented packet has to get through
    apply:
      - {host: client, mtu: {interface: $client_nic, value: $mtu}}
      - {host: server, mtu: {interface: $server_nic, value: $mtu}}
    with:
      stream: {path_mtu: $mtu}

  - name: irq-affinity
    description: Each NIC's interrupts are spread over one L3 group, but for one core
    apply:
      - {host: client, service: {irqbalance: stopped}}
      - {host: server, service: {irqbalance: stopped}}
      - {host: client, irq_affinity: {interface: $client_nic, cpus: $client_irq_cpus, spread: true}}
      - {host: server, irq_affinity: {interface: $server_nic, cpus: $server_irq_cpus, spread: true}}

  - name: pinning
    description: Client and server each run on that group's free core
    with:
      stream: {client_cpu: $client_cpu, server_cpu: $server_cpu}

references:
  - name: two-streams
    description: Two iperf3 processes on separate cores. If they are no faster than one, the path is the limit
    after: jumbo-frames
    with:
      stream: {client_cpu: $client_pair, server_cpu: $server_pair}
