"""Takes names, addresses and serial numbers out of results as they leave the store.

Everything in a report is made from what the store returns, so nothing downstream can leak what is hidden here.
"""

from __future__ import annotations

import dataclasses
import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import pandas as pd

from bench.model.metrics import METRICS
from bench.model.records import RunRecord
from bench.results.analyses import RunName
from bench.store import Store

# bench's own words identify nobody, and the analysis goes by them.
_OWN_WORDS = {"local", "localhost", "auto", "none", "baseline", "tuned", "as-found", "overall", "bench", "fio"}
_OWN_FIELDS = {"status", "kind", "tool", "load", "unit", "direction"}
_READS = ("run_records", "summaries", "runs", "attempts", "trial_ids", "trial", "trials", "samples", "telemetry")
_HOST_KEYS = r"ssh|address|server|traddr|hostname"
_HOST_IN_SCENARIO = re.compile(rf"""\b(?:{_HOST_KEYS})["']?\s*:\s*["']?((?:\$\{{\w+\}}|[^\s,{{}}"'#])+)""", re.I)
_PRIVATE_VAR = re.compile(r"(?:^|_)(?:host|hostname|server|ssh|addr|address|traddr|target_host|node|portal)$", re.I)
_SECRET_VAR = re.compile(r"serial|passw|secret|token|chap|(?:^|_)key$", re.I)
_HEX = "[0-9a-f]"
_DOMAINS = "com|net|org|edu|gov|io|dev|cloud|local|localdomain|lan|home|internal|intra|corp|arpa|example|test|invalid"
_PATTERNS = {
    "id": [
        r"\b[in]qn\.\d{4}-\d\d\.[\w.:-]*\w",
        rf"\b{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}\b",
        rf"\b(?:eui\.|naa\.|wwn-0x|enx|wlx){_HEX}{{12,}}",
        r"(?<=/dev/disk/by-id/)[\w.:@+\\-]*\w",
        rf"(?<=/dev/mapper/){_HEX}{{16,}}",
        r"(?:(?<=serial=)|(?<=serial: )|(?<=serial number: )|(?<=wwn=))[\w-]+",
        r"(?<=DHHC-1:)[\w:+/=]+",
    ],
    "user": [r"(?<=/home/)[\w.-]*\w", r"(?<![\w.+-])[\w.+-]{1,64}(?=@[\w\[$])"],
    "address": [
        rf"(?<!{_HEX}){_HEX}{{2}}(?:[:-]{_HEX}{{2}}){{5,}}(?!{_HEX})",
        r"(?<!\d)(?<!\d\.)(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)",
    ],
    "ipv6": [rf"(?<![0-9a-z])(?:{_HEX}{{0,4}}:){{2,7}}(?:(?:\d{{1,3}}\.){{3}}\d{{1,3}}|{_HEX}{{1,4}}|(?<=::))(?!\w)"],
    "host": [
        rf"(?<![\w.-])(?:[a-z0-9-]{{1,63}}\.){{1,8}}(?:{_DOMAINS})(?:\.[a-z]{{2}})?(?![\w-]|\.\w)",
        r"(?:(?<=\w@)|(?<=://))[a-z][\w.-]*\w(?![\w.+-]{0,64}@)",
    ],
}


