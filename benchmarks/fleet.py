"""Whether a fleet's members really run side by side, and what each costs its controller. It needs root.

The hosts are network namespaces behind real sshd on this machine, and the workload sleeps. Run it on an idle machine.
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

from timing import Limits

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.fleet_hosts import Hosts

MEMBERS, TRIALS = 20, 10
SCENARIO = """name: sleeping
vars: {node: null}
hosts: {node: {ssh: $node}}
warmup: 0
measure: 6
rounds: 5
workloads:
  w: {tool: command, host: node, run: sleep 6}
steps:
  - name: shorter
    host: node
    apply:
      - sysctl: {net.ipv4.tcp_fin_timeout: 30}
"""


def controller_side(folder):
    """The members and their ssh clients: each one's kind, share of memory in MB, and CPU seconds."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            command = (process / "cmdline").read_text()
            kind = "member" if "bench.fleet.member" in command else "master" if "[mux]" in command else "ssh"
            if (kind == "member" or command.startswith("ssh")) and not command.startswith("sshd"):
                if folder not in command and folder not in (process / "environ").read_text():
                    continue
                memory = int((process / "smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) / 1000
                yield process.name, kind, memory, int((process / "schedstat").read_text().split()[0]) / 1e9


def main():
    with tempfile.TemporaryDirectory() as folder, Hosts(f"{folder}/hosts", 1 + MEMBERS, SCENARIO) as hosts:
        os.environ.update(TMPDIR=folder, BENCH_STATE_DIR=f"{folder}/state", _BENCH_CLAIMS=folder)
        controller, before = hosts.start(), os.times()
        marks, memory, masters, sampled = {}, 0, {}, 0
        while controller.poll() is None:
            for mark in ("has started", "[1/", f"[{1 + MEMBERS}/"):
                if mark in hosts.said():
                    marks.setdefault(mark, time.monotonic())
            if time.monotonic() - sampled > 3:
                sampled, found = time.monotonic(), list(controller_side(folder))
                masters |= {pid: seconds for pid, kind, _, seconds in found if kind == "master"}
                if len(marks) == 2:
                    memory = max(memory, sum(each[2] for each in found))
            time.sleep(0.1)
        if controller.returncode:
            sys.exit(hosts.said())
        after = os.times()
    # A master connection leaves its parent, so its time is not among the children's.
    cpu = (sum(after[2:4]) - sum(before[2:4]) + sum(masters.values())) / (1 + MEMBERS)
    start, canary, end = marks.values()
    limits = Limits()
    limits.check_ratio(f"{MEMBERS} members after the canary, against the canary", end - canary, canary - start, 1.5)
    print(f"Each member: {memory / MEMBERS:.0f} MB, and {cpu:.1f} CPU seconds for its check and {TRIALS} trials.")
    sys.exit(limits.missed)


if __name__ == "__main__":
    main()
