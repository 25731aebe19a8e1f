import json
import os
import shlex
import subprocess

import pytest

from bench.hosts import HostSpec, LocalHost, open_host
from bench.model.errors import BenchError
from bench.model.findings import Consent
from bench.workloads.fio import filling
from bench.workloads.fio.workload import Fio
from tests.support.workloads import blockers, job, problems, session, trial, values, wrap_program

MIB = 1 << 20
WRITES = frozenset({Consent.WRITES})


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "target"
    path.write_bytes(os.urandom(2 * MIB))
    return path


def findings(**options):
    return list(Fio().check([job(**options)], session()))


def warnings(**options):
    return " ".join(finding.text for finding in findings(**options) if not finding.blocks and not finding.needs)


def test_stored_values_are_those_of_the_measuring_job_alone(target):
    result = trial(Fio(), job(filename=target, rw="randread", numjobs=2, warmup=0.4, measure=0.5), session())
    warmup, measured = json.loads(result.raw_output)["jobs"]
    assert warmup["read"]["total_ios"] > 0
    read = measured["read"]
    assert values(result, "read") == {
        "iops": read["iops"],
        "bandwidth": read["bw_bytes"],
        "latency_mean": read["lat_ns"]["mean"] / 1000,
        "latency_p50": read["lat_ns"]["percentile"]["50.000000"] / 1000,
        "latency_p99": read["lat_ns"]["percentile"]["99.000000"] / 1000,
        "latency_p999": read["lat_ns"]["percentile"]["99.900000"] / 1000,
    }
    assert {sample.warmup for sample in result.samples} == {True, False}
    assert all(sample.warmup == (sample.at <= 0.4) for sample in result.samples)
    assert "fio --output-format=json --eta=never --readonly " in result.command


def test_a_known_rate_is_measured():
    """A fio that has to wait for a CPU as its window ends falls short, so it may try again."""
    for rate in (400, 800):
        trials = (trial(Fio(), job(ioengine="null", rate_iops=rate, measure=1), session()) for _ in range(10))
        assert any(values(each)["iops"] == pytest.approx(rate, rel=0.015) for each in trials)


def test_a_scratch_file_has_real_data_is_made_once_and_is_removed(tmp_path):
    folder = tmp_path / "it's: $(here); #${HOME}"
    folder.mkdir()
    removals = []
    tool, lent = Fio(), session(clean_up=lambda host, command: removals.append(command))
    reading = job(directory=folder, size="1500k")
    tool.prepare(reading, lent)
    (scratch,) = folder.glob("*/*")
    data = scratch.read_bytes()
    assert len(data) == 2 * MIB
    assert len({data[start : start + 4096] for start in range(0, len(data), 4096)}) == len(data) // 4096
    made = scratch.stat().st_mtime_ns
    Fio().prepare(reading, lent)  # as a resumed run does
    assert scratch.stat().st_mtime_ns == made
    mixed = trial(tool, job(directory=folder, size="1500k", rw="randrw", measure=0.1), lent)
    assert {metric.direction for metric in mixed.metrics} == {"read", "write"}
    assert {sample.direction for sample in mixed.samples} == {"read", "write"}
    LocalHost().run(removals[0])
    assert list(folder.iterdir()) == []


