"""Makes one run of many results: each load becomes a point, and its repeats the rounds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from bench.formats.base import Result
from bench.model.loads import load_options
from bench.model.records import Measurement, RunRecord, StateRecord, TrialRecord
from bench.model.version import __version__
from bench.results.importing.batch import ImportedRun, Source
from bench.results.importing.files import printable

_MOST_COPIED = 4 << 20  # characters: beyond this, only a file's first trial holds the original


@dataclass
class _Entry:
    result: Result
    source: Source
    workload: str
    raw_output: str
    options: dict[str, str]  # all that sets its point apart
    point: str = ""


def arrange(sources: Sequence[Source], label: str) -> ImportedRun:
    entries = [entry for source in sources for entry in _entries(source)]
    if all(entry.result.started_at for entry in entries):
        entries.sort(key=lambda entry: entry.result.started_at or datetime.now(UTC))
    by_workload = defaultdict(list)
    for entry in entries:
        by_workload[entry.workload].append(entry)
    for own in by_workload.values():
        _name_points(own)
    rounds: Counter[tuple[str, str]] = Counter()
    trials = []
    for entry in entries:
        rounds[entry.workload, entry.point] += 1
        trials.append(_trial(entry, label, rounds[entry.workload, entry.point]))
    times = [trial.started_at for trial in trials if trial.started_at]
    run = RunRecord(
        name="import",
        status="imported",
        # `tuned` also names the last step of any run. So the state is a step only if that is its label.
        states=[StateRecord(label, "step" if label == "tuned" else "baseline")],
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


def _entries(source: Source) -> Iterator[_Entry]:
    raw = source.original
    copied = len(raw) * sum(map(len, source.executions)) <= _MOST_COPIED
    for execution in source.executions:
        loads = Counter(result.load for result in execution)
        seen: Counter[tuple[str, str]] = Counter()
        for result in execution:
            options = load_options(result.load)
            # Jobs of one execution are no repeats of each other, and nor are jobs whose loads cannot be compared.
            if loads[result.load] > 1 or "?" in result.load:
                seen[result.load, result.name] += 1
                nth = seen[result.load, result.name]
                options["job"] = "_".join(printable(result.name).split())[:80] + (f"#{nth}" if nth > 1 else "")
            yield _Entry(result, source, _workload(result, source), raw, options)
            raw = raw if copied else ""


def _workload(result: Result, source: Source) -> str:
    """Requests and streams have other metrics, and logs may repeat output that is imported with them."""
    return result.tool + (
        "-logs" if source.of_logs else "-rr" if "sockets=" in result.load and result.tool == "netperf" else ""
    )


def _name_points(entries: Sequence[_Entry]) -> None:
    """Points are named by the options that vary, as in a sweep."""
    by_load = defaultdict(list)
    for entry in entries:
        by_load[entry.result.load].append(entry)
    for alike in by_load.values():
        for name in alike[0].result.settings:
            values = [entry.result.settings.get(name) for entry in alike]
            if None not in values and len(set(values)) > 1:
                for entry in alike:
                    entry.options[name] = "_".join(printable(entry.result.settings[name]).split())[:80]
        if len({entry.options.get("job") for entry in alike}) == 1:
            for entry in alike:
                entry.options.pop("job", None)
    shown = _varying([entry.options for entry in entries]) or ["rw", "bs"]
    for entry in entries:
        known = {name: value for name, value in entry.options.items() if value != "?"}
        entry.point = " ".join(f"{name}={known[name]}" for name in shown if name in known)


def _varying(options: Sequence[Mapping[str, str]]) -> list[str]:
    names = dict.fromkeys(name for each in options for name in each)
    return [name for name in names if len({each.get(name) for each in options}) > 1]


def _trial(entry: _Entry, state: str, round_number: int) -> TrialRecord:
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


def _warnings(entries: Sequence[_Entry]) -> list[str]:
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        for text in entry.result.warnings:
            files[text][entry.source.name] = None
    return [
        f"{next(iter(names))}{f' and {len(names) - 1} more' if len(names) > 1 else ''}: {text}."
        for text, names in files.items()
    ]
