"""Hides users' free values, names and addresses in results as they leave the store.

Everything in a report is made from what the store returns, so nothing downstream can leak what is hidden here.
A value is hidden unless it is plainly harmless. A message keeps only the words that bench uses itself.
Names and descriptions are kept, without the private words in them, and are listed for the user to read.
"""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, cast

import pandas as pd

from bench.model.goal import Goal, Requirement
from bench.model.inputs import Inputs
from bench.model.metrics import METRICS, in_section, split_direction
from bench.model.records import RunRecord, SearchRecord, SettingRecord, StateRecord, TrialRecord
from bench.model.secrets import is_named_like_a_password
from bench.report.harmless import WORD, is_harmless, is_own
from bench.report.redact_scenario import redacted_scenario
from bench.report.stand_ins import StandIns, host_words
from bench.results.fleets import Fleet, find_fleet, runs_named
from bench.store import RunName, Store

_HIDDEN = "[hidden]"
_READS = ("run_records", "summaries", "runs", "attempts", "trial_ids", "trial", "trials", "samples", "telemetry")
_OWN_FIELDS = {"status", "kind", "tool", "load", "unit", "better", "knob", "consents", "bench_version"}
_MESSAGES = {"reason", "error", "warnings", "skipped", "note", "restart", "raw_output", "command", "text", "remedy"}
_LISTED = {
    "name": "names",
    "label": "names",
    "tags": "names",
    "workload": "workloads",
    "point": "points",
    "metric": "metrics",
    "description": "descriptions",
    "notes": "notes",
    "unit": "units",
    "tool": "tools",
}
_HOST_OPTIONS = ("host", "client", "server")
_SHELL_TEXT = ("run", "before_trial", "get", "set", "undo", "restart", "ready")
_BUILT_COMMANDS = ("fio", "iperf3", "tcp_rr")
_MAKERS_FACT = re.compile(
    r"machine|BIOS|CPU.*|microcode|operating system|kernel|virtualisation|mitigations|idle .*|TCP .*|fio|iperf3|QEMU"
    r"|pgbench|.* (?:driver|firmware|link|PCIe)"
)
_KERNEL_PATH = re.compile(r"/(?:sys|proc)/\S*")
_SYSCTL = re.compile(r"(?:net|vm|kernel|fs|sunrpc)(?:\.(?!conf\.|neigh\.)[a-z0-9_]+)+")
_PATH = re.compile(r"""(?<![\w/})\]])(?:~|\.\.?)?/(?!sys/|proc/|dev/)[\w.][^\s'"`;,()]*(?<![.:])""")


