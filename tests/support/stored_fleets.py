"""Seeded synthetic fleets, for tests and benchmarks. Nothing here was measured."""

import uuid

from bench.model.fleet import FleetRecord, Member
from bench.store import fleets
from tests.support.runs import make_run


def add_fleet(store, costs, *, label="web", absent=None, facts=None, own=None, **choices):
    """`costs` has, by member, the true cost of `tuned` or of each state, as in `make_run`.

    `absent` has the problems of members without a run. `facts` and `own`, which are more choices, are by member.
    """
    members = [*map(Member, costs), *(Member(name, problem=why) for name, why in (absent or {}).items())]
    fleet = FleetRecord(uuid.uuid4().hex, label, "synthetic", members)
    fleets.add(store, fleet)
    store.add_runs(
        make_run(
            cost if isinstance(cost, dict) else {"baseline": 1.0, "tuned": cost},
            **{"rounds": 6, "seed": seed, "label": label, "fleet": fleet.uid, "member": name}
            | {"environment": {"local": {"facts": {"kernel": "6.8.0", **(facts or {}).get(name, {})}}}}
            | choices
            | (own or {}).get(name, {}),
        )
        for seed, (name, cost) in enumerate(costs.items())
    )
    return fleet
