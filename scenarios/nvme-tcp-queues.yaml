# How many I/O queues an NVMe/TCP connection should have, and where. docs/multiqueue.md is the guide.
name: nvme-tcp-queues
description: NVMe/TCP I/O queues matched to the NIC's queues, then aligned with them on one CPU each

vars:
  host: {about: "The initiator: USER@HOST, or local"}
  subsystem: {about: "The NQN of a subsystem that nothing else uses", offer: nvme_subsystems, host: initiator}
  address: auto          # the target's IP address; needed for a subsystem that is not connected
  port: 4420
  namespace: 1
  options: none          # for a new connection: hdr_digest, queue_size=256 ...
  secret_file: none      # and files on the initiator with its DH-CHAP keys
  ctrl_secret_file: none
  sudo: false
  nic: auto
  nic_queues: auto       # as the NIC has now. The study had 32 and 72, on 72 CPUs
  counts: auto           # the numbers of I/O queues to sweep
  io_queues: match       # a number, if the target grants fewer
  jobs: auto
  job_cpus: auto
  channels: auto

hosts:
  initiator: {ssh: $host, sudo: $sudo}

discover:
  - {host: initiator, nvme_path: {subsystem: $subsystem, address: address, interface: nic}}
  - host: initiator
    nvme_counts:
      interface: $nic
      nic_queues: nic_queues
      channels: channels
      jobs: jobs
      job_cpus: job_cpus
      counts: counts

workloads:
  randread: &load
    tool: fio
    host: initiator
    filename: nvme:$subsystem/$namespace
    rw: randread
    ioengine: io_uring
    direct: 1
    bs: 4k
    iodepth: 64
    numjobs: $jobs
    cpus_allowed: $job_cpus
    cpus_allowed_policy: split
    norandommap: 1
  # These destroy the namespace's data, and are left out without --allow writes.
  randwrite: {<<: *load, rw: randwrite, optional: true}
  randrw: {<<: *load, rw: randrw, optional: true}

warmup: 10s
measure: 30s
rounds: 4

telemetry:
  interfaces: {initiator: $nic}

baseline:
  description: The default connection, with an I/O queue for each CPU
  host: initiator
  apply:
    - nic_channels: {interface: $nic, queues: $channels}
    - nvme_connection: &connection
        subsystem: $subsystem
        address: $address
        port: $port
        options: $options
        secret_file: $secret_file
        ctrl_secret_file: $ctrl_secret_file
        io_queues: default

steps:
  - name: matched
    description: As many I/O queues as the NIC has queues, and no more than there are CPUs
    host: initiator
    apply:
      - nvme_connection: {<<: *connection, io_queues: $io_queues, nic_queues: $nic_queues}

  - name: aligned
    description: Each queue's flow, NIC queue, IRQ and worker share one CPU
    host: initiator
    apply:
      - service: {irqbalance: stopped}
      - nvme_align: {subsystem: $subsystem, interface: $nic}

variants:
  - name: queues-$n
    description: The same load, with the number of I/O queues at $n
    each: {n: $counts}
    host: initiator
    apply:
      - nvme_connection: {<<: *connection, io_queues: $n}
