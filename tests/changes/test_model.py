"""Whatever goes wrong, and whenever: the host is as found, or bench says that it is not and the journal is whole."""

import contextlib
import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from bench.changes.context import RunContext
from bench.changes.downtime import Downtimes
from bench.changes.events import Listener
from bench.changes.folder import Holder
from bench.changes.journal import Journal
from bench.changes.reconcile import Reconciler
from bench.changes.restore import Restore, RestoreOptions
from bench.changes.taking import acquire, take_back
from bench.hosts import HostLost
from bench.knobs import Item, all_knobs
from bench.model.errors import BenchError
from bench.model.findings import Consent
from tests.support.model import SERVICES, TOKEN, Killed, ModelArguments, ModelHold, ModelKnob, Trait, World

FAULTS = ("error", "timeout", "lost", "exception", "kill", "second controller", "lease")
EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", 300))
seeded = settings(
    max_examples=EXAMPLES,
    phases=[Phase.generate],  # the hosts are small, and shrinking a failure takes minutes
    suppress_health_check=list(HealthCheck),
)


@st.composite
def hosts_and_states(draw):
    traits = {}
    for name in "abcde"[: draw(st.integers(1, 5))]:
        kind = draw(st.sampled_from(["plain", "plain", "plain", "file", "link", "restart", "reboot", *SERVICES]))
        sources = [
            it for it, trait in traits.items() if trait.kind in ("plain", "link") and not (trait.bond or trait.volatile)
        ]
        bond = (
            draw(st.sampled_from(["", "follows", "sticks", "vanishes", "appears"]))
            if sources and kind == "plain"
            else ""
        )
        traits[name] = Trait(
            kind,
            draw(st.sampled_from(sources)) if bond else "",
            bond,
            declared=bond == "vanishes" or draw(st.booleans()),
            volatile=kind == "plain" and draw(st.booleans()),
            checkable=draw(st.booleans()),
        )
    # Every setting is in some step: bench promises nothing of those that neither the scenario nor a knob names.
    names = [*draw(st.permutations(list(traits))), *draw(st.lists(st.sampled_from(list(traits)), max_size=2))]
    values = st.sampled_from(["tuned1", "tuned2", "tuned1", "found"])
    items = [
        Item(f"step{at}", "box", "model", ModelArguments(name=name, value=draw(values)))
        for at, name in enumerate(names)
    ]
    subsets = st.lists(st.booleans(), min_size=len(items), max_size=len(items))
    states = [
        [it for it, taken in zip(items, subset, strict=True) if taken]
        for subset in draw(st.lists(subsets, min_size=1, max_size=4))
    ]
    return traits, states


class Controller:
    """One bench process."""

    def __init__(self, world):
        self.context = RunContext(Listener())
        self.context.lease_seconds, self.context.signals.sleep = None, lambda _: None
        self.journal = Journal(ModelHold(world, Holder(TOKEN)), self.context)
        self.downtimes = Downtimes({"box": self.journal.host}, self.context)
        self.world = world

    def visit(self, states):
        """Returns how many states were reached."""
        found = {("box", self.world.setting(name)): value for name, value in self.world.values.items()}
        acquire(self.journal, (), self.context)
        reconciler = Reconciler({"box": self.journal}, self.downtimes, self.context, Consent, found)
        for items in states:
            try:
                reconciler.move_to(items)
            except HostLost:
                take_back(self.journal, self.context)
                reconciler.move_to(items)
            if self.journal.hold.stands:
                values, in_force = self.world.state
                wanted = {item.arguments.name: item.arguments.value for item in items}
                assert {name: (values | in_force)[name] for name in wanted} == wanted

    def restore(self):
        return Restore([self.journal], self.downtimes, self.context, RestoreOptions(lambda _: True)).run()


def play(traits, states, faults, ending="restore"):
    """Returns the number of calls that the run made."""
    try:
        return _play(traits, states, faults, ending)
    except BaseException as error:
        error.add_note(f"faults: {faults}, then {ending}")
        raise


def _play(traits, states, faults, ending):
    world = World(traits, dict(faults))
    found = world.state
    world.intruders = {
        "second controller": lambda: Controller(world).restore(),
        "lease": lambda: world.run_out_the_lease(Controller(world).journal),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(all_knobs(), "model", ModelKnob(world))
        first, left = Controller(world), ["killed"]
        with contextlib.suppress(Killed):
            with contextlib.suppress(BenchError):
                first.visit(states)
            left = first.restore()
        calls, world.faults = world.calls, {}
        if left and ending == "lease":
            world.intruders["lease"]()
        if left:
            assert world.state == found or "undo-box.sh" in world.files
            assert Controller(world).restore() == []
        assert world.state == found
        assert "undo-box.sh" not in world.files
    return calls


@seeded
@given(
    hosts_and_states(),
    st.dictionaries(st.integers(1, 80), st.sampled_from(FAULTS), max_size=3),
    st.sampled_from(["restore", "lease"]),
)
def test_any_host_any_states_and_a_few_faults(scenario, faults, ending):
    play(*scenario, faults, ending)


@settings(seeded, max_examples=EXAMPLES // 25)
@given(hosts_and_states())
def test_each_fault_at_every_call(scenario):
    for call in range(1, play(*scenario, {}) + 1):
        for fault in FAULTS:
            play(*scenario, {call: fault})
        play(*scenario, {call: "kill"}, "lease")


@seeded
@given(hosts_and_states())
def test_without_a_fault_every_possible_state_is_reached_and_the_run_restores_by_itself(scenario):
    traits, states = scenario
    world = World(traits)
    found = world.state

    def is_possible(items):
        """Each setting exists at its turn, and to the end."""
        last = {item.arguments.name: item for item in items}
        for name, item in last.items():
            source = last.get(traits[name].source)
            tuned = bool(source) and source.arguments.value != "found"
            if traits[name].bond == "vanishes" and tuned:
                return False
            first = min(items.index(each) for each in items if each.arguments.name == name)
            if traits[name].bond == "appears" and not (tuned and items.index(source) < first):
                return False
            if traits[name].bond == "vanishes" and source and item and items.index(source) > first:
                return False
        return True

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(all_knobs(), "model", ModelKnob(world))
        controller = Controller(world)
        controller.visit([*filter(is_possible, states), []])
        assert world.state == found, "the baseline is the host as found"
        assert controller.restore() == []
    assert (world.state, world.files) == (found, {})
