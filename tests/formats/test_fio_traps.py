"""Real fio runs whose output is easily misread."""

import json
import re
import tracemalloc
from statistics import fmean

import pytest

from bench.formats.base import Unusable
from bench.formats.fio.log_sets import log_name, read_logs
from bench.formats.fio.logs import Log, windowed_samples
from bench.results.importing.arranging import arrange
from bench.results.importing.batch import read_batch
from bench.results.importing.files import find_files
from tests.support.real_fio import FORMS, NULL, forms_of, run_fio
from tests.support.recorded import figures, recorded, results

BRIEF = f"{NULL} --time_based --runtime=200ms"
WAL = "--name=wal --filename=wal --rw=write --ioengine=sync --size=200k --bs=2300"


def imported(folder, **texts):
    (folder / "in").mkdir()
    for name, text in texts.items():
        (folder / "in" / name).write_text(text)
    batch = read_batch(find_files([str(folder / "in")]), None)
    assert not batch.refusals
    return arrange(batch.sources, "x")[1]


def entries(forms):
    return json.loads(forms["json"])["jobs"]


@pytest.mark.parametrize("flush", ["fsync", "fdatasync"])
def test_flush_times_are_kept(tmp_path, flush):
    forms = run_fio(tmp_path, f"{WAL} --{flush}=1")
    times = entries(forms)[0]["sync"]["lat_ns"]
    exact, text, terse = (results(forms[form])[0] for form in FORMS)
    assert figures(exact)["", "sync_p99"] == times["percentile"]["99.000000"] / 1000
    assert figures(exact)["", "sync_mean"] == times["mean"] / 1000
    assert figures(text)["", "sync_mean"] == pytest.approx(times["mean"] / 1000, rel=0.01)
    assert "no flush times" in terse.warnings[0]


def test_one_flush_at_the_end_is_no_flush_time(tmp_path):
    for output in run_fio(tmp_path, f"{WAL} --end_fsync=1").values():
        assert ("", "sync_mean") not in figures(results(output)[0])


def test_jobs_that_end_apart_give_their_work_over_the_whole_time(tmp_path):
    forms = run_fio(
        tmp_path, "--ioengine=null --size=1m --bwavgtime=100 --name=quick --rate_iops=900 --name=slow --rate_iops=300"
    )
    longest = max(entry["read"]["runtime"] for entry in entries(forms)) / 1000
    assert len(results(forms["terse"] + "\n" + forms["terse"])) == 2
    for output in forms.values():
        (result,) = results(output)
        assert figures(result)["read", "iops"] == pytest.approx(512 / longest, rel=0.01)
        assert figures(result)["read", "bandwidth"] == pytest.approx((2 << 20) / longest, rel=0.01)


@pytest.mark.parametrize("wait", ["--wait_for=first", "--startdelay=2"])
def test_jobs_that_never_overlapped_are_not_added(tmp_path, wait):
    forms = run_fio(tmp_path, f"{BRIEF} --rate_iops=1000 --name=first --name=second {wait}")
    ios, runtime = (sum(entry["read"][key] for entry in entries(forms)) for key in ("total_ios", "runtime"))
    (result,) = results(forms["json"])
    assert figures(result)["read", "iops"] == pytest.approx(1000 * ios / runtime)
    assert "side by side" in result.warnings[0]


def test_one_report_of_jobs_that_waited_is_doubted(tmp_path):
    forms = run_fio(tmp_path, f"{BRIEF} --group_reporting --name=first --name=second --wait_for=first")
    assert "rates may be too high" in results(forms["json"])[0].warnings[0]


@pytest.mark.parametrize("form", ["text", "terse"])
@pytest.mark.parametrize("same_pids", [False, True])
def test_servers_are_added_without_their_total(form, same_pids):
    text = re.sub(r"(?s)(3;fio-3.33;)?All clients.*", "", recorded(f"fio-client-{form}.txt"))
    (result,) = results(re.sub("pid=[0-9]+", "pid=7", text) if same_pids else text)
    assert figures(result)["read", "iops"] == pytest.approx(400, rel=0.03)
    assert "numjobs=4 " in result.load


