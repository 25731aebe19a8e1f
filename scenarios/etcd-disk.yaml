# Whether a disk is fast enough for etcd, which flushes its log before it answers. It needs no root and changes no setting.
# To test the disk that etcd will use: bench run scenarios/etcd-disk.yaml --set directory=/var/lib/etcd
name: etcd-disk
description: Small sequential writes to a scratch file, each followed by fdatasync, as etcd writes its log

vars:
  directory: /var/tmp    # a folder on the disk to test; bench makes a scratch file in it, and removes it
  p99: 10ms              # etcd's own advice for the p99 flush time

goal:
  minimize: sync_p99
  require: [sync_p99 < $p99]

workloads:
  wal:
    tool: fio
    directory: $directory
    size: 22M
    rw: write
    bs: 2300
    ioengine: sync
    direct: 0
    fdatasync: 1

warmup: 1s
measure: 10s             # at 10 ms a flush, a p99 then rests on a thousand of them
rounds: 4
