"""A change may take a setting away, as fewer channels do with a queue's masks. It comes back with a default."""

from pathlib import Path

from bench.knobs import all_knobs
from bench.plugin import Arguments, Change, Knob, Reading, Setting
from tests.support.bed import stored_trials


class Queues(Knob):
    name = "queues"
    arguments = Arguments
    needs_root = False

    def find(self, host, arguments):
        mask = [Change(Setting(self.name, "mask", transient=True), None)] if Path("mask").exists() else []
        return [Change(Setting(self.name, "count"), "1"), *mask]

    def read(self, host, settings):
        return {each: Reading(Path(each.key).read_text()) for each in settings if Path(each.key).exists()}

    def write_command(self, setting, value):
        effect = {"1": "rm -f mask", "2": "printf 0 > mask"}[value] if setting.key == "count" else ":"
        return f"printf {value} > {setting.key}; {effect}"


def test_a_setting_that_a_change_took_away_gets_its_old_value_when_it_is_back(bed, bench_here, monkeypatch):
    monkeypatch.setitem(all_knobs(), "queues", Queues())
    Path("count").write_text("2")
    Path("mask").write_text("3")
    workloads = {"w": {"tool": "command", "run": 'echo "{\\"iops\\": $(cat mask || echo 9)}"'}}
    steps = [{"name": "fewer", "apply": [{"queues": {}}]}, bed.step("more", a=2)]
    bench_here("run", bed.scenario(workloads=workloads, steps=steps, rounds=2), "--yes")
    assert [each.measurement.metrics[0].value for each in stored_trials() if each.state == "baseline"] == [3, 3]
    assert (Path("count").read_text(), Path("mask").read_text()) == ("2", "3")
