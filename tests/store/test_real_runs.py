"""`bench run` while its database comes and goes."""

import subprocess
import sys
from pathlib import Path

from bench.store import open_store, spool
from tests.support.postgres import PASSWORD
from tests.support.waiting import wait_until

# The second trial, which is the first of the step, waits for the test.
SCENARIO = """
name: outage
vars: {folder: null}
warmup: 0s
measure: 1s
rounds: 2
telemetry: off
workloads:
  own:
    tool: command
    run: |
      cd $folder
      if [ "$(cat setting)" = new ]; then touch waiting; until [ -e go ]; do sleep 0.02; done; fi
      echo '{"throughput": 5}'
steps:
  - name: change
    apply:
      - file: {path: $folder/setting, value: new}
"""


def test_a_run_outlives_its_server(postgres, tmp_path):
    url = postgres.new_database()
    Path("scenario.yaml").write_text(SCENARIO)
    Path("setting").write_text("old\n")
    command = [sys.executable, "-m", "bench", "run", "scenario.yaml", "--yes", f"--set=folder={tmp_path}", "--db", url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            wait_until(lambda: Path("waiting").exists() or run.poll() is not None, "the step's trial")
            written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
            with postgres.stopped():
                Path("go").touch()
                said = run.communicate(timeout=300)[0]
        finally:
            run.kill()
    assert run.returncode == 0 and str(spool.folder()) in said, said
    assert Path("setting").read_text().strip() == "old"
    written += [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    with open_store(url) as store:
        record = store.run()
        assert (record.status, record.restored) == ("done", True)
        assert sorted(attempt[:2] for attempt in store.attempts(1)) == [
            (state, round_) for state in ("baseline", "change") for round_ in (1, 2)
        ]
    assert PASSWORD[-6:] not in "".join([said, repr(record), *written])
    assert not spool.folder().exists()
