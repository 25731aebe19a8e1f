"""What `rounds: auto` gains, and how often it errs, by simulation: python benchmarks/short_rounds.py [RECORDING...]

It prints the tables of docs/methods/short-rounds.md, and exits 1 if a figure misses its limit. A recording is `quiet`,
`busy`, or the path of a CSV file like theirs. The default is both.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import simulation
from tests.support.simulation import TECHNOTE, Shape, World

RUNS = 400  # of each shape
LONG_RUNS = 200  # of those that take an hour or more


def widths(world):
    four, five, one = (
        simulation.median_width(each, world, RUNS) for each in (Shape(rounds=4), Shape(), Shape(budget=60))
    )
    passed = five / four <= 0.35 and one < four
    return passed, f"±{four:.1%}", f"±{five:.1%}", f"{five / four:.2f}", f"±{one:.1%}"


def errors(case, world):
    false, missed = simulation.case_rates(case, world.noise, RUNS).T
    passed = false.mean() <= 0.055 and false.max() <= 0.08 and missed.mean() <= 0.06
    return passed, case, f"{false.mean():.1%} ({false.max():.1%})", f"{1 - missed.mean():.1%}"


def technote(rounds, world):
    found = simulation.found_rate(replace(TECHNOTE, rounds=rounds), replace(world, gain=0.03, step=4), LONG_RUNS)
    return found >= 0.9 or rounds != "auto" or world.noise == "busy", str(rounds), f"{found:.1%}"


def slow_gain(minutes, world):
    seen, false = simulation.slow_effect_rates(Shape(budget=60 * minutes), world, RUNS if minutes < 60 else LONG_RUNS)
    return seen >= 0.9 and false <= 0.1, f"{minutes} min", f"{seen:.1%}", f"{false:.1%}"


TABLES = {
    "5 min, 4 rounds | 5 min, auto | ratio | 1 min, auto": [widths],
    "case | false verdicts | truth covered": [partial(errors, case) for case in simulation.CASES],
    "rounds | a 3% step found in the technote's shape": [partial(technote, rounds) for rounds in ("auto", 4)],
    "time | a slow gain estimated or warned of | warned without one": [
        partial(slow_gain, each) for each in (5, 15, 60)
    ],
}


def main(recordings):
    passed = True
    with ProcessPoolExecutor() as pool:
        tables = {
            head: [(name, pool.submit(row, World(name))) for name in recordings for row in rows]
            for head, rows in TABLES.items()
        }
        for head, rows in tables.items():
            print(f"\n| recording | {head} |\n{'| --- ' * (head.count('|') + 2)}|")
            for name, row in rows:
                is_within, *cells = row.result()
                print(f"| {name} | {' | '.join(cells)} |{'' if is_within else ' MISSED'}", flush=True)
                passed &= is_within
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["quiet", "busy"]))
