"""Real runs with a private word in every place that a user can type one."""

import base64
import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

import bench
from bench.scenario.from_flags import scenario_text
from tests.support.reports import page_text, results_of
from tests.support.runs import make_run
from tests.support.sshd import Sshd

PLANTED = (
    *("lxweb41", "filer3", "acme-bank", "Tr0ub4dor", "918273", "quokka", "wombat", "numbat", "bilby", "dingo", "galah"),
    *("kookab", "echidna", "platypus", "taipan", "cassow", "wallaby", "potoroo", "бухгалтерия", "test-host", "564738"),
)


def found_in(text):
    embedded = b"".join(map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]*)', text))).decode()
    return [word for word in PLANTED if word.lower() in (text + embedded).lower()]


@pytest.fixture
def planted_run(tmp_path, sshd, bench_here):
    second = Sshd(tmp_path / "cassowary").start()
    data = tmp_path / "quokka"
    data.mkdir()
    (data / "dingo.conf").write_text("owner galah\n")
    (data / "mode").write_text("wallaby")
    switch = {"get": f"cat {data}/mode", "set": f"printf %s $value > {data}/mode # kookaburra", "value": "echidna"}
    scenario = {
        "name": "payroll on lxweb41",
        "description": "How fast filer3 answers",
        "vars": {
            "client": "lxweb41",
            "peer": "filer3.acme-bank.de",
            "size": "4k",
            "team": "бухгалтерия",
            "cpus": "0-1",
        },
        "hosts": {"lxweb41": {"ssh": sshd.destination}, "potoroo": {"ssh": second.destination}},
        "workloads": {
            "db": {
                "tool": "command",
                "host": "$client",
                "run": "echo numbat $peer $PGPASSWORD >&2; echo '{\"tps\": 5}'",
                "env_PGPASSWORD": "Tr0ub4dor&3",
                "env_DB_PASS": "918273",
                "env_SITE": ["wombat east", "a", "A"],
            },
            "broken": {
                "tool": "command",
                "host": "potoroo",
                "run": "echo taipan | tr t T; echo platy'pus' 564738; false",
            },
            "disk": {"tool": "fio", "host": "potoroo", "directory": str(data), "size": "1M", "bs": "$size"}
            | {"ioengine": "psync", "direct": 0, "rw": "randread"},
        },
        "warmup": 0,
        "measure": 0.2,
        "rounds": 1,
        "telemetry": "off",
        "steps": [
            {
                "name": "conf",
                "host": "potoroo",
                "apply": [{"file": {"path": f"{data}/dingo.conf", "value": "owner bilby"}}, {"command": switch}],
                "with": {"db": {"env_PGPASSWORD": "Tr0ub4dor&4"}},
            }
        ],
    }
    Path("quokka.yaml").write_text("# for platypus\n" + yaml.safe_dump(scenario, sort_keys=False))
    try:
        bench_here("run", "quokka.yaml", "--yes", "--label", "for-acme-bank", code=1)
    finally:
        second.stop()


def test_no_planted_word_reaches_a_redacted_report_or_redacted_results(planted_run, bench_here, no_png):
    said = bench_here("report", "--redact").stdout
    bench_here("report", "baseline", "conf", "--redact")
    assert not found_in(said)
    for path in Path("reports").rglob("*"):
        text = path.read_text() if path.is_file() else ""
        text = json.dumps(json.loads(text), ensure_ascii=False) if path.suffix == ".ipynb" else text
        assert not found_in(f"{path} {text}"), path

    hidden, kept = said.split("Kept")
    assert all(what in hidden for what in ("var peer", "db env_pgpassword", "db run", "disk directory", "step conf"))
    assert all(text in kept for text in ("payroll on host-1", "How fast", "conf", "tps"))
    (folder,) = Path("reports").glob("1-payroll-*-redacted")
    assert all(text in page_text(folder) for text in ("size 4k", "cpus 0-1", "--rw=randread", "ioengine: psync"))

    with bench.open_results() as plain:
        results = plain.redacted(1)
        trials = results.trials()
        assert trials["point"].nunique() == plain.trials()["point"].nunique()
        assert trials["value"].equals(plain.trials()["value"])
        frames = [results.runs(), trials, results.settings(), results.ladder(), results.samples(), results.telemetry()]
        texts = [*(frame.to_csv() for frame in frames), *results.warnings(), repr(results.store.run(1))]
        assert not found_in(" ".join([*texts, *(repr(results.store.trial(each)) for each in set(trials["trial"]))]))


