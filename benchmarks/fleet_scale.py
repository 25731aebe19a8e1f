"""Comparing and reporting a synthetic fleet of 500 members, against one of 50: python benchmarks/fleet_scale.py"""

import sys
import tempfile
from pathlib import Path

from timing import BENCH, Limits, side_by_side

from bench.store import open_store

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.stored_fleets import add_fleet


def main():
    limits = Limits()
    with tempfile.TemporaryDirectory() as folder:
        for size in (500, 50):
            costs = {f"node{at}.example.com": 0.8 if at % 25 else 1.2 for at in range(size)}
            with open_store(Path(folder, f"{size}.db"), create=True) as store:
                add_fleet(store, costs, rounds=20, noise=0.1)
        for words in ("compare web:baseline web:tuned", "report web", "report web --redact"):
            commands = ([BENCH, *words.split(), "--db", f"{size}.db"] for size in (500, 50))
            limits.check_ratio(f"bench {words}, 500 members against 50", *side_by_side(*commands, folder, 2), 10)
    return limits.missed


if __name__ == "__main__":
    sys.exit(main())
