import csv
import io
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.hosts import LocalHost
from bench.model.errors import BenchError
from bench.model.findings import Consent
from bench.model.inputs import Inputs
from bench.scenario.build import build_scenario
from bench.scenario.document import parse_document
from bench.scenario.points import options_under, points_of
from bench.scenario.variables import Variables
from bench.workloads.fio.workload import Fio
from tests.support.workloads import blockers, job, session, trial, values

MIB = 1 << 20
DATABASE = """; random reads beside a log
[global]
filename=db.data
size=2m
time_based
runtime=600
write_bw_log=precious

[reader]
rw=randread
ioengine=libaio
direct=1

[writer]
rw=write
bs=8k
rate_iops=200
fdatasync=1
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scenario_text(options="", more=""):
    workload = f"{{tool: fio, job_file: db.fio, interval: 100ms, {options}}}"
    return f"name: s\nwarmup: 0\nmeasure: 200ms\nworkloads:\n  disk: {workload}\n{more}"


def jobs(text, options="", more="", stored=None):
    """The points of the last step, by label."""
    if text is not None:
        Path("db.fio").write_bytes(text.encode())
    scenario = build_scenario(parse_document(scenario_text(options, more), "s.yaml", stored), Variables())
    (spec,) = scenario.workloads
    return {point.label: point.job for point in points_of(spec, options_under(spec, scenario.steps))}


def passed(*arguments, **more):
    """What fio would be given, by section."""
    (only,) = jobs(*arguments, **more).values()
    return {section.name: section.options.passed for section in Fio()._sections(only)}


def refusal(*arguments, **more):
    with pytest.raises(BenchError) as caught:
        jobs(*arguments, **more)
    return str(caught.value)


def run_and_clean_up(one, **lent):
    """The measurement, and the sizes of the scratch files."""
    removals = []
    result = trial(Fio(), one, session(clean_up=lambda host, command: removals.append(command), **lent))
    sizes = sorted(path.stat().st_size for path in Path().rglob("scratch-*"))
    for command in removals:
        LocalHost().run(command)
    assert not list(Path().rglob("bench-*"))
    return result, sizes


def test_each_section_has_the_values_of_fios_own_output():
    result, sizes = run_and_clean_up(jobs(DATABASE, "warmup: 200ms, measure: 500ms")[""])
    assert sizes == [2 * MIB]
    assert os.listdir() == ["db.fio"]
    entries = {entry["jobname"]: entry for entry in json.loads(result.raw_output)["jobs"]}
    for name, direction in (("reader", "read"), ("writer", "write")):
        own = entries[name][direction]
        assert values(result, f"{name}/{direction}") == {
            "iops": own["iops"],
            "bandwidth": own["bw_bytes"],
            "latency_mean": own["lat_ns"]["mean"] / 1000,
            "latency_p50": own["lat_ns"]["percentile"]["50.000000"] / 1000,
            "latency_p99": own["lat_ns"]["percentile"]["99.000000"] / 1000,
            "latency_p999": own["lat_ns"]["percentile"]["99.900000"] / 1000,
        }
    flushes = entries["writer"]["sync"]["lat_ns"]
    assert values(result, "writer/")["sync_p99"] == flushes["percentile"]["99.000000"] / 1000
    assert {metric.direction for metric in result.metrics} == {"reader/read", "writer/write", "writer/"}
    assert {(sample.direction, sample.warmup) for sample in result.samples} == {
        (direction, warmup) for direction in ("reader/read", "writer/write") for warmup in (True, False)
    }
    assert result.command.count("--exec_prerun") == 2  # each section's measuring job waits for the warm-ups


def test_one_section_is_the_same_load_as_in_yaml():
    Path("disk").write_bytes(os.urandom(MIB))
    text = "[global]\nrw=read\ndirect=1\nioengine=libaio\ntime_based=1\nramp_time=300\n[device]\nfilename=disk\nsize=1M"
    one = jobs(text)[""]
    result, _ = run_and_clean_up(one)
    assert Fio().load(one) == Fio().load(job(rw="read"))
    assert {metric.direction for metric in result.metrics} == {"read"}
    assert "--readonly" in result.command


def test_loads_tell_job_files_apart():
    texts = (DATABASE, DATABASE.replace("8k", "16k"), DATABASE + "[third]\n")
    first, *others = (set(Fio().load(jobs(text)[""]).split()) for text in texts)
    assert not any(first <= other or other <= first for other in others)
    assert set(Fio().load(jobs(DATABASE.replace("8k", "8192"))[""]).split()) == first


def test_the_options_are_those_that_fio_finds(monkeypatch):
    monkeypatch.setenv("DEPTH", "4")
    Path("common.fio").write_text("ioengine=libaio\niodepth=${DEPTH}\n")
    text = """[global]
  size = 1m  ; a comment
