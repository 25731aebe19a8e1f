"""The shipped search of a block device, on the guest's NVMe namespace."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.bed import stored_run, stored_trials
from tests.support.waiting import wait_until

SCENARIO = Path(__file__).parents[2] / "scenarios/tune-block-device.yaml"
# The list of schedulers grows as the kernel loads their modules.
SETTINGS = (
    r"cd /sys/block/nvme0n1/queue; grep -o '\[.*]' scheduler; cat nr_requests read_ahead_kb rq_aff* nomerges iostats"
)


@pytest.mark.lab_long
def test_a_search_of_queue_settings_is_killed_restored_and_resumed(new_guest, bench_here):
    guest = new_guest()
    before = guest.run(SETTINGS)
    words = ["tune", SCENARIO, "--yes", "--budget", "2h", "--max-rounds", "2", "--warmup", "0.1s", "--measure", "0.3s"]
    words += [f"--set={each}" for each in ("disk=nvme0n1", f"target={guest.destination}", "size=16M")]
    with open("said", "w") as said:
        process = subprocess.Popen([sys.executable, "-m", "bench", *words], stdin=subprocess.DEVNULL, stderr=said)

    def is_under_way():
        assert process.poll() is None, Path("said").read_text()
        return "The leader after" in Path("said").read_text() and guest.run(SETTINGS) != before

    try:
        wait_until(is_under_way, "the search to have a leader", seconds=900)
    finally:
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
    kept = len(stored_trials())
    bench_here("restore")
    assert guest.run(SETTINGS) == before and stored_run().search.pick is None

    bench_here("resume", "--yes")
    assert guest.run(SETTINGS) == before and guest.run("ls /var/lib/bench") == ""
    run, searched = stored_run(), [trial for trial in stored_trials() if trial.state.startswith("candidate")]
    assert [trial.round for trial in searched] == list(range(1, len(searched) + 1)) and len(searched) > kept
    assert run.status == "done" and [state.name for state in run.states] == ["baseline", *run.search.pick]
    assert len(run.search.values) == 6 and "winner" in json.loads(bench_here("show", "--json").stdout)
    print(bench_here("show").stdout)