def test_the_default_scratch_folder_is_not_in_memory(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    assert "memory" not in warnings(size="1M")
    assert "memory file system" in warnings(size="1M", directory="/dev/shm")


def test_a_read_over_ssh_leaves_an_oddly_named_target_as_it_was(sshd, tmp_path, target):
    odd = target.rename(tmp_path / "a:b 'c'; $(touch made) ${HOME}")
    before = odd.read_bytes()
    far = open_host(HostSpec("far", sshd.destination))
    assert values(trial(Fio(), job(host="far", filename=odd, measure=0.1), session(hosts=[far])))["iops"] > 0
    far.close()
    assert odd.read_bytes() == before
    assert not list(tmp_path.rglob("made"))


def test_a_target_shorter_than_size_is_refused_and_untouched(target):
    before = target.read_bytes()
    for rw in ("read", "write"):
        long = job(filename=target, size="4M", rw=rw)
        assert "has 2097152 bytes" in blockers(Fio(), long, session())
        with pytest.raises(BenchError, match="smaller `size`"):
            Fio().prepare(long, session(allowed=WRITES))
    assert target.read_bytes() == before


def test_a_target_that_shrinks_at_the_last_moment_is_still_untouched(target):
    tool, reading = Fio(), job(filename=target, size="2M")
    tool.prepare(reading, session())
    target.write_bytes(b"short")
    assert tool.run(reading, session()).error
    assert target.read_bytes() == b"short"


@pytest.mark.parametrize("options", [{"rw": "randwrite"}, {"readwrite": "rw"}, {"rw": "Trim"}, {"rw": "write:4k"}])
def test_writing_to_an_existing_file_needs_consent(target, options):
    assert [finding.needs for finding in findings(filename=target, **options)] == [Consent.WRITES]
    with pytest.raises(BenchError, match="--allow writes"):
        Fio().prepare(job(filename=target, **options), session())


def test_an_allowed_write_stays_inside_its_range(target):
    before = target.read_bytes()
    writing = job(filename=target, rw="write", offset="1M", size="64k", measure=0.1)
    assert values(trial(Fio(), writing, session(allowed=WRITES)), "write")["iops"] > 0
    after = target.read_bytes()
    assert after != before
    assert (after[:MIB], after[MIB + 65536 :]) == (before[:MIB], before[MIB + 65536 :])


@pytest.mark.parametrize("tail", [";x", "#x", " ", ":x"])
def test_a_write_never_reaches_the_file_whose_name_begins_the_targets(target, tail):
    before = target.read_bytes()
    meant = target.with_name(target.name + tail)
    meant.write_bytes(before)
    tool, writing, lent = Fio(), job(filename=meant, rw="write", measure=0.05), session(allowed=WRITES)
    tool.prepare(writing, lent)
    assert tool.run(writing, lent).error == ""
    assert target.read_bytes() == before != meant.read_bytes()


def test_a_file_that_something_else_writes_is_refused_before_every_trial(target):
    tool, writing, lent = Fio(), job(filename=target, rw="write"), session(allowed=WRITES)
    tool.prepare(writing, lent)
    with target.open("r+b"), pytest.raises(BenchError, match=rf"\(pid {os.getpid()}\) has it open"):
        tool.prepare(writing, lent)


@pytest.mark.parametrize(
    "options",
    [
        {"exec_prerun": "touch made"},
        {"exec_pre": "touch made"},
        {"EXEC_PRERUN": "touch made"},
        {"--exec_prerun": "touch made"},
        {"bs=4k\nexec_prerun": "touch made"},
        {"filenam": "other"},
        {"opendir": "."},
        {"read_iolog": "log"},
        {"replay_redirect": "other"},
        {"unlink": "1"},
        {"readw": "write"},
        {"allow_mounted_write": "1"},
        {"runtime": "5"},
        {"ioengine": "exec"},
        {"ioengine": "external:./engine.so"},
        {"ioengine": "filedelete"},
        {"iomem": "mmap:other"},
        {"rate_iops": "4\nexec_prerun=touch made"},
        {"rate_iops": "4 --rw=write"},
        {"rate_iops": "${RATE}"},
        {"rw": "read\nrw=write"},
        {"filename": "a\nrw=write"},
        {"bs": "0"},
        {"iodepth": "many"},
        {"cpus_allowed": "1-"},
        {"size": "50%"},
    ],
    ids=str,
)
def test_an_option_that_could_slip_past_the_checks_is_refused_by_name(options):
    assert list(problems(Fio(), job(**options))) == list(options)


def test_two_names_of_one_option_and_two_targets_are_refused(target):
    assert "another name" in problems(Fio(), job(rw="read", readwrite="write"))["readwrite"]
    assert "directory" in problems(Fio(), job(filename=target, directory="."))
    assert "does not exist" in blockers(Fio(), job(filename=f"{target}:{target}"), session())


@pytest.mark.parametrize(
    ("options", "load"),
    [
        ({}, "rw=read bs=4k iodepth=1 numjobs=1 direct=1"),
        (
            {"readwrite": "readwrite", "blocksize": "64KiB", "iodepth": 8},
            "rw=rw bs=64k iodepth=8 numjobs=1 direct=1 rwmixread=50",
        ),
        (
            {"rw": "write", "bs": "4k,1024k", "ioengine": "psync", "iodepth": 8},
            "rw=write bs=1m iodepth=1 numjobs=1 direct=1",
        ),
        (
            {"rw": "randrw", "rwmixwrite": 30, "buffered": 1},
            "rw=randrw bs=4k iodepth=1 numjobs=1 direct=0 rwmixread=70",
        ),
    ],
)
def test_the_load_has_one_spelling(options, load):
    assert Fio().load(job(**options)) == load


def test_a_scratch_file_that_no_plan_has_checked_does_not_fill_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(filling, "scratch_folder", lambda *_: filling.Folder(str(tmp_path), "ext4", 1 << 20))
    with pytest.raises(BenchError, match="not enough space"):
        Fio().prepare(job(size="2M"), session())
    assert not list(tmp_path.glob("bench-*"))


def test_what_the_host_lacks_blocks(tmp_path, monkeypatch):
    assert "CPU 8000 does not exist" in blockers(Fio(), job(cpus_allowed="8000"), session())
    assert "not enough space" in blockers(Fio(), job(size="900T"), session())
    assert "'absent' is not a folder" in blockers(Fio(), job(directory="absent"), session())
    assert "fixedbufs" in blockers(Fio(), job(ioengine="psync", fixedbufs="true"), session())
    assert "neither a regular file" in blockers(Fio(), job(filename=tmp_path), session())
    monkeypatch.setattr(LocalHost, "has", lambda host, program: False)
    assert "fio is not installed" in blockers(Fio(), job(), session())


def test_an_engine_that_does_not_work_blocks(tmp_path, monkeypatch):
    wrap_program(tmp_path, monkeypatch, "fio", "io_uring", "echo 'fio: engine io_uring not loadable' >&2; exit 1")
    assert "io_uring not loadable" in blockers(Fio(), job(ioengine="io_uring"), session())


def test_fake_numbers_are_warned_of(target):
    assert warnings(filename=target) == ""
    assert "page cache" in warnings(filename=target, direct="off")
    os.truncate(target, 64 * MIB)
    assert "sparse" in warnings(filename=target)
    assert warnings(filename=target, size="2M") == ""


def test_an_empty_range_is_filled_once_and_only_with_consent(tmp_path):
    empty = tmp_path / "empty"
    empty.write_bytes(bytes(4 * MIB))
    reading = job(filename=empty, if_empty="fill", offset="1M", size="1028k")
    assert [finding.needs for finding in Fio().check([reading], session())] == [Consent.WRITES]
    with pytest.raises(BenchError, match="--allow writes"):
        Fio().prepare(reading, session())
    assert not any(empty.read_bytes())
    Fio().prepare(reading, session(allowed=WRITES))
    data = empty.read_bytes()
    filled = [start for start in range(0, 4 * MIB, 4096) if any(data[start : start + 4096])]
    assert (len(data), filled) == (4 * MIB, list(range(MIB, 2 * MIB + 4096, 4096)))
    Fio().prepare(reading, session(allowed=WRITES))
    assert empty.read_bytes() == data


def test_one_byte_between_the_samples_keeps_a_range_from_being_filled(tmp_path):
    almost = tmp_path / "almost"
    data = bytes(5000) + b"x" + bytes(8 * MIB)
    almost.write_bytes(data)
    reading = job(filename=almost, if_empty="fill")
    assert "not zero" in blockers(Fio(), reading, session())
    with pytest.raises(BenchError, match="without any data"):
        Fio().prepare(reading, session(allowed=WRITES))
    assert almost.read_bytes() == data


def test_a_failed_job_gives_fios_reason(target):
    result = trial(Fio(), job(filename=target, bs="1000"), session())
    assert "Invalid argument" in result.error
    assert not result.metrics


def test_a_run_that_is_cut_short_fails_even_with_exit_code_0(target, tmp_path, monkeypatch):
    shorter = """$real $(echo "$@" | sed 's/runtime=60000ms/runtime=100ms/')"""
    wrap_program(tmp_path, monkeypatch, "fio", "bench-measure", shorter)
    assert "cut short" in trial(Fio(), job(filename=target, measure=60), session()).error


def test_a_run_that_gets_a_signal_fails_and_says_so(target, tmp_path, monkeypatch):
    # fio handles signals by the time it has its target open.
    opened = f"ls -l /proc/$!/fd | grep -qF {shlex.quote(str(target))}"
    wrap_program(
        tmp_path,
        monkeypatch,
        "fio",
        "bench-measure",
        f'$real "$@" & until {opened}; do sleep 0.1; done; sleep 0.5; kill $!; wait',
    )
    result = trial(Fio(), job(filename=target, rate_iops=100, measure=30), session())
    assert "signal 15" in result.error
    assert not result.metrics


def test_the_record_names_the_version_and_the_disk(target):
    version = subprocess.run(["fio", "--version"], capture_output=True, text=True).stdout.strip()
    record = Fio().describe(job(filename=target), session())["local"]
    assert f"fio-{record['tools']['fio']}" == version
    assert record["facts"]["disk under test"].startswith("a file on ")