@pytest.mark.parametrize(("unified", "directions"), [("both", {"read", "write"}), ("mixed", {""})])
def test_a_unified_report_counts_only_without_its_parts(tmp_path, unified, directions):
    forms = run_fio(tmp_path, f"{BRIEF} --name=a --rw=randrw --unified_rw_reporting={unified}")
    for output in forms.values():
        assert {direction for direction, _ in figures(results(output)[0])} == directions


def test_a_lost_carry_is_made_good_from_the_counts():
    text = forms_of(recorded("fio-appended.txt"))["text"].partition("Run status")[0]
    text = re.sub("IOPS=.*", "IOPS=10.0k, BW=42.9MiB/s (44.0MB/s)(85.9MiB/2001msec)", text)
    for issued, slack in (("issued rwts: total=21981,0,0,0", 1e-9), ("", 0.002)):
        (result,) = results(re.sub("issued rwts: total=[0-9,]+", issued, text))
        assert figures(result)["read", "iops"] == pytest.approx(21981 / 2.001, rel=slack)
        assert figures(result)["read", "bandwidth"] == pytest.approx(21981 * 4096 / 2.001, rel=slack)
        assert not result.warnings


@pytest.mark.parametrize(
    ("form", "one", "other"),
    [
        ("json", "--name=a --direct=0", "--name=a --direct=1"),
        ("text", "--name=cached --direct=0", "--name=uncached --direct=1"),
        *((form, "--name=a --rw=randrw --rwmixread=70", "--name=a --rw=randrw --rwmixwrite=70") for form in FORMS),
        ("terse", "--name=a --rw=read", "--name=a --rw=write"),
    ],
)
def test_different_loads_are_no_repeats(tmp_path, form, one, other):
    a, again, b = (run_fio(tmp_path, f"{NULL} --number_ios=20000 {job}")[form] for job in (one, one, other))
    trials = imported(tmp_path, a=a, again=again + "\n", b=b)
    assert sorted(trial.round for trial in trials) == [1, 1, 2]


def test_merged_sections_do_not_take_the_last_ones_load(tmp_path):
    sections = "--name=small --bs=4k --rate_iops=1000 --name=large --bs=256k --rate_iops=500 --direct=1"
    forms = run_fio(tmp_path, f"{BRIEF} --rw=randread --group_reporting {sections}")
    assert re.fullmatch(r"rw=randread bs=\? iodepth=1 numjobs=[2?] direct=\?", results(forms["json"])[0].load)
    assert results(forms["text"])[0].load == "rw=randread bs=? iodepth=1 numjobs=2 direct=?"


def test_a_count_that_is_not_given_is_unknown_and_matches(tmp_path, bench_here):
    forms = run_fio(tmp_path, f"{BRIEF} --name=y --rw=randrw --numjobs=2 --group_reporting")
    assert "numjobs=? " in results(forms["terse"])[0].load
    for form in ("json", "terse"):
        bench_here("import", "-", "--label", form, stdin=forms[form])
    assert "mean latency" in bench_here("compare", "json", "terse").output


@pytest.mark.parametrize(
    ("field", "factor", "said"),
    [("iops", 2, "but it did"), ("bw_bytes", 2, "but it moved"), ("runtime", 3, "but it did")],
)
def test_a_figure_that_the_others_contradict_is_not_taken_in_silence(field, factor, said):
    document = json.loads(recorded("fio-logged.json"))
    document["jobs"][0]["read"][field] *= factor
    assert said in results(json.dumps(document))[0].warnings[-1]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("IOPS=", "IOPS=1", "but it did"), ("BW=", "BW=1", None), (", avg=", ", avg=99999", "ranges")],
)
def test_contradictions_in_text(old, new, said):
    text = forms_of(recorded("fio-status.txt"))["text"]
    (result,) = results(text.replace(old, new))
    # The bandwidth is printed three times, so two outvote the third.
    assert said in result.warnings[0] if said else figures(result) == figures(results(text)[0])


@pytest.mark.parametrize("value", [None, [], {}, "fast", True, 10**400], ids=lambda value: str(value)[:9])
@pytest.mark.parametrize("place", ["iops", "lat_ns", "runtime"])
def test_damage_is_told_without_pythons_words(place, value):
    document = json.loads(recorded("fio-logged.json"))
    document["jobs"][0]["read"][place] = value
    with pytest.raises(Unusable, match="damaged") as refusal:
        results(json.dumps(document))
    assert not re.search(r"None|True|object|\b(int|float|str|list|dict)\b|convert", str(refusal.value))


