import pytest

from bench.api import Results
from bench.model.records import Counter, Metric
from bench.store import open_store
from tests.support.values import add_trials, trial


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "bench.db", create=True) as opened:
        yield opened


def cpu_map(store, busy_by_round):
    trials = [
        trial("baseline", n, [Metric("throughput", n * 1e9, "forward")], telemetry=[Counter("b", "busy", *busy)])
        for n, busy in enumerate(busy_by_round, 1)
    ]
    return Results(store).chart("cpus", run=add_trials(store, trials), state="baseline")


def test_the_busiest_cpu_is_named_only_where_there_is_one(store):
    assert cpu_map(store, [(0.5, 0), (1, 6)]).title == "CPU 6 is the busiest on b: up to 100%"
    assert cpu_map(store, [(0.5, 0), (1, 6), (0.99, 7)]).title == "2 CPUs on b peak at about 100% busy"


def test_of_many_trials_the_rows_reach_from_the_worst_to_the_best(store):
    chart = cpu_map(store, [(1, 0)] * 60)
    rows = [label.get_text() for label in chart.axes[0].get_yticklabels()]
    assert (len(rows), rows[0], rows[-1]) == (40, "round 1, 1.00 Gbit/s", "round 60, 60.0 Gbit/s")
    assert b"40 of the 60 trials" in chart.svg()
