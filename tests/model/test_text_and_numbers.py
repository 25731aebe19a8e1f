"""The small parsers that everything shares."""

import random
import subprocess
from pathlib import Path

import pytest

from bench.hosts.shelltext import with_values
from bench.model.cpusets import format_cpu_list, format_cpu_mask, parse_cpu_list, parse_cpu_mask
from bench.model.quantities import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("printf %s $v", "{}"),
        ('printf %s "<$v>"', "<{}>"),
        ("printf %s '<${v}>'", "<{}>"),
        ('printf %s "$(printf %s $v)"', "{}"),
        ('printf %s "it\'s $v"', "it's {}"),
        ("# it's\nprintf %s $v", "{}"),
        ("cat <<END\nit's $v\nEND\nprintf %s $v", "it's {0}\n{0}"),
        ("vv=own; printf %s \\$v $vv $v", "$vown{}"),
    ],
)
def test_a_value_stays_data_wherever_it_stands(text, printed):
    shuffler = random.Random(text)
    for _ in range(10):
        value = "".join(shuffler.choices([*"'\" ;\\*$`(){}", "$(touch ran)", "x"], k=8))
        done = subprocess.run(["sh", "-c", with_values(text, {"v": value})], capture_output=True, text=True)
        assert done.stdout == printed.format(value)
    assert not Path("ran").exists()


def test_cpu_sets_survive_both_spellings():
    shuffler = random.Random(1)
    for _ in range(200):
        cpus = sorted(shuffler.sample(range(300), shuffler.randint(0, 80)))
        assert parse_cpu_list(format_cpu_list(cpus)) == parse_cpu_mask(format_cpu_mask(cpus)) == cpus
    assert format_cpu_mask([1, 32]) == "1,00000002"
    assert format_cpu_mask([71]) == "80,00000000,00000000"


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("500ms", 0.5), ("5M", 300), ("1h 30m", 5400), (".5s", 0.5)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "5x", "1e3", "nan", "1,5s"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


def test_durations_are_shown_in_two_units():
    assert [format_duration(each) for each in (1.5, 59.6, 300, 3599.6, 252_000)] == [
        "1.5 s",
        "1 min",
        "5 min",
        "1 h",
        "2 d 22 h",
    ]
