"""The quick form of benchmarks/calibration.py, and proof that the simulation is of the code that users run."""

import numpy as np
import pytest

from bench.analysis.stopping import precise_enough
from tests.support import calibration
from tests.support.values import add_values

QUICK_SHAPES = [(2, 1, 3), (2, 1, 6), (2, 7, 3), (2, 7, 10), (3, 1, 4), (4, 7, 4), (8, 1, 10)]
EVERY_CASE = calibration.CASES | calibration.HARDER_CASES


@pytest.mark.parametrize("name", EVERY_CASE)
def test_noise_is_seldom_called_a_change(name):
    case = EVERY_CASE[name]
    rates = calibration.error_rates(case, 1000, seed=1, shapes=QUICK_SHAPES[:5] if case.precision else QUICK_SHAPES)
    assert calibration.within_limits(rates), rates


@pytest.mark.parametrize("name", calibration.POWER)
def test_real_changes_are_found(name):
    noise, shape, change, which, least = calibration.POWER[name]
    assert calibration.found_rates(noise, shape, change, 1500, seed=1)[which] >= least


def as_values(logs):
    return {f"s{s}": {f"bs={p + 1}k": list(np.exp(r)) for p, r in enumerate(points)} for s, points in enumerate(logs)}


@pytest.mark.parametrize("shape", [(2, 1, 3), (2, 7, 4), (6, 1, 3), (8, 7, 4)])
def test_compare_of_tidy_csv_gives_the_simulated_intervals(shape, bench_here, as_json, tmp_path):
    logs = calibration.lay_out(calibration.CASES["busy, 20% drift"], shape, 1, np.random.default_rng(3))
    logs[:, -1] -= np.linspace(0.3, 0.1, shape[1])[:, None]
    lines = [
        f"sim,{state},{number},qd1,{point},read,latency_mean,{value},us"
        for state, points in as_values(logs[0]).items()
        for point, rounds in points.items()
        for number, value in enumerate(rounds, 1)
    ]
    (tmp_path / "sim.csv").write_text("\n".join(["run,state,round,workload,point,direction,metric,value,unit", *lines]))
    bench_here("import", "sim.csv")
    rows = as_json("compare", "sim:s0", "sim:tuned")["rows"]
    points, overall = calibration.estimate(logs)
    centres, widths = (np.append(a[0], b)[: len(rows)] for a, b in zip(points, overall, strict=True))
    assert len(rows) == shape[1] + (shape[1] > 1)
    assert [row["low"] for row in rows] == pytest.approx(np.expm1(centres - widths))
    assert [row["high"] for row in rows] == pytest.approx(np.expm1(centres + widths))


def test_the_runner_stops_where_the_simulation_does(store):
    case = calibration.Case(calibration.independent(0.02))
    runs = calibration.lay_out(case, (3, 1, calibration.MAX_ROUNDS), 5, np.random.default_rng(5))
    stops = []
    for logs in runs:
        number = add_values(store, as_values(logs))
        frame, record = store.trials(number), store.run(number)
        enough = (n for n in range(1, 12) if precise_enough(frame[frame["round"] <= n], record, 0.035))
        stops.append(next(enough, calibration.MAX_ROUNDS))
    assert stops == list(calibration.precise_rounds(runs, 0.035).argmax(axis=0))
    assert len(set(stops)) > 1
