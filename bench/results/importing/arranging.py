"""Makes one run of many results: each load becomes a point, and its repeats the rounds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from bench.formats.base import Result
from bench.model.goal import Goal
from bench.model.loads import load_options
from bench.model.records import Measurement, RunRecord, StateRecord, TrialRecord
from bench.model.version import __version__
from bench.results.importing.batch import ImportedRun, Source
from bench.results.importing.files import printable
from bench.results.importing.repeats import Entry, each_test_once, without_side_by_side

_MOST_COPIED = 4 << 20  # characters: beyond this, only a file's first trial holds the original


def arrange(sources: Sequence[Source], label: str) -> ImportedRun:
    entries = each_test_once([entry for source in sources for entry in _entries(source)])
    if all(entry.result.started_at for entry in entries):
        entries.sort(key=lambda entry: entry.result.started_at or datetime.now(UTC))
    _name_points(entries)
    entries = without_side_by_side(entries)
    _name_points(entries)  # a sum has another load
    rounds: Counter[tuple[str, str]] = Counter()
    trials = []
    for entry in entries:
        rounds[entry.workload, entry.point] += 1
        trials.append(_trial(entry, label, rounds[entry.workload, entry.point]))
    times = [trial.started_at for trial in trials if trial.started_at]
    run = RunRecord(
        name="import",
        goal=Goal(),
        status="imported",
        # `tuned` also names the last step of any run. So the state is a step only if that is its label.
        states=[StateRecord(label, "step" if label == "tuned" else "baseline", options=_common_options(entries))],
        label=label,
        description=f"From {sources[0].name}" + (f" and {len(sources) - 1} more" if len(sources) > 1 else ""),
        bench_version=__version__,
        rounds=max(rounds.values()),
        planned_trials=len(trials),
        started_at=min(times, default=datetime.now(UTC)),
        warnings=_warnings(entries),
        sources={source.digest: source.name for source in sources},
    )
    return run, trials


def _common_options(entries: Sequence[Entry]) -> dict[str, dict[str, str]]:
    """What all iperf3 tests give alike. It names no point, but may differ from another import."""
    tests = [entry.test for entry in entries if entry.test]
    given = [{pair for pair in test.settings.items() if pair[0] != "length" or not test.rounded} for test in tests]
    common = {name: printable(value)[:80] for name, value in sorted(set.intersection(*given))} if given else {}
    return {"iperf3": common} if common else {}


def _entries(source: Source) -> Iterator[Entry]:
    raw = source.original
    copied = len(raw) * sum(map(len, source.executions)) <= _MOST_COPIED
    for execution in source.executions:
        loads = Counter(result.load for result in execution)
        seen: Counter[tuple[str, str]] = Counter()
        for result in execution:
            options = {}
            # Jobs of one execution are no repeats of each other, and nor are jobs whose loads cannot be compared.
            if loads[result.load] > 1 or "?" in result.load:
                seen[result.load, result.name] += 1
                nth = seen[result.load, result.name]
                options["job"] = "_".join(printable(result.name).split())[:80] + (f"#{nth}" if nth > 1 else "")
            yield Entry(result, source, _workload(result, source), raw, options)
            raw = raw if copied else ""


def _workload(result: Result, source: Source) -> str:
    """Requests and streams have other metrics, and logs may repeat output that is imported with them."""
    return result.tool + (
        "-logs" if source.of_logs else "-rr" if "sockets=" in result.load and result.tool == "netperf" else ""
    )


def _name_points(entries: Sequence[Entry]) -> None:
    """Points are named by the options that vary, as in a sweep."""
    by_load = defaultdict(list)
    for entry in entries:
        by_load[entry.workload, entry.result.load].append(entry)
    by_workload: dict[str, dict[Entry, dict[str, str]]] = defaultdict(dict)
    for (workload, load), alike in by_load.items():
        settings = _settings(alike)
        # What only some outputs give tells the others apart only if it varies among those.
        names = dict.fromkeys(name for each in settings for name in each)
        varied = [name for name in names if len({each[name] for each in settings if name in each}) > 1]
        one_job = len({entry.options.get("job") for entry in alike}) == 1
        for entry, own in zip(alike, settings, strict=True):
            options = load_options(load) | entry.options
            if one_job:
                options.pop("job", None)
            words = {name: "_".join(printable(own.get(name, "?")).split())[:80] for name in varied}
            by_workload[workload][entry] = options | words
    for options_of in by_workload.values():
        shown = _varying(list(options_of.values())) or ["rw", "bs"]
        for entry, options in options_of.items():
            entry.point = " ".join(f"{name}={options[name]}" for name in shown if options.get(name, "?") != "?")


def _settings(entries: Sequence[Entry]) -> list[Mapping[str, str]]:
    """iperf3's text gives the size of a datagram only to about 1%, so sizes as close as that are one."""
    tests = [entry.test for entry in entries if entry.test and entry.test.length]
    sizes = {test.length or 0: test.settings["length"] for test in sorted(tests, key=lambda test: test.rounded)}
    settings = []
    for entry in entries:
        own = entry.result.settings
        if (test := entry.test) and test.rounded and test.length and test.protocol == "udp":
            own = {**own, "length": next(name for size, name in sizes.items() if abs(size / test.length - 1) < 0.015)}
        settings.append(own)
    return settings


def _varying(options: Sequence[Mapping[str, str]]) -> list[str]:
    names = dict.fromkeys(name for each in options for name in each)
    return [name for name in names if len({each.get(name) for each in options}) > 1]


def _trial(entry: Entry, state: str, round_number: int) -> TrialRecord:
    result = entry.result
    version = printable(result.version)[:80]
    return TrialRecord(
        state=state,
        round=round_number,
        workload=entry.workload,
        point=entry.point,
        status="ok",
        measurement=Measurement(result.metrics, result.samples, "", entry.raw_output, version, "", result.warnings),
        tool=result.tool,
        load=printable(result.load),
        started_at=result.started_at,
        warmup=result.warmup,
        measure=result.measure,
    )


def _unlike_repeats(entries: Sequence[Entry]) -> Iterator[str]:
    rates = defaultdict(list)
    for entry in entries:
        if (test := entry.test) and test.rounded and "bitrate" not in test.settings:
            rates[entry.point].append((next(iter((test.sent or test.totals).values())).throughput, entry.source.name))
    return (max(own)[1] for own in rates.values() if max(own)[0] > 2 * min(own)[0])


def _warnings(entries: Sequence[Entry]) -> list[str]:
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        for text in (*entry.result.warnings, *entry.notes):
            files[text][entry.source.name] = None
    unlike = "its rate is over twice that of a repeat, and the text does not show whether -b or -l differed"
    for name in _unlike_repeats(entries):
        files[unlike][name] = None
    return [
        f"{next(iter(names))}{f' and {len(names) - 1} more' if len(names) > 1 else ''}: {text}."
        for text, names in files.items()
    ]
