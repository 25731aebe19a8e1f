import json
import re
from statistics import fmean

import pytest

from bench.formats.base import Unusable
from bench.formats.fio.log_sets import log_name, read_logs
from bench.formats.fio.options import block_size
from bench.formats.recognition import read_output
from tests.support.real_fio import FORMS, forms_of
from tests.support.recorded import RECORDED, figures, recorded, results


def form_of(name, form):
    return forms_of(recorded(name))[form]


@pytest.fixture
def document():
    return json.loads(form_of("fio-all-forms.txt", "json"))


def test_parallel_jobs_are_added_and_groups_are_not(document):
    readers, mixer, trimmer = results(json.dumps(document))
    first, second = (job["read"] for job in document["jobs"][:2])
    ios = first["total_ios"] + second["total_ios"]
    assert figures(readers) == pytest.approx(
        {
            ("read", "iops"): first["iops"] + second["iops"],
            ("read", "bandwidth"): first["bw_bytes"] + second["bw_bytes"],
            ("read", "latency_mean"): sum(job["lat_ns"]["mean"] * job["total_ios"] for job in (first, second))
            / ios
            / 1e3,
        }
    )
    assert [result.load for result in (readers, mixer, trimmer)] == [
        "rw=randread bs=4k iodepth=4 numjobs=2 direct=0",
        "rw=rw bs=64k iodepth=1 numjobs=1 direct=0 rwmixread=50",
        "rw=trim bs=8k iodepth=1 numjobs=1 direct=0",
    ]


def test_completion_percentiles_are_not_passed_off_as_total_latency(document):
    trimmed = figures(results(json.dumps(document))[-1])
    assert trimmed["trim", "clat_p99"] == document["jobs"][-1]["trim"]["clat_ns"]["percentile"]["99.000000"] / 1000
    assert ("trim", "latency_p99") not in trimmed


@pytest.mark.parametrize("form", ["text", "terse"])
def test_every_form_gives_what_the_json_does(form):
    exact, rounded = (results(form_of("fio-all-forms.txt", each)) for each in ("json", form))
    for ours, theirs in zip(rounded, exact, strict=True):
        means = {key: value for key, value in figures(theirs).items() if "clat" not in key[1]}
        assert {key: figures(ours)[key] for key in means} == pytest.approx(means, rel=0.011)
        assert (
            ours.load.split()[:4] == theirs.load.split()[:4] if form == "text" else theirs.load.split()[1] in ours.load
        )


def test_forms_printed_together_count_once():
    assert read_output(recorded("fio-all-forms.txt"))[0] == results(form_of("fio-all-forms.txt", "json"))


@pytest.mark.parametrize(("version", "groups"), [(2, 3), (3, 2), (4, 3)])
def test_older_terse_versions(version, groups):
    found = results(recorded(f"fio-terse-{version}.txt"))
    assert len(found) == groups  # version 3 does not report trims
    assert figures(found[0])["read", "iops"] == pytest.approx(1000, rel=0.02)
    assert figures(found[1])["write", "bandwidth"] == pytest.approx(200 * 65536, rel=0.02)


@pytest.mark.parametrize("form", FORMS)
def test_status_reports_are_one_run_and_appended_runs_are_several(form):
    (last,) = results(form_of("fio-status.txt", form))
    assert last.measure > 2.4
    assert [len(execution) for execution in read_output(form_of("fio-appended.txt", form))] == [1, 1, 1]


def test_text_without_line_breaks_or_quoted_in_a_mail_reads_the_same():
    text = form_of("fio-all-forms.txt", "text")
    assert results(" ".join(text.split())) == results(re.sub("(?m)^", "> ", text)) == results(text)


def test_a_unified_report_is_not_added_to_its_parts():
    assert {direction for direction, _ in figures(results(recorded("fio-unified.json"))[0])} == {"read", "write"}


@pytest.mark.parametrize("form", FORMS)
def test_two_servers_are_one_run(form):
    (result,) = results(recorded(f"fio-client-{form}.txt"))
    assert figures(result)["read", "iops"] == pytest.approx(400, rel=0.03)
    assert "numjobs=4 " in result.load