JUDGED = """
name: judged
description: What Quokka gets
vars: {floor: 0.01Gbit/s, limit: 9 s, slow: latency_p99, aim: disk.log.iops, whole: "tps < 3"}
goal:
  maximize: $aim
  require: ["quokka_db.iops > 1", "log.$slow < $limit", "throughput > $floor", $whole]
workloads:
  disk: {tool: fio, job_file: dingo.fio}
  app:
    tool: command
    run: echo taipan 5
    before_trial: echo bilby
    metrics:
      tps: {unit: orders/s, better: higher, match: 'taipan (.)|tps'}
      throughput: {unit: Gbit/s, match: 'taipan (.)'}
warmup: 0
measure: 0.1s
rounds: 1
telemetry: off
"""


def test_a_redacted_run_is_judged_as_the_plain_one_and_its_goal_is_listed(bench_here, no_png):
    Path("dingo.fio").write_text("; galah\n[global]\nioengine=null\nsize=1m\n[Quokka_db]\n[log]\n[10.91.82.73]")
    Path("s.yaml").write_text(JUDGED)
    bench_here("run", "s.yaml", "--yes", "--require", "tps > 1 orders/s")
    said = bench_here("report", "--redact", "--out", "public", "--require", "Quokka_db.bandwidth > 2").stdout
    written = said + "".join(path.read_text() for path in Path("public").iterdir())
    assert not found_in(written)
    assert "10.91.82.73" not in written
    assert "not measure" not in written
    kept = said.split("Kept")[1]
    assert all(text in kept for text in ("tps > 1 orders/s", "_db.bandwidth > 2", "log.latency_p99 < 9 s", "_db, log"))
    assert "{unit: orders/s, better: higher, match: pattern-1}" in written

    with bench.open_results() as results:
        plain = results.with_goal(require="Quokka_db.iops < 5")
        shown = plain.redacted()
        assert not found_in(shown.requirements().to_csv())
        assert shown.requirements()[["value", "limit"]].equals(plain.requirements()[["value", "limit"]])
        assert shown.ladder()[["metric", "value"]].equals(plain.ladder()[["metric", "value"]])


def test_the_step_of_a_try_keeps_no_word_of_its_path(bench_here, no_png):
    (path := Path("notes of the quokka team").absolute()).write_text("galah")
    Path("s.yaml").write_text(scenario_text([("file", f"{path}=bilby")], ["echo", "dingo"], None, False, "9s"))
    bench_here("run", "s.yaml", "--yes", "--rounds", "1")
    said = bench_here("report", "--redact", "--out", "public").stdout
    assert not found_in(said + "".join(path.read_text() for path in Path("public").iterdir()))


def test_an_import_keeps_no_path_or_file_name(bench_here, no_png):
    Path("quokka").mkdir()
    job = ["--name=w", "--filename=quokka/dingo.img", "--size=1M", "--ioengine=psync", "--output-format=json"]
    subprocess.run(["fio", *job, "--output=quokka/lxweb41.json"], check=True)
    bench_here("import", "quokka/lxweb41.json")
    assert not found_in(bench_here("report", "--redact").stdout)
    for path in Path("reports").rglob("*.*"):
        assert not found_in(f"{path} {path.read_text()}"), path


def test_a_redacted_report_shares_its_folder_with_nothing(bench_here, undrawn):
    results_of(make_run({"baseline": 1}, rounds=1))
    bench_here("report", "--out", "plain")
    assert "a folder of its own" in bench_here("report", "--redact", "--out", "plain", code=2).output

    bench_here("report", "--redact", "--out", "public")
    assert "holds a redacted report" in bench_here("report", "--out", "public", code=2).output
    copy = Path("public/.ipynb_checkpoints/report-checkpoint.ipynb")
    copy.parent.mkdir()
    copy.write_text("lxweb41")
    bench_here("report", "--redact", "--out", "public")
    assert not copy.exists()
    for mine in (Path("public/notes.txt"), copy.with_name("mine-checkpoint.ipynb")):
        mine.write_text("mine")
        assert mine.name in bench_here("report", "--redact", "--out", "public", code=2).output
        mine.unlink()
