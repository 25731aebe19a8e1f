# Which of fio's options read the most from this machine's disk, within a limit on latency. docs/tune.md has the details.
#   bench tune scenarios/tune-local.yaml --budget 3m
# It needs no root and changes no setting.
name: tune-local
description: Random direct reads of a scratch file, with the options that give the most IOPS

vars:
  limit: {default: 5ms, about: The p99 latency that must not be exceeded}

goal:
  maximize: iops
  require: [latency_p99 < $limit]

workloads:
  disk:
    tool: fio            # without `filename`, bench fills a scratch file and removes it
    size: 128M
    rw: randread
    bs: 4k

warmup: 200ms

search:
  each:
    depth: [4, 16, 64, 256]
    engine: [io_uring]
    jobs: [2, 4]
    reap: [4, 16]
  with:
    disk:
      iodepth: $depth
      ioengine: $engine
      numjobs: $jobs
      iodepth_batch_complete_max: $reap
