"""The real pgbench, against servers that these tests make."""

import math
import subprocess
import tempfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.analysis.headlines import usual_headline
from bench.formats.pgbench import Windows, read_trial
from bench.hosts import LocalHost
from bench.knobs import Unreadable
from bench.knobs.postgres import ScratchPostgres, ScratchPostgresArguments
from bench.model.errors import BenchError
from bench.model.findings import Consent
from bench.scenario.inputs import InputReader
from bench.workloads.pgbench import workload
from bench.workloads.pgbench.scripts import only_reads
from bench.workloads.pgbench.workload import Pgbench
from tests.support.workloads import job, problems, session, trial, values, wrap_program

WRITES = frozenset([Consent.WRITES])


def setting_for(folder):
    return ScratchPostgres().find(LocalHost(), ScratchPostgresArguments(folder=str(folder)))[0].setting


def write(setting, value):
    return LocalHost().run(ScratchPostgres().write_command(setting, value), check=False)


@pytest.fixture(scope="module")
def server():
    """Its socket's folder. To a workload without `scratch`, it is the user's own."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as parent:
        Path(parent).chmod(0o755)
        setting = setting_for(f"{parent}/db")
        try:
            assert write(setting, "running").stderr == ""
            Pgbench().prepare(job(scratch=f"{parent}/db"), session())
            yield f"{parent}/db/data"
        finally:
            assert write(setting, "none").ok


def own(server, script="", **options):
    if script:
        Path("my.sql").write_text(script)
        options["file"] = "my.sql"
    made = job(**{"measure": 1, "pghost": server, "port": 5432, "user": "postgres", "dbname": "postgres", **options})
    return replace(made, inputs=InputReader(Path.cwd()))


def test_the_figures_are_those_of_pgbenchs_own_log(server, tmp_path, monkeypatch):
    wrap_program(tmp_path, monkeypatch, "pgbench", "--log", f'$real "$@" && cat log.* > {tmp_path}/kept')
    asked = own(server, warmup=1, interval=0.5, clients=2, jobs=2, rate=100)
    result = trial(Pgbench(), asked, session(allowed=WRITES))
    log = np.loadtxt(tmp_path / "kept", dtype=np.int64)
    ends = log[:, 4] * 10**6 + log[:, 5]
    measured = log[ends >= (ends - log[:, 2]).min() + 10**6, 2]
    found = values(result)
    assert 0 < len(measured) < len(log)
    assert found["latency_mean"] == pytest.approx(measured.mean())
    for name, share in (("latency_p50", 0.5), ("latency_p99", 0.99), ("latency_p999", 0.999)):
        assert found[name] == pytest.approx(np.quantile(measured, share, method="inverted_cdf"), rel=5e-4)
    assert (log[:, 2] >= log[:, 6]).all()  # the lag is part of the latency
    assert [sample.warmup for sample in result.samples[:3]] == [True, True, False]
    assert Pgbench().load(asked) == "script=tpcb-like clients=2 rate=100"


def test_without_a_warm_up_the_rate_is_pgbenchs_own(server):
    result = trial(Pgbench(), own(server, select_only="yes", sampling_rate=0.5), session())
    assert values(result)["transactions"] == pytest.approx(float(result.raw_output.split("tps = ")[1].split()[0]))


def test_failed_and_skipped_transactions_are_counted(server):
    script = "\\sleep 5 ms\nDO $$ BEGIN IF random() < 0.3 THEN RAISE serialization_failure; END IF; END $$;"
    result = trial(Pgbench(), own(server, script, rate=2000, latency_limit="200ms"), session(allowed=WRITES))
    found = values(result)
    assert f"failed transactions: {found['failed_transactions']:.0f} " in result.raw_output
    assert f"transactions skipped: {found['skipped_transactions']:.0f} " in result.raw_output
    assert len(result.warnings) == 3


@pytest.mark.parametrize(
    ("script", "options", "reason"),
    [
        ("select 1 / :n;", {"define": "n=0"}, "division by zero"),
        ("select 1;", {"dbname": "absent"}, "does not exist"),
    ],
)
def test_an_aborted_run_is_a_failed_trial(server, script, options, reason):
    result = trial(Pgbench(), own(server, script, **options), session())
    assert reason in result.error
    assert not result.metrics


def test_a_function_cannot_write_without_consent(server):
    function = "create function bump() returns void language sql as 'delete from pgbench_history'"
    subprocess.run(["psql", "-h", server, "-p", "5432", "-U", "postgres", "-c", function], check=True)
    assert "read-only" in trial(Pgbench(), own(server, "select bump();"), session()).error


def test_a_log_that_runs_out_of_room_fails_the_trial(server, monkeypatch):
    monkeypatch.setattr(workload, "_LOG_BLOCKS", 2)
    assert "sampling_rate" in trial(Pgbench(), own(server, "select 1;"), session()).error


@pytest.mark.parametrize(
    ("script", "options", "needs"),
    [
        ("", {}, True),
        ("", {"builtin": "select"}, False),
        ("", {"builtin": "select@9, simple@1"}, True),
        ("", {"select-only": "true", "initialize": "true"}, True),
        ("", {"select_only": "true", "vacuum_all": "true"}, True),
        ("\\set a random(1, 9)\n-- update\nBEGIN; SELECT 'delete', :a \\gset\nEND;", {}, False),
        ("select 1; truncate t;", {}, True),
    ],
)
def test_writes_to_the_users_server_need_consent(server, script, options, needs):
    findings = Pgbench().check([own(server, script, **options)], session())
    assert [finding.needs for finding in findings] == [Consent.WRITES] * needs
    if needs:  # for a search's candidate, which no plan has seen
        with pytest.raises(BenchError, match="--allow writes"):
            Pgbench().prepare(own(server, script, **options), session())


@pytest.mark.parametrize("text", ["with x as (delete from t) select 1", "select 1 into t", "\\shell true", "call p()"])
def test_a_script_that_may_write_is_not_taken_for_a_reader(text):
    assert not only_reads(text)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"time": 5}, "measure"),
        ({"password": "x"}, "secret"),
        ({"dbname": "postgresql://me:pw@/db"}, "password"),
        ({"scratch": "true", "port": 1}, "of your own"),
        ({"scratch": "a b"}, "whole path"),
        ({"file": "absent.sql"}, "no script"),
        ({"builtin": "s"}, "not one of"),
        ({"client": 1, "clients": 2}, "another name"),
    ],
)
def test_wrong_options_are_named(options, reason):
    assert reason in " ".join(problems(Pgbench(), job(**options)).values())


def test_host_is_pgbenchs_own_unless_the_scenario_has_it(bench_here, server):
    Path("q.sql").write_bytes(b"\xef\xbb\xbf\\set a 1\r\nselect :a;\r\n")
    Path("s.yaml").write_text(
        f"name: s\nwarmup: 0\nmeasure: 1s\nrounds: 1\ntelemetry: off\nworkloads:\n  db: {{tool: pgbench, file: q.sql, "
        f"host: {server}, port: 5432, user: postgres, before_trial: 'psql -Atc \"show listen_addresses\" > seen'}}"
    )
    bench_here("run", "s.yaml", "--yes")
    assert Path("seen").read_text() == "\n"


def test_a_folder_that_bench_did_not_make_is_left_alone():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").mkdir()
        setting = setting_for(folder)
        assert isinstance(ScratchPostgres().read(LocalHost(), [setting])[setting], Unreadable)
        assert not write(setting, "running").ok
        assert not write(setting, "none").ok
        with pytest.raises(BenchError, match="no scratch server"):
            Pgbench().prepare(job(scratch=folder), session())
        assert [path.name for path in Path(folder).rglob("*")] == ["data"]


@settings(max_examples=25)
@given(st.lists(st.integers(0, 10**8), min_size=1, max_size=300))
def test_percentiles_survive_the_reduction(latencies):
    with tempfile.NamedTemporaryFile("w") as log:
        log.writelines(f"0 1 {each} 0 {1_800_000_000 + each // 10**6} {each % 10**6}\n" for each in latencies)
        log.flush()
        program = files("bench.workloads.pgbench").joinpath("reduce.awk").read_text()
        reduced = subprocess.check_output(["awk", "-v", "warmup=0", "-v", "interval=1e6", program, log.name], text=True)
    summary = f"number of transactions actually processed: {len(latencies)}\ntps = 1.0\n"
    found = values(read_trial(summary + reduced, Windows(0, 1)))
    assert found["latency_mean"] == pytest.approx(np.mean(latencies))
    assert found["latency_p99"] == pytest.approx(sorted(latencies)[math.ceil(len(latencies) * 99 / 100) - 1], rel=5e-4)


def test_at_a_fixed_rate_latency_is_the_headline():
    def headline(**loads):
        places = {(state, ""): load for state, load in loads.items()}
        return usual_headline({"transactions", "latency_mean"}, {at: {} for at in places}, places, (), is_section=False)

    assert headline(a="clients=1 rate=9", b="clients=2 rate=9") == "latency_mean"
    assert headline(a="clients=1 rate=9", b="clients=1 rate=99") == "transactions"
    assert headline(a="clients=1", b="clients=1") == "transactions"
