"""The error rates and the power of `bench compare`, by simulation: python benchmarks/calibration.py [SEED]

It prints the tables of docs/methods/error-rates.md, and exits 1 if a rate misses its limit.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import calibration

RUNS = 3000  # of each shape
CLUSTER_RUNS = 2000
CLUSTER_TRIALS = (10, 30, 100)


def error_table(cases, seed):
    print(
        "\n| noise | false headline | any false point | headline covered | all points covered |"
        + "\n"
        + "| --- " * 5
        + "|"
    )
    for name, case in cases.items():
        rates = calibration.error_rates(case, RUNS, seed)
        pooled, worst = rates.mean(axis=0), rates.max(axis=0)
        false = (f"{pooled[index]:.1%} ({worst[index]:.1%})" for index in (0, 1))
        yield row(calibration.within_limits(rates), name, *false, *(f"{1 - missed:.1%}" for missed in pooled[2:]))


def power_table(seed):
    print("\n| true change | found | at least |\n| --- | --- | --- |")
    for name, (noise, shape, change, which, least) in calibration.POWER.items():
        found = calibration.found_rates(noise, shape, change, 10 * RUNS, seed)[which]
        yield row(found >= least, name, f"{found:.1%}", f"{least:.0%}")


def cluster_tables(seed):
    print(
        f"\n| one hump, called clustered | {' | '.join(f'{n} trials' for n in CLUSTER_TRIALS)} |\n" + "| --- " * 4 + "|"
    )
    for name, noise in calibration.ONE_HUMP.items():
        rates = [calibration.clustered_rate(noise, trials, CLUSTER_RUNS, seed) for trials in CLUSTER_TRIALS]
        yield row(max(rates) <= 0.05, name, *(f"{rate:.1%}" for rate in rates))
    print("\n| spread within each of three clusters | found in 30 trials |\n| --- | --- |")
    for spread in (0.01, 0.02, 0.03):
        found = calibration.three_clusters_rate(spread, CLUSTER_RUNS, seed)
        yield row(found >= 0.85, f"{spread:.0%}", f"{found:.1%}")


def row(passed, *cells):
    print(f"| {' | '.join(cells)} |{'' if passed else ' MISSED'}", flush=True)
    return passed


def main(seed=1):
    passed = [
        *error_table(calibration.CASES, seed),
        *error_table(calibration.HARDER_CASES, seed),
        *power_table(seed),
        *cluster_tables(seed),
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
