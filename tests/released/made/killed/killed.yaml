name: killed
workloads: {w: {tool: command, run: sh tool trial}}
warmup: 0
measure: 1
rounds: 2
steps:
  - name: one
    apply:
      - file: {path: plain, value: new}
      - command: {name: a, get: cat a, set: sh tool a $value, value: 2}
  - name: two
    apply:
      - command: {name: b, get: cat b, set: printf %s $value > b, value: 70}
