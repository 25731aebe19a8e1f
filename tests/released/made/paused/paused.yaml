name: paused
workloads: {w: {tool: witness}}
warmup: 0
measure: 0.1
rounds: 2
telemetry: off
steps:
  - name: quick
    apply:
      - file: {path: a, value: 2}
  - name: slow
    apply:
      - slow: {value: 2}
