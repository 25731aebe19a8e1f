# Storage latency at queue depth 1 on this machine. It needs no root and changes no setting.
# Its time is short enough for a demonstration: for narrower intervals, add --budget 10m.
name: local-qd1
description: Direct reads of a scratch file at queue depth 1, pinned and then with a synchronous engine

vars:
  cpu: auto

discover:
  - {host: local, cpus: {roles: {cpu: one}}}

workloads:
  qd1:
    tool: fio            # without `filename`, bench fills a scratch file and removes it
    size: 128M
    rw: read
    bs: [4k, 16k, 64k]

warmup: 200ms
measure: 1s
rounds: auto

steps:
  - name: pinned
    description: fio stays on one CPU
    with:
      qd1: {cpus_allowed: $cpu}

  - name: tuned
    description: One system call for each read (psync), in place of libaio's two
    with:
      qd1: {ioengine: psync}
