# What PostgreSQL's settings do to the p99 latency of pgbench's transactions. docs/postgres.md has the details.
#   bench run scenarios/postgres-latency.yaml --allow restarts --allow insecure     # or: --skip async-commit
# It makes a scratch server and removes it, and needs no root. To measure your own, set `conf`, `restart` and `dbname`.
# The windows are short enough for a demonstration: for numbers to act on, add --warmup 1m --measure 10m.
name: postgres-latency
description: The p99 latency of pgbench's TPC-B-like transactions, with larger buffers and then without waiting for the disk

vars:
  clients: 4
  scale: {default: 4, about: "The size of the tables, at 15 MB each. Keep it at or above the clients"}
  rate: {default: none, about: "Transactions a second, or none for as many as the server gives"}
  scratch: {default: auto, about: "A folder that does not exist yet, on the disk to measure. Default: in /var/tmp"}
  # For a server of your own:
  conf: {default: auto, about: Its postgresql.conf}
  restart: {default: auto, about: The command that restarts it}
  ready: {default: auto, about: The command that succeeds once it answers}
  pghost: {default: "", about: "Its address, or the folder of its socket"}
  port: {default: "", about: Its port}
  username: {default: "", about: The user to connect as}
  dbname: {default: "", about: The database with pgbench's tables}
  initialize: {default: false, about: Drop and refill those tables first}

discover:
  - {host: local, postgres: {}}

goal:
  minimize: latency_p99

workloads:
  db:
    tool: pgbench
    scratch: $scratch
    pghost: $pghost
    port: $port
    username: $username
    dbname: $dbname
    initialize: $initialize
    scale: $scale
    client: $clients
    rate: $rate

warmup: 2s
measure: 5s
rounds: 4

steps:
  - name: buffers
    description: More memory for pages and for the write-ahead log
    apply:
      - config:
          path: $conf
          set: {shared_buffers: 256MB, wal_buffers: 16MB}
          restart: eval $restart
          ready: eval $ready
          later: true            # a scratch server's file does not exist until the run begins

  - name: async-commit
    description: A commit does not wait for the disk, so a crash loses the last ones
    apply:
      - config:
          path: $conf
          set: {synchronous_commit: "off"}
          restart: eval $restart
          ready: eval $ready
          later: true
