import pytest

from bench.analysis.naming import resolve, resolve_pair
from bench.model.errors import BenchError
from bench.model.records import RunRecord, StateRecord


def runs(*descriptions):
    """Each is the states' names, then optionally the run's fields. `?name` was skipped and `+name` is a variant."""
    found = []
    for number, description in enumerate(descriptions, 1):
        names, fields = (description, {}) if isinstance(description, str) else description
        states = [
            StateRecord(
                name.lstrip("?+"),
                "baseline" if name == "baseline" else "variant" if name[0] == "+" else "step",
                skipped="declined" if name[0] == "?" else "",
            )
            for name in names.split()
        ]
        found.append(RunRecord("test", "done", states, number, **fields))
    return found


QUICK = {"quick": True}


@pytest.mark.parametrize(
    ("stored", "words", "chosen"),
    [
        (["baseline a", "baseline a"], "baseline a", "2:baseline 2:a"),
        (["baseline a", "baseline a"], "1:a 2:a", "1:a 2:a"),
        (["baseline a", "baseline a"], "1:baseline a", "1:baseline 2:a"),
        (["baseline a", "baseline b"], "baseline a", "1:baseline 1:a"),
        (["baseline a", "baseline b"], "a b", "1:a 2:b"),
        (["baseline a b ?c +v"], "baseline tuned", "1:baseline 1:b"),
        (["baseline tuned more"], "baseline tuned", "1:baseline 1:tuned"),
        (["baseline tuned", "baseline a"], "baseline tuned", "2:baseline 2:a"),
        (["baseline a", "baseline ?a"], "baseline a", "1:baseline 1:a"),
        (["baseline a", ("baseline a", QUICK)], "baseline tuned", "1:baseline 1:a"),
        ([("baseline a", QUICK), ("baseline a", QUICK)], "baseline a", "2:baseline 2:a"),
        (["baseline a", ("baseline a", QUICK)], "2:baseline 2:tuned", "2:baseline 2:a"),
        (["tuned", "before"], "before tuned", "2:before 1:tuned"),
        ([("x", {"label": "old"}), ("x", {"label": "new"})], "old new", "1:x 2:x"),
        (["baseline old", ("x", {"label": "old"})], "old x", "1:old 2:x"),
        ([("baseline a", {"label": "l"}), ("baseline a", {"label": "l"})], "l:baseline l:tuned", "2:baseline 2:a"),
        ([("baseline cpus:4", {"label": "v1:2"})], "v1:2:baseline cpus:4", "1:baseline 1:cpus:4"),
    ],
)
def test_which_states_two_words_mean(stored, words, chosen):
    assert " ".join(map(str, resolve_pair(runs(*stored), *words.split()))) == chosen


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("basline", "Did you mean 'baseline'"),
        ("1:pining", "Run 1 has no state 'pining'. Did you mean 'pinning'"),
        ("9:baseline", "There is no run '9'"),
        ("mine", "Name one as mine:STATE"),
        ("reboot", "skipped 'reboot': declined"),
        ("", "No run has a state"),
    ],
)
def test_a_word_that_means_nothing(word, message):
    with pytest.raises(BenchError, match=message):
        resolve(runs(("baseline pinning ?reboot", {"label": "mine"})), word)
