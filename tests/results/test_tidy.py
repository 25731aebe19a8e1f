import csv
import io
import random
from dataclasses import replace
from pathlib import Path

import pytest

from bench.api import Results
from bench.formats import tidy
from bench.formats.tidy import is_tidy, read_tidy
from bench.model.errors import BenchError
from bench.model.records import Measurement, Metric, StateRecord, TrialRecord
from tests.support.runs import add_run, make_run

HEADER = "run,state,round,workload,point,direction,metric,value,unit"
CLEAN = f"""{HEADER}
a,baseline,1,qd1,bs=4k,read,latency_mean,54.5,us
a,baseline,1,qd1,bs=4k,read,iops,18089.25,1/s
a,pin,1,qd1,bs=4k,read,latency_mean,41.5,us
"""


def trials_of(text):
    return read_tidy(text, "x.csv")[0][1]


def one(metric="latency_mean", value="1", unit="us"):
    return f"{HEADER}\na,baseline,1,w,,,{metric},{value},{unit}\n"


def test_a_round_trip_keeps_all_that_a_comparison_uses(store, bench_here):
    costs = {"baseline": 1, "pin": 0.8, "no-pin": 1, "q8": 0.7, "metal": 0.5}
    kinds = {"no-pin": "variant", "q8": "variant", "metal": "reference"}
    run, trials = make_run(costs, kinds=kinds, points=["4k", "8k"], label="night", quick=True, precision=0.02)
    base, pin, lacking, swept, metal = run.states
    states = (
        base,
        StateRecord("skipped", parent="baseline", skipped="declined"),
        replace(pin, parent="skipped", boot_side=1),
        replace(lacking, leaves_out="pin"),
        replace(swept, swept={"queues": "8"}),
        replace(metal, parent="baseline"),
    )
    failed = replace(trials[0], status="failed", reason='a,\n"b"', measurement=Measurement())
    trials = [failed, failed, replace(trials[0], status="invalid", boot=1), *trials]
    store.add_runs([(replace(run, states=states, extended=True), trials)])
    text = bench_here("export").stdout
    assert text.startswith(f"{HEADER},host,kind,status,quick,started_at,")
    assert list(dict.fromkeys(row["state"] for row in csv.DictReader(io.StringIO(text)))) == list(costs)
    store.add_runs(read_tidy(text, "x.csv"))
    assert store.trials(2).drop(columns=["run", "trial"]).equals(store.trials(1).drop(columns=["run", "trial"]))
    assert bench_here("export").stdout == text
    results = Results(store)
    for state in list(costs)[1:]:
        before, after = (results.compare("baseline", state, run=number) for number in (1, 2))
        assert len(before) > 3 and after.equals(before)
    assert [state.parent for state in store.run(2).states] == [None, "baseline", "pin", "pin", "baseline"]


def test_many_runs_in_one_file(local, bench_here):
    for label in (None, "same", "same"):
        add_run(local, rounds=2, label=label)
    runs = read_tidy(bench_here("export", "--all").stdout, "x.csv")
    assert [(run.label, run.rounds, len(trials)) for run, trials in runs] == [
        (label, 2, 4) for label in ("run-1", "run-2", "same")
    ]
    with pytest.raises(BenchError, match="holds 2 runs"):
        read_tidy(bench_here("export", 1, 2).stdout, "x.csv", label="one")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@SUM(A1)", "'=1", "''-", "\t=1", "'plain"])
def test_formulas_stay_text(local, bench_here, text):
    trial = TrialRecord(text, 1, text, text, "ok", Measurement((Metric(text, -2.5, unit=text),)), reason=text)
    local.add_runs([(replace(make_run()[0], states=[StateRecord(text)]), [trial])])
    exported = bench_here("export").stdout
    _, cells = csv.reader(io.StringIO(exported))
    assert [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "\t"))] == ["-2.5"]
    assert trials_of(exported) == [trial]


