"""What is asked and shown on a terminal."""

import os
import pty
import select

from tests.support.bed import stored_run


def converse(bed, arguments, answers):
    """Answer each (prompt, reply) in turn. Returns the exit code and all that was shown."""
    ours, theirs = pty.openpty()
    process = bed.start_on(theirs, *arguments)
    os.close(theirs)
    shown, answered, waiting = b"", 0, list(answers)
    while select.select([ours], [], [], 120)[0]:
        try:
            shown += os.read(ours, 4096)
        except OSError:
            break
        if waiting and waiting[0][0].encode() in shown[answered:]:
            os.write(ours, waiting.pop(0)[1].encode() + b"\n")
            answered = len(shown)
    os.close(ours)
    assert not waiting, shown.decode()
    return process.wait(), shown.decode()


def test_a_missing_var_is_asked_for_and_saved_and_a_declined_run_changes_nothing(bed, bench_here):
    path = bed.scenario(vars={"level": {"about": "How high"}}, steps=[bed.step("up", a="$level")])
    said = bench_here("run", path, code=2).stderr
    assert "How high" in said
    assert "--set level=LEVEL" in said
    code, shown = converse(bed, ["run", path], [("level: ", "7"), ("Apply these changes?", "n")])
    assert (code, bed.events) == (2, [])
    assert "1 -> 7" in shown
    assert "1 -> 7" in bench_here("plan", path).stdout


def test_a_step_whose_consent_is_declined_is_skipped_and_the_bar_shows_progress(bed):
    target = bed.folder / "mine"
    target.write_bytes(data := os.urandom(1 << 20))
    path = bed.scenario(
        workloads={"disk": {"tool": "fio", "filename": str(target), "rw": "read"}},
        measure=0.3,
        steps=[bed.step("up", a=2), {"name": "scribble", "with": {"disk": {"rw": "write"}}}],
    )
    code, shown = converse(bed, ["run", path], [("Allow writes?", "n"), ("Apply these changes?", "y")])
    assert code == 0, shown
    assert "1/2 trials" in shown
    assert "last: baseline" in shown
    assert stored_run().states[-1].skipped == "writes were not allowed"
    assert target.read_bytes() == data


def test_a_run_of_days_offers_two_hours(bed):
    path = bed.scenario(measure="6h", rounds=4)
    code, shown = converse(bed, ["run", path], [("Take two hours", "y"), ("Apply these changes?", "n")])
    assert (code, bed.events) == (2, [])
    assert "As many short rounds" in shown and "about 2 h" in shown
    code, shown = converse(bed, ["run", path], [("Take two hours", "n"), ("Apply these changes?", "n")])
    assert "As many short rounds" not in shown
