# How deep a queue this machine's disk takes before latency suffers. It needs no root and changes no setting.
# The windows are short enough for a demonstration: for numbers to act on, add --warmup 10s --measure 30s --set size=8G.
# docs/curve.md is the guide.
name: latency-curve
description: Random direct reads of a scratch file, at rising queue depths

vars:
  p99: 1ms               # the p99 latency that a load must stay under
  depths: [1, 2, 4, 8, 16, 32, 64, 128]
  directory: /var/tmp    # a folder on the disk to test; bench makes a scratch file in it, and removes it
  size: 256M
  rw: randread
  bs: 4k

goal:
  maximize: iops
  require: [latency_p99 < $p99]

workloads:
  disk:
    tool: fio
    directory: $directory
    size: $size
    rw: $rw
    bs: $bs
    iodepth: $depths

warmup: 200ms
measure: 1s
rounds: 4
