from bench.fleet.jobs import Check
from bench.fleet.plan import FleetPlan
from bench.model.checkpoint import Identity
from bench.model.findings import Consent
from bench.model.inputs import Inputs


def check(name, *, plan=("x: 1 -> 2",), needs=(), uses=(), changes=()):
    touched = {each: each for each in (name, *uses, *changes)}
    host = Identity("clone", name, f"boot of {name}", "net")
    return Check(plan, (), needs, 60, host, touched, frozenset({name, *changes}), True, False, Inputs())


def plan_of(count=12, max_failed=None, **alike):
    return FleetPlan({f"h{at}": check(f"h{at}", **alike) for at in range(count)}, 8, max_failed, has_canary=True)


def test_independent_hosts_run_side_by_side():
    plan = plan_of()
    assert (plan.parallel, plan.max_failed, list(plan.warnings())) == (8, 2, [])
    assert "A host takes about 1 min, and the fleet about 3 min." in list(plan.lines())


def test_a_scenario_that_reboots_takes_one_host_at_a_time_and_stops_at_the_first_failure():
    reboots = [(Consent.REBOOTS, "s reboots node")]
    plan = plan_of(needs=reboots)
    assert (plan.parallel, plan.max_failed, plan_of(max_failed=3, needs=reboots).max_failed) == (1, 0, 3)
    assert "Then: 11 hosts, 1 at a time, because the scenario reboots." in list(plan.lines())


def test_a_shared_server_is_said_and_one_that_is_changed_is_not_shared_at_once():
    (warning,) = plan_of(uses=["server"]).warnings()
    assert "share the host server" in warning
    assert plan_of(changes=["server"]).parallel == 1


def test_the_canary_has_the_commonest_plan():
    checks = {"odd": check("odd", plan=("x: 5 -> 2",)), "a": check("a"), "b": check("b")}
    assert FleetPlan(checks, 8, None, has_canary=True).order == ["a", "odd", "b"]
