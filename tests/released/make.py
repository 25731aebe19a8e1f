"""Makes made/ by running the release: `python -m tests.released.make CHECKOUT_OF_159cb29`."""

import json
import re
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.released.machine import DATABASE, HERE, MADE, Machine

# Raising `a` moves `b`, and lowering it again does not.
TOOL = """case $1 in
  a) [ "$2" -le "$(cat a)" ] || printf %s $(($2 * 5)) > b; printf %s "$2" > a ;;
  trial)
    if [ -e hold ] && [ "$(cat a)" = 2 ]; then touch held; sleep 60; fi
    [ ! -e unhurried ] || sleep 2  # long enough for telemetry
    echo "{\\"throughput\\": $(($(cat a) * 100 + $(cat b) + $(grep -c new plain) * 1000))}" ;;
esac
"""
KILLED = """name: killed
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
"""
PAUSED = """name: paused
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
"""


def machine_with(folder, release, files):
    machine = Machine(folder, release)
    for name, text in files.items():
        (folder / name).write_text(text)
    return machine


def query(machine, text):
    with closing(sqlite3.connect(machine.folder / DATABASE)) as database, database:
        return database.execute(text).fetchall()


def keep(machine, name, files):
    """With placeholders for all that names this machine."""
    ((environment,),) = query(machine, "SELECT environment FROM runs")
    local = json.loads(environment)["local"]
    private = [*local["private"], local["facts"]["kernel command line"]]
    hidden = machine.placeholders | {f'"@PRIVATE{number}@"': f'"{word}"' for number, word in enumerate(private)}
    with closing(sqlite3.connect(machine.folder / DATABASE)) as database:
        mode = database.execute("PRAGMA journal_mode").fetchone()[0]
        texts = {"results/bench.sql": "\n".join([f"PRAGMA journal_mode={mode};", *database.iterdump(), ""])}
    for path in (*machine.folder.glob("state/*"), *map(machine.folder.joinpath, files)):
        texts[str(path.relative_to(machine.folder))] = path.read_text()
    for file, text in texts.items():
        for placeholder, value in hidden.items():
            text = re.sub(f"{re.escape(value)}(?!:)", placeholder, text)  # a JSON key may equal a host name
        (MADE / name / file).parent.mkdir(parents=True, exist_ok=True)
        (MADE / name / file).write_text(text)


def make(folder, release):
    shutil.rmtree(MADE, ignore_errors=True)
    files = {"killed.yaml": KILLED, "tool": TOOL, "plain": "it's old\n", "a": "1", "b": "2"}
    machine = machine_with(folder / "killed", release, {**files, "hold": "", "unhurried": ""})
    process = machine.start(sys.executable, "-m", "bench", "run", "killed.yaml", "--yes")
    while not ((machine.folder / "held").exists() and query(machine, "SELECT id FROM trials")):
        assert process.poll() is None
        time.sleep(0.1)
    process.kill()
    process.wait()
    keep(machine, "killed", files)

    (machine.folder / "hold").unlink()
    machine.bench("resume", "--yes")
    keep(machine, "finished", files)

    # Packed from the kept database, so that the pack has the placeholders too.
    machine = Machine(folder / "packed", release)
    machine.placeholders = {}
    machine.load("finished").bench("pack", "--out", MADE / "finished.benchpack")
    (MADE / "interface.json").write_text(machine.run(sys.executable, HERE / "list_interface.py"))

    files = {"paused.yaml": PAUSED, "a": "1", "conf": "1", "live": "1"}
    machine = machine_with(folder / "paused", release, files)
    machine.bench("run", "paused.yaml", "--yes", "--allow", "reboots", code=4)
    keep(machine, "paused", files)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(temporary).resolve(), Path(sys.argv[1]).resolve())