class Redactor:
    def __init__(
        self,
        runs: Sequence[RunRecord],
        others: Sequence[RunRecord] = (),
        directions: Sequence[str] = (),
        members: Sequence[str] = (),
    ) -> None:
        """Stand-ins are numbered in the order of `runs`, whatever is asked for first.

        `directions` are those of their trials. They have the sections' names, which a goal or a description may use.
        `members` are the names of a fleet's hosts that have no run.
        """
        self._kinds: dict[str, str] = {}  # the hidden values and their words, to be looked for in other texts
        self._swept: dict[str, str] = {}  # by `option=value`: where it is from
        self._numbers: set[str] = set()  # long ones inside hidden values, which a program may repeat
        self._stand_ins = StandIns({})
        self._hidden: dict[str, dict[str, None]] = defaultdict(dict)
        self._kept: dict[str, dict[str, None]] = defaultdict(dict)
        self._rules: dict[type, Callable[[Any], dict[str, Any]]] = {
            RunRecord: self._of_run,
            StateRecord: self._of_state,
            SettingRecord: self._of_setting,
            SearchRecord: self._of_search,
            TrialRecord: self._of_trial,
            Goal: self._of_goal,
        }
        self._scenario = cache(partial(redacted_scenario, rules=self))  # many runs share one
        # A first pass learns the values, since one may occur in a text that comes before it.
        self.clean([*runs, *others])
        self.clean(directions, "direction")
        self.clean(members, "member")
        kinds = dict(self._kinds)
        kinds |= {word: kind for run in reversed([*runs, *others]) for word, kind in host_words(run)}
        self._stand_ins = StandIns(kinds)
        self._scenario.cache_clear()
        self._hidden.clear()
        self._kept.clear()
        self.clean(runs)

    def listing(self) -> list[str]:
        """What has been hidden and kept so far. It names no hidden value, so it may go into a public log."""

        listed: set[str] = set()
        hidden = []
        for where, stand_ins in sorted(self._hidden.items(), key=lambda pair: pair[0] == "the scenario"):
            if new := [each for each in stand_ins if where != "the scenario" or each not in listed]:
                hidden.append(f"  {where}: {', '.join(new)}")
            listed.update(new)
        return [
            "Hidden:",
            *hidden,
            "  everywhere: the hosts' names, addresses and serial numbers, and the scenario's comments",
            "  in warnings, errors and the tools' commands: paths, and words that are not bench's own",
            "Kept, so read this before you publish:",
            *(f"  {what}: {', '.join(texts)}" for what, texts in self._kept.items()),
        ]

    def text(self, text: str) -> str:
        return self._stand_ins.put_into(text)

    def kept(self, text: str, what: str) -> str:
        return self._listed(self.text(text), what)

    def _listed(self, shown: str, what: str) -> str:
        if shown.strip() and shown not in METRICS:
            words = " ".join(shown.split())
            self._kept[what][f'"{words}"' if " " in words or "," in words else words] = None
        return shown

    def host(self, name: str) -> str:
        """The scenario's name for a host is often the real one."""
        return self.kept(name, "hosts") if is_own(name) and name.isalpha() else self._hide(name, "host", "hosts")

    def value(self, value: Any, name: str, where: str) -> Any:
        """A free value, or a list of them. `name` is its var, option or key, and `where` is for the listing."""
        if isinstance(value, list | tuple):
            return type(value)(self.value(each, name, where) for each in value)
        if value is None:
            return None
        text = str(value)
        if is_harmless(text, name) and self.text(text) == text:
            if not re.fullmatch(r"[\d\W]*", text):
                self.kept(text, "plain values")
            return value
        if name in (*_SHELL_TEXT, "match"):
            return self._hide(text, "pattern" if name == "match" else "command", where)
        if _KERNEL_PATH.fullmatch(text):
            return self.key(text, where)
        return self._hide(text, "path" if re.match(r"[~.]*/", text) else "value", where, name)

    def key(self, text: str, where: str) -> str:
        """The name of a setting, an option or a device: it keeps the words that are known."""
        if _SYSCTL.fullmatch(text):
            return self.kept(text, "sysctls")
        return self._known_words(text, lambda word, kind: self._hide(word, kind, where))

    def message(self, text: str) -> str:
        """Text that bench put together, from its own words and whatever a host or a program said."""
        return self._known_words(text, lambda word, kind: _HIDDEN)

    def _known_words(self, text: str, hide: Callable[[str, str], str]) -> str:
        def shown(word: re.Match[str]) -> str:
            is_known = (is_own(word[0]) or word[0] in names) and word[0] not in self._numbers
            return word[0] if is_known else hide(word[0], "word")

        kept = (self._kept.get(what, ()) for what in ("states", "workloads", "vars", "metrics", "sysctls", "settings"))
        names = {word for texts in kept for each in texts for word in WORD.findall(each)}
        whole = self._kinds.get(text) == "path"
        text = _PATH.sub(lambda path: hide(path[0], "path"), self.text(text)) if not whole else hide(text, "path")
        return WORD.sub(shown, text)

    def _hide(self, text: str, kind: str, where: str, name: str = "") -> str:
        text = text.lower() if kind == "word" else text  # a goal or an option may spell a section either way
        # Alone, one of bench's own words or a small number says nothing, and other texts need it.
        is_common = text in METRICS or (is_own(text) and WORD.fullmatch(text) and not re.search(r"[a-z]\d", text))
        if text not in self._kinds and (not is_common or (is_named_like_a_password(name) and len(text) > 3)):
            self._kinds[text] = kind
            self._numbers.update(re.findall(r"\d{5,}", text))
            # Its words may occur alone, as a host's short name does. Those of a long text are mostly common ones.
            is_long = kind in ("command", "pattern", "file") or (kind != "path" and len(text.split()) > 3)
            for word in WORD.findall(text):
                if len(word) > 2 and not is_own(word) and not (is_long and word.isalpha()):
                    self._kinds.setdefault(word.lower(), "word")
        shown = self._stand_ins.of(text, kind)
        self._hidden[where][shown] = None
        return shown

    def clean(self, value: Any, field: str = "") -> Any:
        """A redacted copy of a record, a frame or plain data."""
        if isinstance(value, str):
            return self._clean_text(value, field)
        if isinstance(value, pd.DataFrame):
            return self._clean_frame(value)
        if isinstance(value, Mapping):
            return {
                self._clean_text(key, "kind") if isinstance(key, str) else key: self.clean(
                    item, "kind" if key == "status" else field
                )
                for key, item in value.items()
            }
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(self.clean, value, value._fields))
        if isinstance(value, list | tuple):
            return type(value)(self.clean(each, field) for each in value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            special = self._rules.get(type(value), lambda record: {})(value)
            names = (each.name for each in dataclasses.fields(value) if each.name not in special)
            return dataclasses.replace(
                value, **special, **{name: self.clean(getattr(value, name), name) for name in names}
            )
        return value

    def _clean_text(self, text: str, field: str) -> str:
        if field == "direction":
            section, plain = split_direction(text)
            return in_section(self._section(section), self._own_words(plain))
        if field == "load" and text.startswith("sections="):
            return self._own_words(re.sub(r"(?<= ).+?(?=\.\w+=)", lambda name: self._section(name[0]), text))
        if field == "member":
            return self._hide(text, "host", "the inventory")
        if not text or (field in _OWN_FIELDS and is_own(text)):
            return text
        if field in _MESSAGES:
            return self.message(text)
        if field == "host":
            return self.host(text)
        if field == "device":
            return self.key(text, "devices")
        if field == "point":
            return self._point(text)
        return self.kept(text, _LISTED[field]) if field in _LISTED else self.text(text)

    def _point(self, text: str) -> str:
        """A swept value may be too short or too common to be looked for alone."""
        pairs = [pair for pair in sorted(self._swept, key=len, reverse=True) if pair in text]
        parts = re.split(rf"(?<!\S)({'|'.join(map(re.escape, pairs)) or '(?!)'})(?!\S)", text)
        for at, part in enumerate(parts):
            if at % 2:
                option, _, value = part.partition("=")
                parts[at] = f"{self.option_name(option)}={self.value(value, option, self._swept[part])}"
            else:
                parts[at] = self.kept(part, "points")
        return "".join(parts)

    def _clean_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        cleaned = frame.copy()
        for column in frame.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]).columns:
            field = "kind" if column == "name" and "device" in frame else column  # a counter's name is bench's own
            shown = {value: self.clean(value, field) for value in frame[column].dropna().unique()}
            cleaned[column] = frame[column].map(shown.get, na_action="ignore")
        own_metrics = frame.select_dtypes("float").columns.difference(["at", "value", "warmup", "measure"])
        return cleaned.rename(columns={name: self.text(name) for name in own_metrics})

    def _of_run(self, run: RunRecord) -> dict[str, Any]:
        hosts = {name: self.host(name) for name in run.environment}
        self.clean([found.get("private", ()) for found in run.environment.values()])  # they get the first numbers
        origin = run.description.removeprefix("From ") if run.status == "imported" else run.description
        return {
            # An import describes itself by its paths.
            "description": self.kept(origin, "descriptions")
            if origin == run.description
            else f"From {self._hide(origin, 'file', 'imported files')}",
            "vars": {
                (shown := self.kept(name, "vars")): self._option(value, name, f"var {shown}", hosts)
                for name, value in run.vars.items()
            },
            "states": self.clean(run.states),
            "scenario_text": self._scenario(run.scenario_text),
            "environment": {
                hosts[name]: self._environment(hosts[name], found) for name, found in run.environment.items()
            },
            "sources": {digest: self._hide(name, "file", "imported files") for digest, name in run.sources.items()},
            "metrics": {
                self.text(workload): {self.kept(name, "metrics"): self.clean(each) for name, each in declared.items()}
                for workload, declared in run.metrics.items()
            },
            "inputs": Inputs(),
            "owner": None,
            "checkpoint": None,
        }

    def _of_goal(self, goal: Goal) -> dict[str, Any]:
        """It must judge as before, so its limits stay and its names change as those in the results do."""

        def named(name: str) -> str:
            return ".".join(map(self.text, name.split(".") if name in self._kinds else [name]))  # a var may hold it all

        def required(each: Requirement) -> str:
            limit = each.text.removeprefix(each.name).removesuffix(each.unit)
            return self._listed(named(each.name) + limit + self.clean(each.unit, "unit"), "goals")

        return {"metric": self._listed(named(goal.metric), "goals"), "require": (*map(required, goal.requirements),)}

    def _option(self, value: Any, name: str, where: str, hosts: Mapping[str, str]) -> Any:
        is_host = isinstance(value, str) and value in hosts and not is_named_like_a_password(name)
        return hosts[value] if is_host else self.value(value, name, where)

    def _environment(self, host: str, found: Mapping[str, Any]) -> dict[str, Any]:
        shown = {}
        for section, content in found.items():
            if section in ("facts", "tools") and content:
                shown[section] = dict(self._fact(host, label, str(text)) for label, text in content.items())
            elif section != "private":
                shown[section] = self.clean(content, "text")
        return shown

    def _fact(self, host: str, label: str, text: str) -> tuple[str, str]:
        """Makers name their products. Disks, mounts and boot options are named by users."""
        label = self.key(label, "devices")
        if _MAKERS_FACT.fullmatch(label):
            text = self.text(text)
        else:
            place, bracket, model = text.partition(" (") if label == "disk under test" else (text, "", "")
            text = self._known_words(place, self._stand_ins.of) + bracket + self.text(model)
        if not is_own(text):
            self.kept(text, f"facts of {host}")
        return label, text

    def _of_state(self, state: StateRecord) -> dict[str, Any]:
        options: dict[str, dict[str, Any]] = {}
        for workload, own in state.options.items():
            shown = options[name := self.kept(workload, "workloads")] = {}
            for option, value in own.items():
                key = self.option_name(option)
                is_host = option in _HOST_OPTIONS and isinstance(value, str)
                shown[key] = self.host(value) if is_host else self.value(value, option, f"{name} {key}")
                if isinstance(value, list | tuple):
                    self._swept |= {f"{option}={each}": f"{name} {key}" for each in value}
        swept = {self.kept(name, "vars"): self.value(value, name, "each") for name, value in state.swept.items()}
        return {"name": self.kept(state.name, "states"), "options": options, "swept": swept}

    def _of_search(self, search: SearchRecord) -> dict[str, Any]:
        def shown(values: Mapping[str, Any]) -> dict[str, Any]:
            return {self.kept(name, "vars"): self.value(own, name, "each") for name, own in values.items()}

        return {"values": shown(search.values), "pick": search.pick and shown(search.pick)}

    def option_name(self, name: str) -> str:
        section, dot, option = name.rpartition(".")
        return self._section(section) + dot + (option if is_own(option) else self.kept(option, "options"))

    def _section(self, name: str) -> str:
        """A job file's sections are named by its author."""
        shown = self._own_words(self.text(name))
        if shown != name:
            self._hidden["sections"][shown] = None
        return self._listed(shown, "sections")

    def _own_words(self, text: str) -> str:
        return WORD.sub(lambda word: word[0] if is_own(word[0]) else self._hide(word[0], "word", "sections"), text)

    def _of_setting(self, setting: SettingRecord) -> dict[str, Any]:
        where = f"step {self.text(setting.step)}"
        if setting.knob == "command":
            get = setting.where.get("get", setting.key).strip()
            key = self._hide(get, "command", where) if setting.key == get else self.kept(setting.key, "settings")
        elif setting.knob == "config" and (path := setting.where.get("path")):
            key = self._hide(path, "path", where) + self.key(setting.key.removeprefix(path), where)
        elif setting.key.startswith("/") and not _KERNEL_PATH.match(setting.key):
            key = self._hide(setting.key, "path", where)
        else:
            key = self.key(setting.key, where)
        values = {
            name: self.value(getattr(setting, name), f"_{setting.key}", where) for name in ("old", "new", "found")
        }
        if restart := setting.where.get("restart"):
            values["restart"] = f"a service with {self._hide(' '.join(restart.split()), 'command', where)}"
        return {"key": key, "where": {}, **values}

    def _of_trial(self, trial: TrialRecord) -> dict[str, Any]:
        measurement = self.clean(trial.measurement)
        if measurement.command and trial.tool not in _BUILT_COMMANDS:
            measurement = dataclasses.replace(measurement, command=_HIDDEN)
        telemetry = [
            dataclasses.replace(each, host=self.host(each.host), device=self.clean(each.device, "device"))
            for each in trial.telemetry
        ]
        return {"measurement": measurement, "telemetry": telemetry}