class Redactor:
    """Gives each private word one stand-in, such as host-1, so that different things stay different."""

    def __init__(self, runs: Sequence[RunRecord]) -> None:
        self._stand_ins: dict[str, str] = {}
        self._kinds = {word.lower(): kind for run in reversed(runs) for word, kind in _private_words(run)}
        # A short name, such as pve, is also a syllable of other words.
        words = [
            re.escape(word) if len(word) > 6 else rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])"
            for word in sorted(self._kinds.keys() - _OWN_WORDS, key=len, reverse=True)
        ]
        groups = {**_PATTERNS, "word": words or ["(?!)"]}
        self._private = re.compile("|".join(f"(?P<{kind}>{'|'.join(forms)})" for kind, forms in groups.items()), re.I)
        for run in runs:  # stand-ins are numbered in this order, whatever is asked for first
            self.clean(run)

    def text(self, text: str) -> str:
        return text if text in METRICS else self._private.sub(self._stand_in, text)

    def clean(self, value: Any) -> Any:
        """A copy of a record, a frame or plain data, with all of its text redacted."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, pd.DataFrame):
            return self._clean_frame(value)
        if isinstance(value, Mapping):
            return {self.clean(key): self.clean(item) for key, item in value.items()}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(self._clean_field, value._fields, value))
        if isinstance(value, list | tuple):
            return type(value)(map(self.clean, value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in dataclasses.fields(value))
            return dataclasses.replace(value, **{name: self._clean_field(name, getattr(value, name)) for name in names})
        return value

    def _clean_field(self, name: str, value: Any) -> Any:
        return value if name in _OWN_FIELDS else self.clean(value)

    def _clean_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        cleaned = frame.copy()
        for column in frame.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]).columns:
            if column not in _OWN_FIELDS:
                shown = {value: self.clean(value) for value in frame[column].dropna().unique()}
                cleaned[column] = frame[column].map(shown.get, na_action="ignore")
        own_metrics = frame.select_dtypes("float").columns.difference(["at", "value", "warmup", "measure"])
        return cleaned.rename(columns={name: self.text(name) for name in own_metrics})

    def _stand_in(self, match: re.Match[str]) -> str:
        word, kind = match[0].lower(), match.lastgroup or "id"
        if word in _OWN_WORDS or (kind == "ipv6" and not _is_address(word)):
            return match[0]
        if word not in self._stand_ins:
            kind = {"word": self._kinds.get(word, "id"), "ipv6": "address"}.get(kind, kind)
            taken = sum(stand_in.startswith(kind) for stand_in in self._stand_ins.values())
            self._stand_ins[word] = f"{kind}-{taken + 1}"
        return self._stand_ins[word]


def _is_address(text: str) -> bool:
    try:
        return not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        return False


def _private_words(run: RunRecord) -> Iterator[tuple[str, str]]:
    """What the hosts said of themselves, and what the user typed to reach them."""
    for host in run.environment.values():
        for word in map(str, host.get("private", ())):
            yield from _name_forms(word)
    destinations = [str(value) for name, value in run.vars.items() if value and _PRIVATE_VAR.search(name)]
    for typed in _HOST_IN_SCENARIO.findall(run.scenario_text):
        destinations.append(re.sub(r"\$\{?(\w+)\}?", lambda var: str(run.vars.get(var[1]) or ""), typed))
    for destination in destinations:
        name = re.sub(r"^\w+://|^.*@|:\d+/?$", "", destination)
        if not name.isdigit() and (name not in run.environment or f"ssh: {name}" in run.scenario_text):
            yield from _name_forms(name)
    for name, value in run.vars.items():
        if value and _SECRET_VAR.search(name):
            yield str(value), "id"


def _name_forms(word: str) -> Iterator[tuple[str, str]]:
    word = word.strip()
    if len(word) < 2:
        return
    if _is_address(word):
        yield word, "address"
    elif re.fullmatch(r"[a-z][\w.-]*", word):
        yield word, "host"
    else:
        yield word, "id"
    if short := re.fullmatch(r"([A-Za-z][\w-]+)\.[A-Za-z][\w.-]*", word):
        yield short[1], "host"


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

    def columns(self, number: RunName, kind: str) -> Any:
        return dict(getattr(self, kind)(number))

    def __getattr__(self, name: str) -> Any:
        if name not in _READS:
            raise AttributeError(f"A redacted store has no '{name}'.")
        read = getattr(self._store, name)
        return lambda *arguments, **options: self._redactor.clean(read(*arguments, **options))


def redactor_for(store: Store, runs: Sequence[RunName] = ()) -> Redactor:
    """The redactor knows the private words of every run, since one run's notes may name another's host."""
    return Redactor([*map(store.run, runs), *sorted(store.run_records(), key=lambda run: run.number)])


def redacted(store: Store, redactor: Redactor) -> Store:
    return cast(Store, _RedactedStore(store, redactor))
