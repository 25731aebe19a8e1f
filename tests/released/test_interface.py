"""Every name of release 0.1.0 is still there. More may be added."""

import json
import re
from importlib.metadata import Distribution
from pathlib import Path

import pytest

import bench
from tests.released import surface
from tests.released.machine import DATABASE, HERE, MADE, Machine

RELEASED = json.loads((MADE / "interface.json").read_text())
UNKNOWN = "zzqq"
WORKLOAD = {"tool": "command", "run": "true"}
PLACES = {
    "the scenario": lambda keys: keys,
    "var v": lambda keys: {"vars": {"v": keys}},
    "host h": lambda keys: {"hosts": {"h": keys}},
    "baseline": lambda keys: {"baseline": keys},
    "telemetry": lambda keys: {"telemetry": keys},
    "a step": lambda keys: {"steps": [keys]},
    "a variant": lambda keys: {"variants": [keys]},
    "a reference": lambda keys: {"references": [keys]},
    "a role": lambda keys: {"discover": [{"cpus": {"roles": {"r": keys}}}]},
    "a workload": lambda keys: {"workloads": {"w": {**keys, **WORKLOAD}}},
}


@pytest.fixture
def complaints(bench_here):
    """What `bench plan` says against a scenario with these sections. Each has a fault, and names no other host."""

    def plan(sections):
        Path("probe.yaml").write_text(json.dumps({"name": "probe", "workloads": {"w": WORKLOAD}, **sections}))
        return bench_here("plan", "probe.yaml", code=2).stderr

    return plan


@pytest.fixture
def lost(complaints):
    """The names that get the complaint which an unknown name gets in their place, however that is worded."""

    def find(names, scenario_with):
        complaint = re.search(rf"\S+ \S*{UNKNOWN}\S*( \w+ \w+ \w+)?", complaints(scenario_with([UNKNOWN])))[0]
        said = {name: complaints(scenario_with([name, UNKNOWN])) for name in names}
        assert all(complaint in text for text in said.values()), said
        return [name for name in names if complaint.replace(UNKNOWN, name) in said[name]]

    return find


@pytest.fixture(scope="module", params=["database", "pack"])
def database(request, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("machine"))
    if request.param == "pack":
        machine.bench("import", MADE / "finished.benchpack")
    else:
        machine.load("finished").bench("list")
    return machine.folder / DATABASE


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_flags(bench_here, command):
    for flag, takes in RELEASED["flags"][command].items():
        # `--help` ends the command once all its words are parsed.
        said = bench_here(*command.split(), "--help", flag, *takes[:1]).stdout
        assert [choice for choice in takes if choice != "VALUE" and choice not in said] == []
    bench_here(*command.split(), "--help", f"--{UNKNOWN}", code=2)


@pytest.mark.parametrize("place", RELEASED["scenario keys"])
def test_scenario_keys(lost, place):
    def scenario_with(keys):
        sections = PLACES[place](dict.fromkeys(keys, "1" if place == "a workload" else None))
        return {name: value for name, value in sections.items() if value or name not in ("name", "workloads")}

    assert lost(RELEASED["scenario keys"][place], scenario_with) == []


@pytest.mark.parametrize("knob", RELEASED["knobs"])
def test_knobs(bench_here, knob):
    words = re.findall(r"[\w-]+", bench_here("knobs", knob).stdout)
    assert [name for name in RELEASED["knobs"][knob] if name not in words] == []


@pytest.mark.parametrize("tool", RELEASED["tools"])
def test_tools(lost, tool):
    def scenario_with(options):
        return {"workloads": {"w": {"tool": tool, **dict.fromkeys(options, "local")}}}

    assert lost(RELEASED["tools"][tool], scenario_with) == []


@pytest.mark.parametrize("finder", RELEASED["finders"])
def test_finders(lost, finder):
    assert lost(RELEASED["finders"][finder], lambda keys: {"discover": [{finder: dict.fromkeys(keys, "1")}]}) == []


def test_offers(lost):
    assert lost(RELEASED["offers"], lambda offers: {"vars": {name: {"offer": name} for name in offers}}) == []


def test_entry_point_groups(tmp_path):
    plugin = Distribution.at(HERE / "plugin/released_plugin-1.dist-info")
    assert plugin.entry_points.groups == set(RELEASED["entry-point groups"])
    machine = Machine(tmp_path / "machine").load("paused")
    machine.bench("restore")
    assert "conf" in machine.bench("plan", "paused.yaml")


def test_exit_codes():
    assert bench.BenchError.exit_code == 2
    assert set(RELEASED["exit codes"]) <= set(type(bench.BenchError.exit_code))


def missing(released, now):
    return [f"{name}: {each}" for name, own in released.items() for each in own if each not in now.get(name, ())]


def test_views(database):
    assert missing(RELEASED["views"], surface.views(database)) == []


def test_what_results_returns(database):
    with bench.open_results(database) as results:
        assert missing(RELEASED["returned"], surface.returned(results)) == []


def takes_the_same_calls(old, new):
    positional = [each for each in old if each[0] not in ":*"]
    added = [each for each in new if each not in old and f":{each}" not in old]
    return (
        new[: len(positional)] == positional
        and all(each in new or each.removeprefix(":") in new for each in old)
        and all("=" in each or each[0] == "*" for each in added)
    )


def test_python_names(database):
    with bench.open_results(database) as results:
        now = surface.python_names(results)
    assert [name for name in RELEASED["python"] if name not in now] == []
    for name, old in RELEASED["python"].items():
        assert takes_the_same_calls(old, now[name]) if isinstance(old, list) else old in (None, now[name]), name


def test_a_plugin_has_no_more_methods_to_write():
    assert missing(surface.abstract_methods(), RELEASED["abstract methods"]) == []
