"""What `bench tune` finds, and how often it errs, by simulation: python benchmarks/search.py [RECORDING...]

It prints the tables of docs/methods/search.md, and exits 1 if a figure misses its limit. A recording is the name of one
in tests/support/noise, or the path of a CSV file like those. The default is all four.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does
sys.path.insert(0, str(Path(__file__).parents[1]))
import numpy as np
import optuna

from tests.support.searching import MAIN, NO_EFFECT, NOISES, OTHER_KINDS, REQUIREMENT, Search, luckiest, mean_outcome

RUNS, OPTUNA_RUNS, REQUIREMENT_RUNS, OTHER_RUNS = 120, 15, 30, 6  # on each recording


def table(head):
    print(f"\n| {head} |\n{'| --- ' * (head.count('|') + 1)}|")


def row(*cells, passed=True):
    print(f"| {' | '.join(cells)} |{'' if passed else ' MISSED'}", flush=True)
    return passed


def rivals(noise, seed):
    """They get the first of the problems that bench gets, at the same places in the noise."""
    seeds = range(seed * 100_000, seed * 100_000 + RUNS)
    studies = (optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=it)) for it in seeds)
    plain = np.mean([luckiest(MAIN, noise, *each) for each in zip(seeds[:OPTUNA_RUNS], studies, strict=False)], axis=0)
    return plain[0], plain[1] / plain[2], np.mean([luckiest(MAIN, noise, each)[0] for each in seeds])


def found(noises):
    table("recording | bench misses | Optuna misses | random search misses | Optuna's claim | truth covered | idle")
    form, figures = ("{:.1%}", "{:.1%}", "{:.1%}", "{:.1f}x", "{:.1%}", "{:.2f}"), []
    for seed, noise in enumerate(noises, 1):
        own, (plain, claim, chance) = mean_outcome(MAIN, [noise], RUNS, seed), rivals(noise, seed)
        figures.append((own.missed, plain, chance, claim, own.covered, own.idle))
        row(noise, *map(str.format, form, figures[-1]))
    missed, plain, chance, _, covered, idle = means = np.mean(figures, axis=0)
    passed = missed <= 0.1 and missed < min(plain, chance) and covered >= 0.94 and idle <= 1.5
    return row("mean", *map(str.format, form, means), passed=passed)


def errors(noises):
    table("case | measured | limit")
    named, within = mean_outcome(NO_EFFECT, noises, RUNS).named, mean_outcome(REQUIREMENT, noises, REQUIREMENT_RUNS)
    passed = [
        row("no setting has an effect: a winner is named", f"{named:.1%}", "5.5%", passed=named <= 0.055),
        row(
            "the best candidate misses a requirement by a fifth: the winner meets it",
            f"{within.meets:.1%}",
            "95%",
            passed=within.meets >= 0.95,
        ),
        row("there, a winner is named; the gain that is missed", f"{within.named:.0%}; {within.missed:.0%}", ""),
    ]
    for trials in (200, 1300):
        pauses = Search(replace(MAIN, trials=trials), noises[0], 1).go().pauses
        each = np.mean(pauses[-len(pauses) // 4 :])
        text = f"proposing, for each of the last quarter of {len(pauses)} trials (the longest pause)"
        passed.append(row(text, f"{1e3 * each:.1f} ms ({1e3 * max(pauses):.0f} ms)", "50 ms", passed=each < 0.05))
    return all(passed)


def other_kinds(noises):
    table("problem | a winner is named | it misses | random search misses | idle settings | truth covered")
    for name, kind in OTHER_KINDS.items():
        own = mean_outcome(kind, noises, OTHER_RUNS)
        chance = np.mean([luckiest(kind, noise, seed)[0] for noise in noises for seed in range(OTHER_RUNS)])
        is_plain = not (kind.restart or kind.failing or kind.drift)  # random search is simulated without these
        row(
            name,
            f"{own.named:.0%}",
            f"{own.missed:.0%}",
            f"{chance:.0%}" * is_plain,
            f"{own.idle:.1f}",
            f"{own.covered:.0%}",
        )
    return True


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sys.exit(0 if all([part(sys.argv[1:] or NOISES) for part in (found, errors, other_kinds)]) else 1)  # noqa: C419