def test_the_ladder_of_a_bare_file():
    rows = [f"7,{state},{round_},w,,,iops,1,1/s" for state in ("pin", "baseline", "poll") for round_ in (1, 0)]
    ((run, trials),) = read_tidy("\n".join([HEADER, *rows]), "x.csv")
    ladder = [(state.name, state.kind, state.parent) for state in run.states]
    assert ladder == [("baseline", "baseline", None), ("pin", "step", "baseline"), ("poll", "step", "pin")]
    assert [trial.round for trial in trials] == [1, 1, 1, 2, 2, 2] and "from 0" in run.warnings[0]
    assert (run.label, run.status) == ("run-7", "imported")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("18089", "18.089"),
        CLEAN.replace("18089.25", '"18,089.25"').replace(",1,", ",1.0,"),
        f"My results\n\n{CLEAN.replace(HEADER, HEADER.upper())}\n,,,,,,,,\n",
        CLEAN.replace("\n", ",\n").replace("read", "Read").replace("iops", "IOPS"),
        CLEAN.replace("a,pin", f"{HEADER}\na,pin"),
        "\n".join(",".join(reversed(line.split(","))) for line in CLEAN.splitlines()),
    ],
)
def test_as_people_save_it(saved):
    assert is_tidy(saved) and trials_of(saved) == trials_of(CLEAN)


@pytest.mark.parametrize(
    ("metric", "unit", "value"),
    [
        ("latency_p99", "ms", 2000),
        ("latency_p99", "µs", 2),
        ("latency_p99", "nanoseconds", 0.002),
        ("bandwidth", "MiB/s", 2 << 20),
        ("bandwidth", "Mbit/s", 250_000),
        ("throughput", "Gbps", 2e9),
        ("throughput", "Gbits/sec", 2e9),
        ("throughput", "MB/s", 16e6),
        ("iops", "kIOPS", 2000),
    ],
)
def test_units_are_converted(metric, unit, value):
    assert trials_of(one(metric, "2", unit))[0].measurement.metrics == (Metric(metric, pytest.approx(value)),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (one(unit="MB/s"), "line 2: column unit"),
        (one(unit=""), "no sure unit"),
        (one("throughput", unit="mb/s"), "no sure unit"),
        (one("cpu", unit="%"), "no sure unit"),
        (one(value='"1,234"'), "decimals or thousands"),
        (CLEAN.replace("41.5", '"41,5"'), "differ in decimal mark"),
        (one(value="1,5"), "10 cells"),
        (one(value="inf"), "not a number"),
        (one(value="1e999"), "too large"),
        (one(value="-1"), "negative"),
        (one(value=""), "no value"),
        (one(value='"1'), "quotes"),
        (CLEAN[:-7], "cut short"),
        (CLEAN.replace("pin", "baseline"), "line 4: line 2 already gives"),
        (CLEAN.replace("read", "raed"), "Did you mean 'read'"),
        (CLEAN.replace("pin,1", "pin,1.5"), "whole number"),
        (CLEAN.replace("round", "rnd"), "lacks round"),
        (CLEAN.replace("unit", "unit,value"), "value twice"),
        (HEADER, "no rows"),
        (CLEAN + "\n" * tidy.MOST_LINES, "more than"),
    ],
    ids=lambda value: value[-20:],
)
def test_refusals(text, cause):
    with pytest.raises(BenchError, match=cause):
        trials_of(text)


def test_doubts_are_warnings():
    ((run, _),) = read_tidy(CLEAN.replace("18089.25", "NA").replace("pin", "Baseline"), "x.csv")
    assert "line 3" in run.warnings[0] and "kept apart" in run.warnings[1]


def test_fuzz(local, bench_here):
    add_run(local, rounds=1)
    sound = "".join(bench_here("export").stdout.splitlines(keepends=True)[:10])
    rng, taken = random.Random(1), []
    for _ in range(400):
        text = sound
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice([*',;"\n\r\0-9é:{', "", "9" * 30]) + text[at + rng.choice([0, 1, 9]) :]
        try:
            taken += read_tidy(text, "x.csv")
        except BenchError as refusal:
            assert "x.csv" in str(refusal)
    assert len(local.add_runs(taken)) > 20


def test_samples_telemetry_and_raw_output(local, bench_here):
    run, trials = make_run({"../up": 1}, rounds=1, samples=3, cpus=1)
    local.add_runs([(run, [replace(trials[0], measurement=replace(trials[0].measurement, raw_output="{}\r\n"))])])
    samples = list(csv.DictReader(io.StringIO(bench_here("export", "--samples").stdout)))
    assert [float(row["iops"]) for row in samples] == [s.values["iops"] for s in trials[0].measurement.samples]
    assert ",local,mhz,0,,,3000.0" in bench_here("export", "--telemetry").stdout
    bench_here("export", "--raw", "raw")
    assert {path.name: path.read_bytes() for path in Path("raw").iterdir()} == {"1-up-round1-qd1.json": b"{}\r\n"}
    assert "not empty" in bench_here("export", "--raw", "raw", code=2).stderr
