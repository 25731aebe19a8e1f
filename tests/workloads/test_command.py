import contextlib
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.formats.base import Unusable
from bench.formats.program_output import read_program
from bench.model.metrics import ExpectedMetric
from bench.model.records import Metric
from bench.workloads.command import CommandWorkload
from tests.support.workloads import blockers, job, problems, session, trial, values, wrap_program


def test_the_last_line_gives_the_metrics_as_they_are():
    line = '{"throughput": 9.1e9, "score": 7, "wait": {"value": 2.5, "unit": "ms"}, "note": "text"}'
    result = trial(CommandWorkload(), job(run=f"echo '{{\"iops\": 1}}'; echo '{line}'; echo"), session())
    assert result.metrics == [Metric("throughput", 9.1e9), Metric("score", 7), Metric("wait", 2.5, unit="ms")]
    assert line in result.raw_output


def test_the_program_is_told_its_windows_and_variables(tmp_path):
    run = r'printf %s "$TEXT" > seen; echo "{\"w\": $BENCH_WARMUP, \"m\": $BENCH_MEASURE, \"i\": $BENCH_INTERVAL}"'
    text = "a 'b'; $(touch made)"
    result = trial(CommandWorkload(), job(run=run, warmup=300, measure=0.5, interval=1, env_TEXT=text), session())
    assert values(result) == {"w": 300, "m": 0.5, "i": 1}
    assert (tmp_path / "seen").read_text() == text
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ("echo '{\"iops\": 1}'; echo no licence >&2; exit 3", "(exit code 3): no licence"),
        ("echo '{\"iops\": 1}'; echo done", "but it is 'done'"),
        ("echo \"{'iops': 1}\"", "must be JSON"),
        ("echo '{\"iops\": 1'", "must be JSON"),
        ("printf '{\\n  \"iops\": 1\\n}\\n'", "must be JSON"),
        ("echo 'result: {\"iops\": 1}'", "must be JSON"),
        ("true; no-such-program | cat", "not found"),
        ("echo 'ERROR: no licence'", "no licence"),
        ("echo 'fio: no such engine'", "no such engine"),
        ("echo '{}'", "no number"),
        ("echo '{\"iops\": NaN}'", "no finite number"),
        ('echo \'{"iops": "12"}\'', "must be a number"),
        ('echo \'{"iops": 0, "error": "no disk"}\'', "no disk"),
        ('echo \'{"latency_mean": {"value": 1, "unit": "MB"}}\'', "keeps it in us"),
    ],
)
def test_a_failure_has_its_reason_and_no_metrics(run, reason):
    result = trial(CommandWorkload(), job(run=run), session())
    assert reason in result.error
    assert not result.metrics


def test_a_program_that_hangs_is_stopped():
    assert "did not finish in time" in trial(CommandWorkload(), job(run="sleep 600", timeout="200ms"), session()).error


def test_wrong_options_and_missing_programs_are_named(tmp_path):
    assert "Did you mean 'run'?" in problems(CommandWorkload(), job(runn="x"))["runn"]
    assert "./absent" in blockers(CommandWorkload(), job(run="./absent --fast"), session())
    (tmp_path / "plain").write_text("")
    assert "./plain" in blockers(CommandWorkload(), job(run="./plain"), session())
    for run in ("A=1 env", "if true; then :; fi", "f () { :; }; f", "cd /; ls"):
        assert blockers(CommandWorkload(), job(run=run), session()) == ""


def declaring(run, **metrics):
    return trial(CommandWorkload(), replace(job(run=run), metrics=metrics), session())


def test_the_last_match_counts_and_known_names_are_converted():
    result = declaring(
        r"printf 'tps = 1\rtps = \033[1m1,234.5\r\n'; echo 'tps = 9' >&2; echo 'p99 2.5 ms' >&2; "
        """echo '{"wait": 3}'""",
        tps=ExpectedMetric("1/s", "higher", r"^tps = (\S+)$"),
        latency_p99=ExpectedMetric("ms", match=r"p99 (\S+)"),
        wait=ExpectedMetric("ms"),
    )
    assert result.metrics == [
        Metric("tps", 1234.5, unit="1/s"),
        Metric("latency_p99", 2500),
        Metric("wait", 3, unit="ms"),
    ]


def test_units_in_the_json_line_are_converted():
    line = {"latency_mean": {"value": 2, "unit": "ms"}, "latency_p99": 3, "wait": {"value": 4, "unit": "s"}}
    result = declaring(f"echo '{json.dumps(line)}'", latency_p99=ExpectedMetric("ms"), wait=ExpectedMetric("ms"))
    assert values(result) == {"latency_mean": 2000, "latency_p99": 3000, "wait": 4000}


@pytest.mark.parametrize(
    ("printed", "reason"), [("done", "nothing in"), ("tps = nan", "not a number"), ("tps = 0,125", "not a number")]
)
def test_a_match_without_a_number_fails(printed, reason):
    assert reason in declaring(f"echo {printed}", tps=ExpectedMetric(match=r"tps = (\S+)")).error


@pytest.mark.parametrize("run", ["sleep 0.1", "echo 0 errors; exec sleep 0.1", "sleep 0.1; exit 0 # done"])
def test_a_program_that_reports_nothing_is_timed(run):
    result = trial(CommandWorkload(), job(run=run), session())
    assert values(result)["duration"] >= 0.1
    assert "bench-clock" not in result.raw_output


def test_the_time_is_the_hosts_own(tmp_path, monkeypatch):
    wrap_program(
        tmp_path, monkeypatch, "date", "%N", "[ -e ran ] && echo 1700000007500000000 || echo 1700000000000000000"
    )
    assert values(trial(CommandWorkload(), job(run="touch ran"), session())) == {"duration": 7.5}


def test_a_declared_duration_times_a_program_whatever_it_prints():
    assert list(values(declaring("echo '{broken'; echo error: x >&2", duration=ExpectedMetric()))) == ["duration"]


def test_a_program_that_stops_reporting_is_not_timed():
    tool, once = CommandWorkload(), job(run="""[ -e ran ] || echo '{"score": 1}'; touch ran""")
    assert values(trial(tool, once, session())) == {"score": 1}
    assert "although it did" in trial(tool, once, session()).error


@pytest.mark.parametrize("form", ["normal", "json", "json | tr -d '\\n'"])
def test_fios_output_is_read(form):
    run = f"fio --ioengine=null --size=1M --name=a --name=b --new_group --output-format={form}"
    result = trial(CommandWorkload(), job(run=run), session())
    assert values(result, "a/read")["iops"] > 0
    assert values(result, "b/read")["iops"] > 0


@settings(max_examples=100)
@given(st.floats(allow_nan=False, allow_infinity=False), st.text(max_size=40))
def test_any_number_is_matched_exactly_and_any_text_is_read_or_refused(number, noise):
    expected = {"x": ExpectedMetric(match=r"^x=(.*)$")}
    assert read_program(f"{noise}\nx={number!r}\n", noise, expected).metrics == [Metric("x", number)]
    with contextlib.suppress(Unusable):
        assert not read_program(noise, "", {}).error
