import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from bench.model.errors import BenchError
from bench.model.goal import Goal, Requirement, is_named, parse_goal


@pytest.mark.parametrize(
    ("text", "unit", "limit"),
    [
        ("latency_p99 < 5ms", "us", 5000),
        ("latency_p99<1.1 ms", "us", 1100),
        ("latency_p99 <= 500µs", "us", 500),
        ("latency_p99 < 500", "us", 500),
        ("p99 < 500us", "ms", 0.5),
        ("duration < 250ms", "s", 0.25),
        ("iops >= 10k", "1/s", 10_000),
        ("transactions > 9e2 tps", "1/s", 900),
        ("throughput > 9.4Gbit/s", "bit/s", 9.4e9),
        ("bandwidth > 1 MiB/s", "B/s", 1 << 20),
        ("loss < .1%", "%", 0.1),
        ("cpu < 2", "cores", 2),
    ],
)
def test_a_limit_is_read_in_the_unit_that_was_typed(text, unit, limit):
    assert Requirement.parse(text).limit_in(unit) == limit


@pytest.mark.parametrize("text", ["", "p99", "p99 = 5", "p99 => 5", "< 5", "p99 < ", "p99 < 1,5ms", "1 < p99 < 5"])
def test_what_is_no_requirement_is_refused(text):
    with pytest.raises(ValueError, match="like latency_p99 < 5ms"):
        Requirement.parse(text)


@pytest.mark.parametrize(
    ("text", "unit"), [("a < 5MB/s", "us"), ("a < 5m", "us"), ("a < 50%", "cores"), ("a < 5ms", "")]
)
def test_a_unit_that_does_not_fit_is_refused(text, unit):
    with pytest.raises(ValueError, match="no sure unit"):
        Requirement.parse(text).limit_in(unit)


@seed(1)
@settings(max_examples=300)
@given(st.text("ap9_ .<>=-+eE015mskµ%/\n\0"), st.sampled_from(["us", "1/s", "B/s", "%", "", "widgets"]))
def test_any_text_is_refused_or_reads_the_same_when_stored(text, unit):
    try:
        requirement = Requirement.parse(text)
        assert abs(requirement.limit_in(unit)) < float("inf")
    except ValueError as error:
        assert "is not a requirement" in str(error) or "no sure unit" in str(error)
    else:
        assert Requirement.parse(requirement.text) == requirement


def test_a_flag_replaces_only_the_requirement_on_the_same_side_of_the_same_metric():
    stored = Goal("iops", "higher", "disk", ("p99 < 5ms", "p99 > 1ms", "cpu < 2"))
    assert stored.overridden(parse_goal("cpu", None, ["P99<=9ms"])) == Goal(
        "cpu", "lower", "disk", ("p99 > 1ms", "cpu < 2", "P99<=9ms")
    )
    assert stored.overridden(parse_goal()) == stored
    with pytest.raises(BenchError, match="one metric"):
        parse_goal("a", "b")


def test_a_name_may_say_whose_metric_it_means():
    names = ["p99.9", "P99.9", "disk.p99.9", "reader.p99.9", "read.p99.9", "disk.reader.read.p99.9"]
    assert all(is_named(name, "p99.9", "disk", "reader/read") for name in names)
    assert not any(is_named(name, "p99.9", "disk", "reader/read") for name in ["", "9", "writer.p99.9", "write.p99.9"])