class _RedactedStore:
    def __init__(self, store: Store, redactor: Redactor) -> None:
        self._store = store
        self._redactor = redactor
        self.location = "(redacted)"

    def close(self) -> None:
        self._store.close()

    def run(self, which: RunName = None) -> RunRecord:
        """A label may be given as it is shown here."""
        runs = self._store.summaries() if isinstance(which, str) else []
        shown = [run.number for run in runs if run.label and self._redactor.text(run.label) == which]
        return cast(RunRecord, self._redactor.clean(self._store.run(shown[-1] if shown else which)))

    def columns(self, number: RunName, kind: str, *trial: int | None) -> Any:
        return dict(getattr(self, kind)(number, *trial))

    def __getattr__(self, name: str) -> Any:
        if name not in _READS:
            raise AttributeError(f"A redacted store has no '{name}'.")
        read = getattr(self._store, name)
        return lambda *arguments, **options: self._redactor.clean(read(*arguments, **options))

    def fleet(self, which: RunName) -> Fleet | None:
        if not (fleet := find_fleet(self._store, which)):
            return None
        clean = self._redactor.clean
        return Fleet(
            fleet.uid,
            clean(fleet.label, "label"),
            clean(fleet.name, "name"),
            {clean(name, "member"): number for name, number in fleet.runs.items()},
            {clean(name, "member"): "failed" * bool(problem) for name, problem in fleet.problems.items()},
            frozenset(map(self._redactor.text, fleet.states)),
        )


find_fleet.register(_RedactedStore, _RedactedStore.fleet)


def redactor_for(store: Store, runs: Sequence[RunName] = ()) -> Redactor:
    """The redactor knows the private words of every run, since one run's notes may name another's host."""
    records, chosen = store.run_records(), [store.run(run) for name in runs for run in runs_named(store, name)]
    fleets = (find_fleet(store, name) for name in dict.fromkeys([*runs, *(run.fleet for run in chosen or records)]))
    absent = [member for fleet in fleets if fleet for member in fleet.problems]
    trials = [store.trials(run.number) for run in chosen or records]
    directions = [direction for frame in trials for direction in frame["direction"].dropna().unique()]
    redactor = Redactor(chosen or records, records if chosen else (), directions, absent)
    redactor.clean(trials if chosen else ())
    return redactor


def redacted(store: Store, redactor: Redactor) -> Store:
    return cast(Store, _RedactedStore(store, redactor))