include common.fio
[a]
norandommap
readwrite=randrw # another
rwmixread=70
[global-2]
blocksize=8KiB
[b]
bs=$pagesize
[c]
"""
    ours = passed(text)
    shown = subprocess.run(
        ["fio", "--parse-only", "--debug=parse", "db.fio"], capture_output=True, text=True, check=True
    )
    assert "out=8000" in shown.stdout
    assert {name: (own.get("bs"), own["iodepth"], own["size"]) for name, own in ours.items()} == {
        "a": (None, "4", str(MIB)),
        "b": (str(os.sysconf("SC_PAGE_SIZE")), "4", str(MIB)),
        "c": ("8000", "4", str(MIB)),
    }
    assert (ours["a"]["rw"], ours["a"]["norandommap"], ours["b"]["rw"]) == ("randrw", "1", "read")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", {"ioengine": "psync", "direct": "0"}),
        ("kb_base=1000\nbs=4KiB\nrate=1m", {"bs": "4096", "rate": "1000000"}),
        ("bs=,8k", {"bs": "4096,8192"}),
        ("bs=0x2000\nthinktime=1m", {"bs": "8192", "thinktime": "1m"}),
        ("bs=(2*(1k+1k))", {"bs": "4096"}),
        ("numjobs=$ncpus*2/$ncpus", {"numjobs": "2"}),
        ("direct=0\nbuffered=0\nverify=0", {"direct": None, "buffered": "0", "verify": None}),
    ],
)
def test_values_mean_what_they_mean_to_fio(lines, expected):
    own = passed(f"[a]\nsize=1m\n{lines}")[""]
    assert {name: own.get(name) for name in expected} == expected


def test_a_scenario_overrides_all_sections_or_one():
    step = "steps: [{name: x, with: {disk: {Writer: {rate_iops: null}, iodepth: 2, bs: 16k}}}]"
    own = passed(DATABASE + "bssplit=4k/50:8k/50", "reader.iodepth: 8", step)
    assert [(each["iodepth"], each["bs"]) for each in own.values()] == [("8", "16384"), ("2", "16384")]
    assert not {"rate_iops", "bssplit"} & set(own["writer"])
    assert list(jobs(DATABASE, "reader.iodepth: [1, 4]")) == ["reader.iodepth=1", "reader.iodepth=4"]
    assert list(passed(DATABASE, "section: reader")) == ["reader"]
    assert "Did you mean 'reader'" in refusal(DATABASE, "raeder.iodepth: 2")
    assert "s.yaml:6: workload disk: iodepth:" in refusal(DATABASE, more=step.replace("2", "x"))


def test_sections_that_wait_are_points_of_their_own():
    text = "[global]\nsize=1m\n[a]\n[a]\n[b]\nstonewall\nrw=write\n[c]\nwait_for=b\nname=last one"
    points = jobs(text)
    assert list(points) == ["section=a+a-2", "section=b", "section=last one"]
    assert Fio().load(points["section=b"]).startswith("rw=write ")
    assert "do not all run together" in refusal(text, "section: a+b")


def test_a_goal_that_names_a_section_which_runs_alone_is_refused(bench_here):
    Path("db.fio").write_text("[global]\nsize=1m\n[a]\n[b]\n[seq]\nstonewall")
    Path("s.yaml").write_text("name: s\nworkloads:\n  disk: {tool: fio, job_file: db.fio}")
    assert "`section: seq`" in bench_here("plan", "s.yaml", "--maximize", "seq.iops", code=2).stderr
    bench_here("plan", "s.yaml", "--maximize", "disk.a.iops")


def test_each_job_gets_the_files_that_fio_would_make():
    Path("it's; $jobnum").mkdir()
    text = "[many jobs]\nnumjobs=2\nnrfiles=2\nsize=2m\n[b]\nfilename=x:y\nfilesize=2m\nrw=write"
    result, sizes = run_and_clean_up(jobs(text, 'directory: "it\'s; $jobnum"')[""])
    assert sizes == [MIB] * 4 + [2 * MIB] * 2
    assert values(result, "many jobs/read")["iops"] and values(result, "b/write")["iops"]


def test_a_reader_beside_a_writer_cannot_replace_a_file_that_has_shrunk():
    Path("mine").write_bytes(os.urandom(MIB))
    one = jobs("[global]\nsize=1m\n[reader]\nfilename=mine\n[writer]\nrw=write")[""]
    tool, lent = Fio(), session()
    tool.prepare(one, lent)
    Path("mine").write_bytes(b"short")
    assert tool.run(one, lent).error
    assert Path("mine").read_bytes() == b"short"


def test_every_section_is_checked_on_the_host():
    Path("mine").write_bytes(os.urandom(MIB))
    Path("write.fio").write_text("filename=new:mine\nrw=write\n")
    writing = jobs("[global]\nsize=1m\n[reader]\n[writer]\ninclude write.fio")[""]
    assert [each.needs for each in Fio().check([writing], session()) if each.needs] == [Consent.WRITES]
    with pytest.raises(BenchError, match="--allow writes"):
        Fio().prepare(writing, session())
    for lines, said in (
        ("filename=mine\nsize=2m", "reach to 2097152"),
        ("filename=mine\nfilesize=2m", "reach to 2097152"),
        ("filename=mine\nunlink=1", "db.fio:5: fio's option 'unlink' is refused"),
        ("filename=typo", "does not exist"),
        ("filename=nowhere/new\nsize=1m", "not a folder"),
    ):
        assert said in blockers(Fio(), jobs(f"[a]\nioengine=null\n[b]\n{lines}")[""], session())


@pytest.mark.parametrize(
    "line",
    ["exec_prerun=touch made", "ioengine=external:x.so", "write_iolog=made", "exec_pre=x", "uid=0", "verify=md5"],
)
def test_what_yaml_refuses_is_refused_through_an_include(line):
    Path("sub").mkdir()
    Path("sub/outer.fio").write_text("include inner.fio")
    Path("sub/inner.fio").write_text(f"\n{line}")
    (in_yaml,) = Fio().validate(job(**dict([line.split("=")])))
    said = refusal("[a]\nsize=1m\n[b]\nsize=1m\ninclude sub/outer.fio")
    assert said.startswith(f"s.yaml:5: workload disk: sub/inner.fio:2: {in_yaml.text[:70]}")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "db.fio does not exist"),
        ("[global]\nbs=4k", "has no job"),
        ("bs=4k\n[a]", "db.fio:1: this line is outside"),
        ("[a", "db.fio:1: this is not a section's heading"),
        ("[Global]\n[a]", "Write [global]"),
        ("[a]\nrw=read", "db.fio:1: fio needs a `size`"),
        ("[a]\nsize", "db.fio:2: size:"),
        ("[a]\nsize=(1/0)", "db.fio:2: bench cannot calculate"),
        ("[a]\ninclude db.fio", "no section in an included file"),
        ("[a]\ninclude loop", "loop:1: includes are nested"),
        ("[a]\n" + "include wide\n" * 200, "limit of 10,000 lines"),
        ("[a]\ninclude absent", "db.fio:2: the included file absent"),
        ("[a]\nsize=${NOT_SET_HERE}", "NOT_SET_HERE is not set"),
        ("[a]\nfilename=${DB_PASSWORD}", "named like a password"),
        ("[a]\nsize=1m\nif_empty=fill", "not an option of fio"),
        ("[a]\nsize=1m\ndirectory=a:b", "one `directory`"),
        ("[a]\nsize=1m\nnumjobs=20\nnrfiles=20", "limit of 256 files"),
        ("[a]\nwait_for=b", "names no section"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(text, said):
    Path("loop").write_text("include loop")
    Path("wide").write_text("bs=4k\n" * 200)
    assert said in refusal(text)


def test_a_stored_run_needs_neither_the_files_nor_the_environment(monkeypatch):
    monkeypatch.setenv("SIZE", "3m")
    Path("db.fio").write_text("[a]\ninclude size.fio\ndescription=${API_TOKEN}")
    Path("size.fio").write_text("size=${SIZE}")
    document = parse_document(scenario_text(), "s.yaml")
    build_scenario(document, Variables())
    assert document.inputs.seen.environment == {"SIZE": "3m"}
    monkeypatch.delenv("SIZE")
    Path("size.fio").unlink()
    assert passed("[other]", stored=document.inputs.seen)[""]["size"] == str(3 * MIB)


def test_a_file_saved_on_windows_reads_the_same():
    assert passed("\ufeff" + DATABASE.replace("\n", " \r\n\r\n").replace("rw=", "RW = ")) == passed(DATABASE)


_PIECES = st.sampled_from(
    [
        *("[a]", "[global]", "[", "]", "\n", "\n", "\n", "=", " ", ";", ":", ",", "(", ")", "*", "-", "%", "\0", "/"),
        *(
            "size",
            "bs",
            "filename",
            "directory",
            "filesize",
            "nrfiles",
            "name",
            "stonewall",
            "include ",
            "4k",
            "0",
            "1",
        ),
        *("${X}", "${", "$ncpus", "exec_prerun"),
    ]
)


@settings(max_examples=300)
@given(st.lists(_PIECES, max_size=12).map("".join))
def test_any_text_is_refused_or_gives_only_known_options(tail):
    stored = Inputs({"db.fio": f"[a]\nsize=1m\n{tail}"}, {"X": "exec_prerun=x"})
    try:
        points = jobs(None, stored=stored)
    except BenchError as error:
        assert "db.fio" in str(error)
        return
    for section in (section for one in points.values() for section in Fio()._sections(one)):
        assert all(
            shlex.quote(f"{name}={value}") == f"{name}={value}" for name, value in section.options.passed.items()
        )
        assert "exec_prerun" not in section.options.passed


def test_a_job_file_in_place_of_a_scenario_says_what_to_type(bench_here):
    Path("db.fio").write_text(DATABASE)
    said = bench_here("run", "db.fio", code=2).stderr
    assert said.endswith("bench run db.yaml\n")
    Path("db.yaml").write_text(said.split("\n\n")[1])
    plan = bench_here("plan", "db.yaml").stdout
    assert "db.fio: bench's windows replace its time_based, runtime" in plan
    assert "reader, writer run together" in plan


def test_sections_survive_export_and_import_and_are_hidden_by_redact(bench_here, no_png):
    Path("db.fio").write_text("[global]\nioengine=null\nfilename=zanzibar\nsize=1m\n[Quokka DB]\n[log]\nrw=write")
    Path("s.yaml").write_text(scenario_text("Quokka DB.bs: [8k]", "rounds: 1\ntelemetry: off"))
    bench_here("run", "s.yaml", "--yes")

    def exported(*arguments):
        return list(csv.DictReader(io.StringIO(bench_here("export", *arguments).stdout)))

    Path("run.csv").write_text(bench_here("export").stdout)
    bench_here("import", "run.csv", "--db", "other.db")
    first, second = ([(row["direction"], row["value"]) for row in exported(*db)] for db in ((), ("--db", "other.db")))
    assert first == second
    assert {row["direction"] for row in exported("--samples")} == {"Quokka DB/read", "log/write"}
    said = bench_here("report", "--redact", "--out", "report").stdout.encode()
    written = [said, *(bytes(path) + path.read_bytes() for path in Path("report").rglob("*.*"))]
    assert not any(word in each.lower() for each in written for word in (b"zanzibar", b"quokka"))
