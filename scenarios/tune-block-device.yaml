# Which queue settings suit a block device under random reads. It only reads the device. docs/tune.md has the details.
#   bench tune scenarios/tune-block-device.yaml --set disk=nvme0n1 --budget 20m
# It needs root. Make the workload like your own: read-ahead, for one, only matters with `direct=0`.
name: tune-block-device
description: Random reads of a block device, with the scheduler, read-ahead and queue settings that give the most IOPS

vars:
  disk: {about: "The device's name in /sys/block, such as nvme0n1 or sda"}
  target: {default: local, about: "The machine that has it: USER@HOST, or local"}
  sudo: false
  bs: 4k
  depth: 32
  direct: 1
  size: {default: 1G, about: How much of the device is read}
  limit: {default: none, optional: true, about: "The p99 latency that must not be exceeded, such as 2ms"}

hosts:
  target: {ssh: $target, sudo: $sudo}

goal:
  maximize: iops
  require: [latency_p99 < $limit]

workloads:
  reads:
    tool: fio
    host: target
    filename: /dev/$disk
    size: $size
    rw: randread
    bs: $bs
    iodepth: $depth
    direct: $direct

warmup: 2s

search:
  host: target
  each:
    scheduler: [none, mq-deadline, kyber, bfq]     # one that the kernel lacks is ruled out
    requests: [32, 128]
    read_ahead: [0, 128, 4096]
    affinity: [0, 1, 2]
    nomerges: [0, 2]
    iostats: [0, 1]
  apply:
    - file: {path: /sys/block/$disk/queue/scheduler, value: $scheduler}
    - file: {path: /sys/block/$disk/queue/nr_requests, value: $requests}
    - file: {path: /sys/block/$disk/queue/read_ahead_kb, value: $read_ahead}
    - file: {path: /sys/block/$disk/queue/rq_affinity, value: $affinity}
    - file: {path: /sys/block/$disk/queue/nomerges, value: $nomerges}
    - file: {path: /sys/block/$disk/queue/iostats, value: $iostats}
