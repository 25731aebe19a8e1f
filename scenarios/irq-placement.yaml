# What it costs where the receiver's NIC interrupts land. docs/network.md is the guide.
name: irq-placement
description: A single TCP stream, with the receiver's interrupts on its core, in its L3 group, and in another group

vars:
  client: {about: "The sender: USER@HOST, or local"}
  server: {about: "The receiver: USER@HOST, or local"}
  server_nic: {about: "The receiver's fast interface", offer: nics, host: server}
  sudo: false
  mtu: 9000
  server_address: auto
  client_nic: auto
  client_cpu: auto
  client_irq_cpus: auto
  server_cpu: auto
  near_cpu: auto
  far_cpu: auto

hosts:
  client: {ssh: $client, sudo: $sudo}
  server: {ssh: $server, sudo: $sudo}

discover:
  - {host: server, nic_address: {interface: $server_nic, address: server_address}}
  - {host: client, nic_towards: {address: $server_address, interface: client_nic}}
  - {host: client, cpus: {interface: $client_nic, roles: {client_cpu: one, client_irq_cpus: rest}}}
  - host: server
    cpus:
      interface: $server_nic
      roles: {server_cpu: one, near_cpu: {same_l3: server_cpu}, far_cpu: {other_l3: server_cpu}}

workloads:
  stream:
    tool: iperf3
    client: client
    server: server
    server_address: $server_address
    client_cpu: $client_cpu
    server_cpu: $server_cpu

warmup: 2s
measure: 10s
rounds: 10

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

  - name: steady-sender
    description: The sender's interrupts go to the other cores of its L3 group, so that only the receiver varies
    host: client
    apply:
      - service: {irqbalance: stopped}
      - irq_affinity: {interface: $client_nic, cpus: $client_irq_cpus, spread: true}

variants:
  - name: same-core
    description: The interrupts share the receiver's core
    host: server
    apply:
      - service: {irqbalance: stopped}
      - irq_affinity: {interface: $server_nic, cpus: $server_cpu}

  - name: same-l3
    description: The interrupts are on another core of the receiver's L3 group
    host: server
    apply:
      - service: {irqbalance: stopped}
      - irq_affinity: {interface: $server_nic, cpus: $near_cpu}

  - name: other-l3
    description: The interrupts are in another L3 group
    host: server
    apply:
      - service: {irqbalance: stopped}
      - irq_affinity: {interface: $server_nic, cpus: $far_cpu}
