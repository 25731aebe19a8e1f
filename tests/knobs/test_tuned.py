"""Against a stand-in for the daemon. tests/lab/test_tuned.py has the real one."""

import contextlib

import pytest
from pydantic import ValidationError

from bench.changes.context import RunContext
from bench.changes.downtime import Downtimes
from bench.changes.events import Listener
from bench.changes.folder import Holder, StateFolder
from bench.changes.hold import Hold
from bench.changes.journal import Journal
from bench.changes.reconcile import Reconciler
from bench.changes.restore import Restore, RestoreOptions
from bench.changes.settings import read_settings
from bench.changes.taking import acquire
from bench.knobs import Item, knob_named
from bench.model.errors import BenchError
from bench.model.findings import Consent
from bench.system.environment import _ask
from bench.system.tuned import FACT, FACT_COMMAND
from tests.support.knobs import applied, find, findings, wanted
from tests.support.tuned import DEFAULTS, PROFILES, TunedHost


@pytest.fixture
def host(tmp_path):
    return TunedHost(tmp_path / "tree")


def item(knob, given):
    return Item("step", "local", knob, knob_named(knob).arguments.model_validate(given))


@contextlib.contextmanager
def run_of(host, items, *, killed=False):
    """Gives the reconciler. A run that is killed is put back by its journal's script."""
    settings = [change.setting for each in items for change in knob_named(each.knob).find(host, each.arguments)]
    found = {place: reading.configured for place, reading in read_settings(host, settings).items()}
    context = RunContext(Listener())
    context.lease_seconds = None
    downtimes = Downtimes({"local": host}, context)
    journal = Journal(Hold(StateFolder(host, str(host.root.parent / "state")), Holder("test")), context)
    acquire(journal, settings, context)
    yield Reconciler({"local": journal}, downtimes, context, Consent, found)
    if killed:
        host.run(["sh", journal.hold.journal_path])
    else:
        assert Restore([journal], downtimes, context, RestoreOptions(lambda _: True)).run() == []


@pytest.mark.parametrize(
    ("given", "choice"),
    [
        ("fast", "fast"),
        ({"Profile": "fast"}, "fast"),
        (["guest", "fast"], "guest fast"),
        ({"profiles": "guest, fast"}, "guest fast"),
        ("Off", "off"),
        ({"profile": "none"}, "off"),
        ("auto", "auto (guest)"),
    ],
)
def test_spellings(host, given, choice):
    assert wanted(host, "tuned", given) == {"tuned profile": choice, "service tuned": "running"}


@pytest.mark.parametrize("given", ["", [], "--async", "a;b", "../x", "${f:exec:id}", "off fast", {"profil": "fast"}])
def test_what_is_no_profile_is_refused(host, given):
    with pytest.raises(ValidationError):
        find(host, "tuned", given)


def test_an_unknown_profile_and_a_missing_tuned_are_refused(host):
    with pytest.raises(BenchError, match=r"no profile 'fats'\. Did you mean 'fast'"):
        find(host, "tuned", "fats")
    host.has = lambda program: False
    with pytest.raises(BenchError, match="apt install tuned"):
        find(host, "tuned", "fast")


@pytest.mark.parametrize(
    ("start", "fact"),
    [
        ({}, "auto (guest)"),
        ({"active": "guest", "mode": "manual"}, "guest"),
        ({"mode": "manual"}, "off"),
        ({"runs": False}, "auto, stopped"),
        ({"runs": False, "active": "guest", "mode": "manual"}, "guest, stopped"),
    ],
)
def test_it_goes_back_with_what_was_set_by_hand(tmp_path, start, fact):
    host = TunedHost(tmp_path / "tree", **start)
    host.put({"/proc/sys/vm/a": "9"})
    before = host.state()
    assert _ask(host, {FACT: FACT_COMMAND}) == {FACT: fact}
    with applied(host, "tuned", "fast"):
        assert host.values() == DEFAULTS | PROFILES["fast"]
    assert host.state() == before
    if "runs" in start:
        assert "guest" not in host.text("/var/log/tuned/tuned.log")


@pytest.mark.parametrize(
    ("path", "killed"),
    [("a b, a b fast, fast, b stop", False), ("fast b", True), ("stop a, a fast stop, a fast", True)],
)
def test_other_knobs_hold_on_top_of_a_profile_on_any_path(host, path, killed):
    before = host.state()
    fast, stop = item("tuned", "fast"), item("service", {"tuned": "stopped"})
    layers = {fast: "fast", stop: ""}
    sysctls = {item("sysctl", {f"vm.{key}": "7"}): {key: "7"} for key in "ab"}
    items = dict(zip(("fast", "stop", "a", "b"), (*layers, *sysctls), strict=True))
    with run_of(host, items.values(), killed=killed) as reconciler:
        for state in ([items[name] for name in names.split()] for names in path.split(",")):
            reconciler.move_to(state)
            expected = DEFAULTS | PROFILES.get(["guest", *(layers[it] for it in state if it in layers)][-1], {})
            for each in state:
                expected |= sysctls.get(each, {})
            assert host.values() == expected
    assert host.state() == before


