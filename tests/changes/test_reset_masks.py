"""A change of channels resets the XPS masks, and a later step sets them. Here `a` and `b` stand for the two."""

from dataclasses import replace

from bench.knobs import knob_named


def test_a_state_gets_back_what_its_driver_chose_and_the_host_what_it_had(bed, bench_here, monkeypatch):
    knob = knob_named("command")
    find, masks = knob.find, knob.arguments.model_validate(bed.setting("b", 0)["command"])

    def find_with_masks(host, arguments):
        disturbed = [replace(change, value=None) for change in find(host, masks)]
        return [*find(host, arguments), *(disturbed if arguments.value == "2" else ())]

    monkeypatch.setattr(knob, "find", find_with_masks)
    bed.on("after a=2", "printf 7 > b")
    scenario = bed.scenario(steps=[bed.step("channels", a=2)], variants=[bed.step("xps", b=9), bed.step("again", a=2)])
    bench_here("run", scenario, "--yes")

    events = (bed.folder / "events").read_text().splitlines()
    assert [event for event in events if "trial" in event] == ["trial 1 1", "trial 2 7", "trial 2 9", "trial 2 7"]
    assert [(bed.folder / name).read_text() for name in "ab"] == ["1", "1"]
