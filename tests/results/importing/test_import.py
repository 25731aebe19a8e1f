import contextlib
import gzip
import json
import shutil
from pathlib import Path

import pytest

from bench.store import open_store
from tests.support.recorded import RECORDED, recorded


def fio_file(path, *, iops=1000.0, run=0, **options):
    document = json.loads(recorded("fio-logged.json"))
    job = document["jobs"][0]
    job["job options"] |= {"numjobs": "1", **options}
    job["read"]["iops"] = iops
    job["read"]["lat_ns"]["mean"] = 1e9 / iops
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps({**document, "timestamp": document["timestamp"] + 60 * run, "jobs": [job]}))
    return path


def stored(run=None):
    with contextlib.closing(open_store()) as store:
        record = store.run(run)
        return record, [store.trial(trial) for trial in store.trial_ids(record.number)]


def test_two_folders_give_a_verdict_with_points_matched_on_their_load(bench_here):
    for run in range(4):
        for size, spelled in (("4k", "4096"), ("64k", "64K")):
            fio_file(f"before/{size}-{run}.json", iops=1000 + run, run=run, bs=size)
            fio_file(f"after/{run}/{spelled}.json", iops=2000 + run, run=run, bs=spelled, ioengine="io_uring")
    Path("before/README").write_text("My notes\n")
    with open("before/job.0.0", "wb") as tested:
        tested.truncate(1 << 30)
    done = bench_here("import", "before", "--label", "baseline")
    assert "run 1 (baseline): 1 state, 2 points, 4 rounds, 8 trials" in done.stdout
    assert "README" in done.stderr
    bench_here("import", "after", "--label", "tuned")
    rows = json.loads(bench_here("compare", "baseline", "tuned", "--json").stdout)["rows"]
    iops = {row["point"]: (round(row["change"], 2), row["verdict"]) for row in rows if row["metric"] == "iops"}
    assert iops == dict.fromkeys(("bs=4k", "bs=64k", "overall"), (1.0, "better"))


def test_imported_points_line_up_with_a_run_and_its_warmup_job_is_left_out(bench_here):
    Path("s.yaml").write_text(
        "name: own\nworkloads:\n  w: {tool: fio, ioengine: 'null', bs: [4096, 8k], iodepth: 2, rate_iops: 100}\n"
        "warmup: 100ms\nmeasure: 200ms\nrounds: 1\ntelemetry: off\n"
    )
    bench_here("run", "s.yaml", "--yes")
    _, (own, _) = stored()
    bench_here("import", "-", "--label", "again", stdin=own.measurement.raw_output)
    _, (imported,) = stored()
    assert (imported.load, list(imported.measurement.metrics)) == (own.load, list(own.measurement.metrics))
    rows = json.loads(bench_here("compare", "1:baseline", "again", "--json").stdout)["rows"]
    assert {row["change"] for row in rows} == {0}


def test_jobs_that_differ_beyond_their_load_are_not_repeats(bench_here):
    bench_here("import", fio_file("a.json", ioengine="libaio"), fio_file("b.json", ioengine="io_uring"))
    assert [(trial.point, trial.round) for trial in stored()[1]] == [("ioengine=libaio", 1), ("ioengine=io_uring", 1)]


@pytest.mark.parametrize("name", ["fio-all-forms.txt", "iperf3-text-bidir.txt", "sockperf-half.txt", "each_lat.1.log"])
def test_however_it_was_saved_it_reads_the_same(bench_here, name):
    text = recorded(name)
    windows = text.replace("\n", "\r\n")
    copies = [text.encode(), windows.encode("utf-8-sig"), windows.encode("utf-16"), text.encode("utf-16-le")]
    seen = []
    for data in [*copies, gzip.compress(text.replace(" ", "\xa0").encode())]:
        Path(name).write_bytes(data)
        bench_here("import", name, "--again")
        seen.append([(trial.load, trial.measurement.metrics) for trial in stored()[1]])
    assert seen == [seen[0]] * 5
    assert stored(2)[1][0].measurement.raw_output == windows


def test_the_same_file_twice_is_noticed(bench_here):
    shutil.copy(fio_file("a.json"), "copy.json")
    assert "counts once" in bench_here("import", "a.json", "copy.json", "--label", "one").stderr
    assert len(stored()[1]) == 1
    assert "already imported, as run 1" in bench_here("import", "copy.json", code=2).stderr
    bench_here("import", "copy.json", "--again")
    assert (stored()[0].number, stored()[0].label) == (2, "copy")


def test_a_batch_is_all_or_nothing_unless_told_otherwise(bench_here):
    Path("cut.json").write_text(Path(fio_file("good.json")).read_text()[:500])
    said = bench_here("import", "good.json", "cut.json", "absent.json", code=2).stderr
    assert "cut.json: it is truncated" in said
    assert "absent.json: it cannot be read" in said
    assert not Path("results").exists()
    assert "left out: cut.json" in bench_here("import", "good.json", "cut.json", "--skip-bad").stderr
    assert len(stored()[1]) == 1


def test_logs_of_one_run_are_one_trial_and_need_their_names(bench_here):
    bench_here("import", *RECORDED.glob("windows_*"))
    (trial,) = stored()[1]
    assert {metric.name for metric in trial.measurement.metrics} == {"iops", "bandwidth", "latency_mean"}
    assert "job_lat.1.log" in bench_here("import", stdin=recorded("each_lat.1.log"), code=2).stderr


def test_an_export_and_a_pack_come_back_as_runs(bench_here):
    bench_here("import", RECORDED / "iperf3-json-tcp.txt", "--label", "first")
    Path("run.csv.gz").write_bytes(gzip.compress(bench_here("export").stdout.encode("utf-16")))
    bench_here("pack", "1", "--out", "run.pack")
    assert "--label names one" in bench_here("import", "run.csv.gz", "run.pack", "--label", "x", code=2).stderr
    bench_here("import", "run.csv.gz", "run.pack")
    assert (
        stored(2)[1][0].measurement.metrics
        == stored(3)[1][0].measurement.metrics
        == stored(1)[1][0].measurement.metrics
    )
    assert "already imported" in bench_here("import", "run.pack", code=2).stderr


def test_a_gzip_bomb_and_a_cut_gzip_are_refused(bench_here):
    Path("bomb.gz").write_bytes(gzip.compress(b"0" * (10 << 20)) * 1000)
    assert "limit of 64 MiB unpacked" in bench_here("import", "bomb.gz", code=2).stderr
    Path("cut.gz").write_bytes(gzip.compress(recorded("fio-logged.json").encode())[:300])
    assert "truncated" in bench_here("import", "cut.gz", code=2).stderr


def test_what_a_file_says_cannot_drive_the_terminal(bench_here):
    Path("odd.json").write_text(json.dumps({"start": {}, "error": "\x1b[2J\x07 busy"}))
    said = bench_here("import", "odd.json", code=2).stderr
    assert "busy" in said
    assert "\x07" not in said
