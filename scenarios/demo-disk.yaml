# How fast a file can be read past the page cache, from fio's default block size and queue depth on.
# docs/demo.md has the details. It needs no root and changes no setting.
name: demo-disk
description: Direct reads of a scratch file, first one 4 KiB block at a time, then many at once, then larger ones

goal:
  maximize: bandwidth

workloads:
  disk:
    tool: fio            # without `filename`, bench fills a scratch file and removes it
    size: 128M
    rw: randread
    bs: 4k
    iodepth: 1

warmup: 200ms
measure: 1s
rounds: auto

steps:
  - name: queue-depth-16
    description: Sixteen reads are under way at once, so that their waits overlap
    with:
      disk: {iodepth: 16}

  - name: 16k-blocks
    description: Each read fetches four times as much, for little more work
    with:
      disk: {bs: 16k}