def test_fio_2_has_microseconds_and_kibibytes():
    read = {"io_bytes": 4000, "bw": 400, "iops": 100, "runtime": 10000, "lat": {"mean": 250.5}}
    (result,) = results(json.dumps({"jobs": [{"jobname": "old", "groupid": 0, "error": 0, "read": read}]}))
    assert figures(result) == {("read", "latency_mean"): 250.5, ("read", "iops"): 100, ("read", "bandwidth"): 409600}
    assert result.load == "rw=? bs=4k iodepth=? numjobs=? direct=?"
    text = form_of("fio-status.txt", "text")
    (result,) = results(re.sub(r"read: IOPS.*", "read : io=4000KB, bw=400.0KB/s, iops=100, runt= 10000msec", text))
    assert figures(result)["read", "bandwidth"] == 409600


def test_a_synchronous_engine_has_depth_1(document):
    document["global options"]["ioengine"] = "psync"
    assert "iodepth=1 " in results(json.dumps(document))[0].load


@pytest.mark.parametrize(
    ("spelling", "pattern", "kb_base", "size"),
    [
        ("4Ki", "read", 1024, "4k"),
        ("4KiB", "read", 1024, "4000"),
        ("4k", "read", 1000, "4000"),
        ("4KiB", "read", 1000, "4k"),
        ("4k,1024K", "write", 1024, "1m"),
        (",8k", "rw", 1024, "4k,8k"),
        ("4k-64k", "read", 1024, "4k-64k"),
    ],
)
def test_block_sizes_are_read_as_fio_reads_them(spelling, pattern, kb_base, size):
    assert block_size(spelling, pattern, kb_base=kb_base) == size


def test_a_failed_job_is_refused_with_fios_reason(document):
    document["jobs"][1]["error"] = 5
    with pytest.raises(Unusable, match="error 5: Input/output error"):
        results(json.dumps(document))
    with pytest.raises(Unusable, match="error 28"):
        results(form_of("fio-all-forms.txt", "text").replace("err= 0", "err=28", 1))


def test_a_run_that_its_user_stopped_is_taken_with_a_warning(document):
    assert "signal 2" in results("\nfio: terminating on signal 2\n" + json.dumps(document))[0].warnings[0]
    document["global options"] |= {"runtime": "1m", "time_based": ""}
    assert "after 1 s of 60" in results(json.dumps(document))[0].warnings[0]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0.1, 0.45, 0.6])
def test_a_truncated_file_is_refused(form, share):
    text = form_of("fio-all-forms.txt", form)
    with pytest.raises(Unusable, match="truncated"):
        results(text[: int(len(text) * share)])


def logs(prefix):
    return {log_name(path.name): [path.read_text()] for path in RECORDED.glob(f"{prefix}_*.log")}


def column(name):
    return [int(line.split(",")[1]) for line in recorded(name).splitlines()]


def test_windowed_logs_add_their_jobs():
    result = read_logs(logs("windows"))
    rows = sum(fmean(column(f"windows_iops.{job}.log")) for job in (1, 2))
    assert figures(result)["read", "iops"] == pytest.approx(rows, rel=0.001)
    assert figures(result) == pytest.approx(figures(results(recorded("fio-logged.json"))[0]), rel=0.2)
    assert result.samples[0].values["bandwidth"] == 1024 * sum(column(f"windows_bw.{job}.log")[0] for job in (1, 2))


def test_logs_of_each_io_are_counted_not_averaged():
    result = read_logs(logs("each"))
    assert figures(result)["read", "latency_mean"] == pytest.approx(fmean(column("each_lat.1.log")) / 1000)
    assert figures(result)["read", "iops"] == pytest.approx(50, rel=0.05)
    assert figures(result)["read", "bandwidth"] == pytest.approx(50 * 4096, rel=0.05)
    assert "bs=4k" in result.load


def test_a_log_of_several_jobs_or_a_cut_one_is_refused():
    name, text = log_name("job_iops.log"), recorded("windows_iops.1.log")
    with pytest.raises(Unusable, match="several jobs or runs"):
        read_logs({name: [text, text]})
    with pytest.raises(Unusable, match="truncated at line"):
        read_logs({name: [text, "2000, 39"]})


@pytest.mark.parametrize("version", [2, 3])
def test_a_terse_line_that_cannot_be_read_is_not_passed_over(version):
    text = recorded(f"fio-terse-{version}.txt")
    for damaged in (text[40:], text.replace(";", ","), text.replace(";", "\t"), text.replace(";", '";"')):
        with pytest.raises(Unusable, match="line 1 is fio's terse output, but"):
            read_output(damaged)
