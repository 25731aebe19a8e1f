"""The error rates of a fleet's answer, by simulation: python benchmarks/fleet_calibration.py [SEED]

It prints the figures of docs/fleet-results.md, and exits 1 if one misses its limit.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.fleet_calibration import DIFFERING, UNHARMED, Fleets

RUNS = 20_000  # for each recording
FLEETS = {3: 4000, 5: 4000, 20: 3000, 50: 2000, 200: 1000}  # by their hosts


def show(passed, name, **rates):
    figures = ", ".join(f"{what.replace('_', ' ')} {rate:.1%}" for what, rate in rates.items())
    print(f"{'ok' if passed else 'MISS':4}  {name}: {figures}", flush=True)
    return passed


def check(noise, seed):
    fleets = Fleets([noise], RUNS, seed)
    for hosts, count in FLEETS.items():
        false, held = fleets.agreeing(hosts, count)
        yield show(false <= 0.055 and held >= 0.94, f"{noise}, {hosts} hosts that agree", held=held, disagree=false)
        for name, gains in DIFFERING.items():
            held, wider, found = fleets.differing(gains, hosts, count)
            # The mean gain is that of the fleet's own hosts. A few may lack a kind of host that their like have.
            rates = {"held": held, "mean_of_their_like_held": wider, "disagree": found}
            yield show(held >= 0.94, f"{noise}, {hosts} hosts that differ ({name})", **rates)
    for name, others in UNHARMED.items():
        named, false = fleets.one_harmed(others, FLEETS[20])
        yield show(named >= 0.85 and false <= 0.055, f"{noise}, 1 of 20 harmed; {name}", named=named, another=false)


def main(seed=1):
    passed = [*check("quiet", seed), *check("busy", seed)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