def test_a_value_that_stopping_tuned_took_away_is_a_change(host):
    items = [item("service", {"tuned": "stopped"}), item("sysctl", {"vm.a": "2"})]
    with run_of(host, items) as reconciler:
        reconciler.move_to(items)
        record = list(reconciler.records())[-1]
    assert (record.found, record.old, record.new, record.status) == ("2", "1", "2", "changed")


def test_a_profile_that_fails_in_part_is_noted(host):
    items = [item("tuned", "partial"), item("tuned", "fast")]
    with run_of(host, items) as reconciler:
        reconciler.move_to(items[:1])
        assert (
            "did not apply all of it: Failed to read sysctl parameter 'vm.missing'" in next(reconciler.records()).note
        )
        reconciler.move_to(items[1:])
        assert not next(reconciler.records()).note


def test_the_plan_says_what_a_run_cannot_cover_and_evaluates_nothing(host):
    marker = host.root / "evaluated"
    host.add_profile("boot", f"[b]\ntype=bootloader\ncmdline=skew_tick=1 ${{f:exec:touch:{marker}}}\n[net]\nmtu=9000")
    host.add_profile("top", "[main]\ninclude=top;boot, ${f:virt_check:a:b}\n[modules]\nkvm=+r\nbroken line")
    said = findings(host, "tuned", "top")
    starts = ("[bootloader] cmdline=skew_tick=1 ${f:exec", "[modules] kvm=+r", "drop the link", "function names")
    assert all(start in each.text for start, each in zip(starts, said, strict=True))
    assert [each.needs for each in said if each.needs or each.blocks] == [Consent.RESTARTS]
    assert not marker.exists() and findings(host, "tuned", "fast") == []
    assert "by itself already" in findings(host, "tuned", "guest")[0].text
    host.put({"/etc/tuned/active_profile": "boot"})
    assert "stay in force without it" in findings(host, "tuned", "fast")[0].text


@pytest.mark.parametrize(
    ("file", "line", "given", "cause"),
    [
        ("tuned-main.conf", "daemon = 0", "fast", "daemon = 0"),
        ("tuned-main.conf", "rollback = not_on_exit", "off", "not_on_exit"),
        ("post_loaded_profile", "partial", "off", "forget the post-loaded profile partial"),
    ],
)
def test_what_has_no_way_back_is_refused(host, file, line, given, cause):
    host.run(f"echo '{line}' >> /etc/tuned/{file}")
    (finding,) = findings(host, "tuned", given)
    assert finding.blocks and cause in finding.text


def test_starting_tuned_must_not_stop_another_service(tmp_path):
    host = TunedHost(tmp_path / "tree", runs=False)
    host.program("systemctl", 'case $* in show*) echo shutdown.target tlp.service ;; *) [ "$3" = tlp.service ] ;; esac')
    (finding,) = findings(host, "tuned", "fast")
    assert finding.blocks and "would stop tlp.service." in finding.text


def test_the_plan_says_what_stopping_tuned_does(host):
    assert "rolls back its whole profile, guest" in findings(host, "service", {"tuned": "stopped"})[0].text
    host.run("echo rollback=not_on_exit >> /etc/tuned/tuned-main.conf")
    assert "leaves the settings of guest in force" in findings(host, "service", {"tuned": "stopped"})[0].text
    host.run("/etc/init.d/tuned stop")
    assert findings(host, "service", {"tuned": "stopped"}) == []


@pytest.mark.parametrize(
    ("path", "value", "linux", "said"),
    [
        ("/proc/sys/net/core/default_qdisc", "fq", "6.1.0-9", "changes nothing on a NIC that is up"),
        ("/proc/sys/net/ipv4/tcp_adv_win_scale", "2", "6.12.3", "does nothing from Linux 6.6"),
        ("/proc/sys/net/ipv4/tcp_adv_win_scale", "2", "6.5.13", None),
        ("/sys/block/sda/queue/io_poll", "1", "6.1.0", "ignores writes"),
        ("/sys/block/sda/queue/write_cache", "write through", "6.1.0", "may lose data"),
        ("/sys/block/sda/queue/write_cache", "write back", "6.1.0", None),
    ],
)
def test_the_plan_names_a_trap(tree, path, value, linux, said):
    tree.put({path: "0", "/proc/sys/kernel/osrelease": linux})
    assert [said in each.text and not each.blocks for each in findings(tree, "file", {path: value})] == [True] * bool(
        said
    )
