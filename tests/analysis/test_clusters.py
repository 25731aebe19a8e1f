import random

import pytest

from bench.analysis.clusters import find_clusters
from bench.model.records import Counter, Metric, StateRecord
from bench.results.analyses import Analyses
from tests.support import calibration
from tests.support.values import add_trials, trial

TOPOLOGY = {"cores": [[cpu, cpu + 12] for cpu in range(12)], "l3_groups": [list(range(6)), list(range(6, 12))]}


@pytest.mark.parametrize("name", calibration.ONE_HUMP)
def test_one_hump_is_seldom_called_clustered(name):
    assert calibration.clustered_rate(calibration.ONE_HUMP[name], 30, 250, seed=1) <= 0.05


def test_three_clusters_are_found_in_thirty_trials():
    assert calibration.three_clusters_rate(0.02, 200, seed=1) >= 0.97


def test_strays_and_rounding_make_no_cluster():
    assert find_clusters([99.0, 99.1] * 10) == []
    assert find_clusters([99.0, 99.1] * 10 + [60, 61]) == []
    assert find_clusters([65, 66] * 3 + [99, 98] * 3 + [5]) == [list(range(6)), list(range(6, 12))]


def sentence(store, telemetry, rates=(65,) * 6 + (83,) * 9 + (99,) * 15, server="b"):
    """`telemetry(rate, rng)` gives a trial's counters."""
    rng = random.Random(1)
    trials = [
        trial(
            "baseline", n, [Metric("throughput", rng.gauss(rate, 0.3) * 1e9, "forward")], telemetry=telemetry(rate, rng)
        )
        for n, rate in enumerate(rng.sample(rates, len(rates)), 1)
    ]
    states = [StateRecord("baseline", "baseline", options={"w": {"client": "a", "server": server}})]
    number = add_trials(store, trials, states, environment={"b": {"topology": TOPOLOGY}})
    (found,) = Analyses(store).clusters(number)
    assert found.sentence in Analyses(store).warnings(number)
    return found.sentence


def placed(irq_cpu, busy=0.7):
    return [Counter("b", "tool", 1, 6), Counter("b", "nic_interrupts", 5e4, irq_cpu), Counter("b", "busy", busy, 6)]


def test_the_100gbe_studys_clusters_are_explained(store):
    text = sentence(store, lambda rate, rng: placed({65: 6, 83: 2, 99: 8}[rate], 1 if rate == 65 else 0.7))
    assert "Gbit/s: interrupts shared the receiver's core; CPU 6 on b was saturated. 9 trials near 8" in text
    assert "Gbit/s: interrupts were on another L3 group than the receiver's. 15 trials near 9" in text
    assert text.endswith("Gbit/s: interrupts were on another core of the receiver's L3 group.")


@pytest.mark.parametrize(
    "telemetry",
    [
        lambda rate, rng: placed(8),
        lambda rate, rng: placed(8, busy=1),
        lambda rate, rng: [Counter("a", "retransmits", {65: 24, 83: 64, 99: 124}[rate])],
        lambda rate, rng: [Counter("b", "cpu_temperature", rate - 20, device="hwmon0")],
        lambda rate, rng: [*placed(rng.choice([6, 2, 8])), Counter("b", "drops", rng.randrange(999), device="eth0")],
    ],
)
def test_no_cause_is_claimed_that_the_data_does_not_show(store, telemetry):
    text = sentence(store, telemetry)
    assert "No telemetry explains them" in text
    assert "Gbit/s:" not in text


def test_trials_without_telemetry_are_not_said_to_have_been_looked_at(store):
    assert "Gbit/s. These trials have no telemetry" in sentence(store, lambda rate, rng: [])


def test_a_core_that_every_cluster_saturates_is_named_once(store):
    assert "Gbit/s. In every cluster, CPU 6 on b was saturated. No" in sentence(store, lambda rate, rng: placed(8, 1))


def test_a_guests_core_without_idle_time_is_saturated(store):
    text = sentence(store, lambda rate, rng: [*placed(8, 0.9 if rate == 65 else 0.7), Counter("b", "steal", 0.1, 6)])
    assert "Gbit/s: CPU 6 on b was saturated. 9 trials" in text


@pytest.mark.parametrize("senders_share", [0.5, 0.15])
def test_both_ends_on_one_core(store, senders_share):
    def ends(rate, rng):
        shares = [1] if rate == 20 else [1 - senders_share, senders_share]
        return [Counter("a", "tool", share, cpu) for cpu, share in enumerate(shares)]

    text = sentence(store, ends, (20, 35) * 6, server="a")
    assert "both ends shared one core. 6 trials" in text
    assert text.endswith("the two ends ran on separate cores.")


def test_heat(store):
    def heat(rate, rng):
        return [Counter("b", "nic_temperature", 74 if rate == 20 else 45, device="eth0")]

    assert "temperature on b was 74 °C, against 45 °C in the others" in sentence(store, heat, (20, 35) * 6)
