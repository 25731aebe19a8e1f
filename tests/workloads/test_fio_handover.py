import json
import shlex
import shutil
import subprocess

import pytest

from bench.hosts import LocalHost
from bench.workloads.fio.command import trial_script
from bench.workloads.fio.handover import Handover, handover_for
from bench.workloads.fio.options import FioOptions
from bench.workloads.fio.workload import Fio
from tests.support.waiting import wait_until
from tests.support.workloads import job, session, trial, values

NULL = ["--ioengine=null", "--size=1g", "--thread", "--time_based", "--rate_iops=2000", "--numjobs=2"]


def command(warmups, measure):
    handover, words = Handover(2 * len(warmups)), ["fio", "--output-format=json"]
    for name, runtimes in (("warmup", warmups), ("window", [measure] * len(warmups))):
        for runtime in runtimes:
            words += [f"--name={name}", *NULL, f"--runtime={runtime}", f"--write_lat_log={name}", "--log_unix_epoch=1"]
            words += handover.arguments(warmup=name == "warmup", first=False)
    return handover.around(shlex.join(words))


@pytest.mark.parametrize(("shell", "older"), [("sh", False), ("sh", True), ("bash", False), ("ksh", False)])
def test_no_window_opens_before_the_last_warmup_has_ended(tmp_path, shell, older):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    text = command(["20ms", "300ms"], "50ms")
    text = text.replace("exit; :", "exit; : &>/dev/null") if older else text  # what fio 3.16 appends
    subprocess.run([shell, "-c", text], cwd=tmp_path, check=True, capture_output=True, timeout=60)
    warmups, windows = (
        [[int(line.split(",")[0]) for line in log.read_text().splitlines()] for log in tmp_path.glob(f"{name}_lat.*")]
        for name in ("warmup", "window")
    )
    assert len(warmups) == len(windows) == 4
    assert max(map(max, warmups)) <= min(map(min, windows)) + 2  # each job rounds its milliseconds by itself


@pytest.mark.parametrize(("warmup", "hook"), [("60s", "prerun"), ("20ms", "postrun")])
def test_a_stopped_trial_leaves_no_job_waiting_and_no_folder(tmp_path, warmup, hook):
    folder = tmp_path / "folder"
    script = trial_script(f"ln -s $PWD {folder}; {command([warmup], '60s')}")
    with LocalHost().start(script, limit=100) as process:
        wait_until(lambda: process.output().count(f"output of {hook}") == 2, "the jobs to wait")
    assert not folder.exists()  # a job that went on waiting would have brought SIGKILL on the shell that removes it


@pytest.mark.parametrize(
    ("options", "span", "jobs"),
    [
        ({"numjobs": 4, "iodepth": 32, "rw": "randread"}, 1 << 40, 4),
        ({"bssplit": "4k/50:64k/", "bsrange": "4k-16k"}, 1 << 30, 1),
        ({"numjobs": 16, "rw": "randread", "norandommap": 1}, 1 << 40, 16),
        ({"numjobs": 16, "rw": "randread"}, 1 << 40, 0),
        ({"numjobs": 33}, 1 << 30, 0),
        ({"iodepth": 8192}, 1 << 30, 0),
        ({"iodepth": 128, "bs": "4M"}, 1 << 30, 0),
        ({"iodepth": 128, "bsrange": "4k-4M"}, 1 << 30, 0),
        ({"mem": "shmhuge"}, 1 << 30, 0),
        ({"ioengine": "io_uring", "sqthread_poll": 1}, 1 << 30, 0),
        ({"fsync_on_close": 1}, 1 << 30, 0),
    ],
)
def test_jobs_that_cannot_exist_twice_over_are_parted_by_a_stonewall(options, span, jobs):
    assert handover_for([(FioOptions.of(job(**options).options), [span])]) == Handover(jobs)


@pytest.mark.parametrize(("options", "parting"), [({}, "--exec_prerun"), ({"fsync_on_close": 1}, "--stonewall")])
def test_short_windows_give_samples_and_no_warning(options, parting):
    result = trial(Fio(), job(ioengine="null", rate_iops=1000, warmup=0.2, measure=0.5, **options), session())
    assert parting in result.command and result.warnings == []
    assert values(result)["iops"] == json.loads(result.raw_output)["jobs"][1]["read"]["iops"]
    assert {sample.warmup for sample in result.samples} == {True, False}