def test_nan_in_a_terse_share_is_no_damage():
    line = recorded("fio-terse-3.txt").splitlines()[0]
    assert figures(results(re.sub(";[0-9.]+%;", ";-nan%;", line, count=1))[0]) == figures(results(line)[0])


def test_idle_windows_of_an_averaged_log_count(tmp_path):
    bursts = "--rate_iops=4000 --rate_ignore_thinktime=1 --thinktime=1500ms --thinktime_blocks=4000 --number_ios=7900"
    run_fio(tmp_path, f"{NULL} --name=a {bursts} --log_avg_msec=100 --write_iops_log=mean")
    result = read_logs({log_name("mean_iops.1.log"): [(tmp_path / "mean_iops.1.log").read_text()]})
    assert "without I/O" in result.warnings[0]
    assert figures(result)["read", "iops"] == pytest.approx(7900 / result.measure, rel=0.25)


@pytest.mark.parametrize("times", [[250, 500, 750, 2750, 3000], [250, 1250, 2250, 3250], [251, 502, 1003, 1253, 1503]])
def test_idle_windows_are_samples_of_zero(times):
    text = "".join(f"{time}, 1000, 0, 0, 0\n" for time in times)
    result = read_logs({log_name("a_iops.1.log"): [text]})
    assert figures(result)["read", "iops"] == pytest.approx(1000 * 250 * len(times) / times[-1], rel=0.01)
    for samples in (result.samples, windowed_samples([[Log("iops", [text])]], 0.25, offset=0, warmup=False)):
        assert sorted(each.values["iops"] for each in samples) == [0] * (times[-1] // 250 - len(times)) + [1000] * len(
            times
        )


@pytest.mark.parametrize("times", [[149, 251, 349, 451], [151, 249, 351, 449], [190, 290, 390], [100, 320, 420]])
def test_late_rows_of_rates_leave_no_hole_or_zero_while_the_job_works(times):
    rates = Log("iops", ["".join(f"{time}, 1000, 0, 0, 0\n" for time in times)])
    latency = Log("lat", ["".join(f"{time}, 50000, 0, 0, 0\n" for time in (100, 201, 300, 402))])
    samples = windowed_samples([[rates, latency]], 0.1, offset=0, warmup=False)
    assert [each.values for each in samples[:4]] == [{"iops": 1000, "latency_mean": 50}] * 4


def test_a_log_that_ends_early_does_not_count_for_the_whole_time():
    logs = {
        log_name(f"a_iops.{job}.log"): ["".join(f"{500 * (row + 1)}, 1000, 0, 0, 0\n" for row in range(rows))]
        for job, rows in ((1, 8), (2, 2))
    }
    assert figures(read_logs(logs))["read", "iops"] == 1250


def test_a_log_with_each_windows_maximum_gives_the_mean(tmp_path):
    rows = [line.split(", ") for line in recorded("windows_lat.1.log").splitlines()]
    text = "".join(", ".join([time, mean, f"{mean}0", *rest]) + "\n" for time, mean, *rest in rows)
    (trial,) = imported(tmp_path, **{"a_lat.1.log": text})
    assert trial.measurement.metrics[0].value == pytest.approx(fmean(int(row[1]) for row in rows) / 1000)


def test_a_long_log_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.results.importing.files._BLOCK", 1 << 13)
    monkeypatch.setattr("bench.results.importing.fio_logs._MOST_KEPT", 1 << 15)
    forms = run_fio(tmp_path, f"{NULL} --name=a --number_ios=100000 --write_lat_log=a")
    log = tmp_path / "a_lat.1.log"
    read_batch(find_files([str(log)]), None)  # loads the modules
    tracemalloc.start()
    try:
        (source,) = read_batch(find_files([str(log)]), None).sources
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < log.stat().st_size / 2
    mean = entries(forms)[0]["read"]["lat_ns"]["mean"] / 1000
    assert figures(source.executions[0][0])["read", "latency_mean"] == pytest.approx(mean)
    assert source.original.endswith("more rows were read, but not kept]\n")
