"""Makes REVISION.db, a small database of today's format from real runs, and REVISION.json, what it holds.

Run it once for each new format: python tests/store/formats/make.py. The older files stay as they are.
"""

import getpass
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

from bench.store import open_store, schema

sys.path.insert(0, str(Path(__file__).parents[3]))
from tests.support.dump import contents

SCENARIO = """name: kept
vars: {folder: null}
warmup: 1s
measure: 2s
rounds: 3
goal: {maximize: iops, require: [latency_p99 < 1s]}
workloads:
  disk: {tool: fio, directory: $folder, size: 8M, rw: randread, bs: 4k}
  stream: {tool: iperf3, client: local, server: local, bitrate: 1G}
  mine: {tool: command, run: ./mine, metrics: {tps: {unit: 1/s, better: higher, match: "tps ([0-9]+)"}}}
steps:
  - name: deeper
    apply:
      - file: {path: $folder/setting, value: 2}
    with:
      disk: {iodepth: 2}
search:
  each: {depth: [16]}
  with:
    disk: {iodepth: $depth}
"""


def measure(folder):
    def bench(*arguments):
        environment = {**os.environ, "BENCH_STATE_DIR": f"{folder}/state", "BENCH_DB": f"{folder}/real.db"}
        subprocess.run([sys.executable, "-m", "bench", *arguments], cwd=folder, env=environment, check=True)

    Path(folder, "kept.yaml").write_text(SCENARIO)
    Path(folder, "mine").write_text("#!/bin/sh\necho tps $(wc -c < /proc/stat)\n")
    Path(folder, "mine").chmod(0o755)
    Path(folder, "setting").write_text("1\n")
    bench("run", "kept.yaml", "--yes", "--set", f"folder={folder}", "--label", "first")
    bench("note", "first", "Measured on a busy machine: the figures mean nothing.")
    bench("tag", "first", "kept")
    job = "fio --name=job --ioengine=null --size=64m --output-format=json --output=fio.json"
    subprocess.run(job.split(), cwd=folder, check=True)
    bench("import", "fio.json", "--label", "second")
    brief = ("--budget", "1h", "--max-rounds", "2", "--warmup", "0s", "--measure", "1s", "--skip", "deeper")
    bench("tune", "kept.yaml", "--yes", "--set", f"folder={folder}", *brief)
    return open_store(f"{folder}/real.db")


def nameless(value, folder):
    """A record, or a part of one, without what would tell of this machine."""
    if is_dataclass(value):
        return replace(value, **{each.name: nameless(getattr(value, each.name), folder) for each in fields(value)})
    if isinstance(value, dict):
        return {nameless(key, folder): nameless(each, folder) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(nameless(each, folder) for each in value)
    if type(value) is not str:
        return value
    text = re.sub(r'("system_info":\s*")[^"]*', r"\1Linux", value.replace(folder, "/scratch"))
    names = [socket.gethostname(), getpass.getuser(), *os.listdir("/sys/block"), *os.listdir("/sys/class/net")]
    return re.sub(rf"\b({'|'.join(map(re.escape, names))})\b", "example", text)


def main():
    path = Path(__file__).with_name(f"{schema.REVISION}.db")
    if path.exists():
        sys.exit(f"{path} exists, and a released format's file must not change.")
    with tempfile.TemporaryDirectory() as folder, measure(folder) as real, open_store(path, create=True) as kept:
        for run in real.run_records():
            environment = {host: {"facts": {}, "tools": found["tools"]} for host, found in run.environment.items()}
            trials = [nameless(real.trial(each), folder) for each in real.trial_ids(run.number)]
            kept.add_runs(
                [(nameless(replace(run, owner=None, checkpoint=None, environment=environment), folder), trials)]
            )
        path.with_suffix(".json").write_text(json.dumps(contents(kept), separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
