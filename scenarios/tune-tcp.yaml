# Which buffers, congestion control and offloads give a TCP stream the most throughput. docs/tune.md has the details.
#   bench tune scenarios/tune-tcp.yaml --budget 30m
# It needs root at both ends.
name: tune-tcp
description: TCP from one host to another, with the buffers, congestion control and offloads that give the most throughput

vars:
  client: {about: "The sender: USER@HOST, or local"}
  server: {about: "The receiver: USER@HOST, or local"}
  server_nic: {about: "The receiver's interface under test", offer: nics, host: server}
  sudo: false
  streams: 1
  server_address: auto
  client_nic: auto

hosts:
  client: {ssh: $client, sudo: $sudo}
  server: {ssh: $server, sudo: $sudo}

discover:
  - {host: server, nic_address: {interface: $server_nic, address: server_address}}
  - {host: client, nic_towards: {address: $server_address, interface: client_nic}}

goal:
  maximize: throughput

workloads:
  stream: {tool: iperf3, client: client, server: server, server_address: $server_address, parallel: $streams}

warmup: 3s

search:
  each:
    send_buffer: [4194304, 16777216, 67108864]
    receive_buffer: [6291456, 16777216, 67108864]
    congestion: [cubic, bbr, reno]     # one that the kernel lacks is ruled out
    tso: ["on", "off"]
    gso: ["on", "off"]
    gro: ["on", "off"]
  apply:
    - {host: client, sysctl: {net.ipv4.tcp_wmem: 4096 16384 $send_buffer}}
    - {host: server, sysctl: {net.ipv4.tcp_rmem: 4096 131072 $receive_buffer}}
    - {host: client, sysctl: {net.ipv4.tcp_congestion_control: $congestion}}
    - {host: client, nic_offload: {interface: $client_nic, tso: $tso}}
    - {host: client, nic_offload: {interface: $client_nic, gso: $gso}}
    - {host: server, nic_offload: {interface: $server_nic, gro: $gro}}
