import pytest

from bench.model.records import Metric
from bench.workloads.command import CommandWorkload
from tests.support.workloads import blockers, job, problems, session, trial, values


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
        ("true", "printed nothing"),
        ("echo '{}'", "no number"),
        ("echo '{\"iops\": NaN}'", "no finite number"),
        ('echo \'{"iops": "12"}\'', "must be a number"),
        ('echo \'{"iops": 0, "error": "no disk"}\'', "no disk"),
        ('echo \'{"latency_mean": {"value": 1, "unit": "ms"}}\'', "keeps it in us"),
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
