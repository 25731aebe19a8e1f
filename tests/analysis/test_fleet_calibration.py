"""The quick form of benchmarks/fleet_calibration.py, and proof that the simulation is of the code that users run."""

import numpy as np
import pytest

from bench.analysis.pooling import pool_of
from bench.analysis.rows import TOLERANCE
from bench.model.fleet import FleetRecord, Member
from bench.store import fleets
from tests.support.fleet_calibration import DIFFERING, UNHARMED, Fleets, rounds_of, row_of, shifted
from tests.support.values import add_values


def test_the_rates_hold_on_recorded_noise():
    simulated = Fleets(["quiet", "busy"], 750, seed=1)
    for hosts, count in ((3, 150), (20, 60), (200, 10)):
        assert simulated.differing(DIFFERING["normal"], hosts, count)[0] >= 0.94
        assert simulated.agreeing(hosts, count)[0] <= 0.055
    named, another = simulated.one_harmed(UNHARMED["gain exactly 0"], 150)
    assert named >= 0.85
    assert another <= 0.055


def test_compare_of_a_stored_fleet_gives_the_simulated_answer(store, as_json):
    changes, rows = {"a": -0.3, "b": -0.1, "c": 0.0, "d": 0.25}, {}
    fleets.add(store, FleetRecord("uid", "web", "test", [*map(Member, changes)]))
    for seed, (name, change) in enumerate(changes.items()):
        rows[name] = shifted(row_of(rounds_of("busy", np.random.default_rng(seed))), change)
        sides = rounds_of("busy", np.random.default_rng(seed), change)
        values = {state: [own[at] for at in sorted(own)] for state, own in zip(("s0", "s1"), sides, strict=True)}
        add_values(store, values, label="web", fleet="uid", member=name)
    pool = pool_of(rows, TOLERANCE)
    found = as_json("compare", "web:s0", "web:s1")["rows"]
    for row, simulated in zip(found, (pool.mean, *rows.values()), strict=True):
        assert (row["change"], row["low"], row["high"]) == pytest.approx(
            (simulated.change, simulated.low, simulated.high)
        )
        assert row["verdict"] == simulated.verdict
    assert (found[0]["harmed"], found[0]["disagree"]) == (pool.harmed, pool.disagree) == (["d"], True)
