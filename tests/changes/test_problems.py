"""A reading with a problem has the right value, and still counts as neither in place nor restored."""

from bench.changes import decide
from bench.changes.entries import Entry, Status
from bench.knobs import Change, Item, Reading, Setting

SETTING = Setting("mtu", "eth0 mtu")


def test_it_is_not_restored():
    entry = Entry(SETTING, Status.WRITTEN, "1", "1")
    assert decide.is_back(entry, "1", Reading("1"))
    assert not decide.is_back(entry, "1", Reading("1", owner="a daemon", problem="it is broken"), tried=True)


def test_it_is_written_again():
    item, changes = Item("step", "local", "mtu", None), [Change(SETTING, "1")]
    aim = decide.Aim.of({item: changes}, {})
    for problem, due in (("", []), ("it is broken", changes)):
        assert decide.next_writes(item, changes, aim, {("local", SETTING): Reading("1", problem=problem)}) == due
