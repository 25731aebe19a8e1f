# Software multi-queue on AIX's virtual Ethernet, and what it costs in CPU. docs/multiqueue.md is the guide.
# Tested against stand-ins only: it has not met a real AIX. It changes nothing on a VIOS.
name: aix-multiqueue
description: AIX virtual Ethernet with the legacy driver, the new receive pools and several transmit and receive queues

vars:
  client: {about: "The sending partition: USER@HOST, on an interface that is not tested"}
  server: {about: "The receiving partition: USER@HOST, likewise"}
  server_adapter: {about: "The receiver's virtual Ethernet adapter", offer: aix_adapters, host: server}
  sudo: false
  pairs: [tx12-rx4, tx18-rx6, tx20-rx12]   # the study's
  streams: 28            # a process each, so that no single thread is the limit
  sockets: 150
  server_address: auto
  client_adapter: auto
  allowed_pairs: auto

hosts:
  client: {ssh: $client, sudo: $sudo}
  server: {ssh: $server, sudo: $sudo}

discover:
  - host: client
    aix_path: {server: server, server_adapter: $server_adapter, address: server_address, client_adapter: client_adapter}
  - host: client
    aix_queue_pairs:
      adapters: {client: $client_adapter, server: $server_adapter}
      wanted: $pairs
      allowed: allowed_pairs

workloads:
  stream: {tool: iperf3, client: client, server: server, server_address: $server_address, processes: $streams}
  rr: {tool: tcp_rr, client: client, server: server, server_address: $server_address, sockets: $sockets}

warmup: 10s
measure: 30s
rounds: 4

baseline:
  description: The legacy driver, with no queues and five receive pools
  apply:
    - {host: client, aix_device: {device: $client_adapter, queues: tx0-rx0, rx_pool_policy: legacy}}
    - {host: server, aix_device: {device: $server_adapter, queues: tx0-rx0, rx_pool_policy: legacy}}

steps:
  - name: new-pools
    description: The receive buffers are divided into three pools
    apply:
      - {host: client, aix_device: {device: $client_adapter, rx_pool_policy: new}}
      - {host: server, aix_device: {device: $server_adapter, rx_pool_policy: new}}

variants:
  - name: $pair
    description: Both adapters have these transmit and receive queues
    each: {pair: $allowed_pairs}
    apply:
      - {host: client, aix_device: {device: $client_adapter, queues: $pair}}
      - {host: server, aix_device: {device: $server_adapter, queues: $pair}}
