"""Stand-ins such as host-1 for private words, wherever in a text they occur."""

from __future__ import annotations

import ipaddress
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from bench.model.metrics import METRICS
from bench.model.records import RunRecord
from bench.model.secrets import MARK
from bench.report.harmless import is_own

# bench's own words identify nobody, and the analysis goes by them.
_OWN_WORDS = {"local", "localhost", "auto", "none", "baseline", "tuned", "as-found", "overall", "bench", "fio"}
_HOST_KEYS = r"ssh|address|server|traddr|hostname"
_HOST_IN_SCENARIO = re.compile(rf"""\b(?:{_HOST_KEYS})["']?\s*:\s*["']?((?:\$\{{\w+\}}|[^\s,{{}}"'#])+)""", re.I)
_PRIVATE_VAR = re.compile(r"(?:^|_)(?:host|hostname|server|ssh|addr|address|traddr|target_host|node|portal)$", re.I)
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


class StandIns:
    """Each private word has one stand-in, so that different things stay different."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        """`kinds` has the known words. Others are found by their form."""
        self._kinds = kinds
        self._spellings = {word.lower(): word for word in reversed(list(kinds))}
        self._given: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        # A short name, such as pve, is also a syllable of other words.
        words = [
            re.escape(word) if len(word) > 6 and not is_own(word) else rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])"
            for word in sorted(kinds, key=len, reverse=True)
            if len(word) > 1
        ]
        groups = {"mark": [MARK.pattern], "word": words or ["(?!)"], **_PATTERNS}
        self._private = re.compile("|".join(f"(?P<{kind}>{'|'.join(forms)})" for kind, forms in groups.items()), re.I)
        self._by_form = re.compile(
            "|".join(f"(?P<{kind}>{'|'.join(forms)})" for kind, forms in _PATTERNS.items()), re.I
        )

    def of(self, word: str, kind: str) -> str:
        if word not in self._given:
            kind = self._kinds.get(word, kind)
            self._counts[kind] += 1
            self._given[word] = f"{kind}-{self._counts[kind]}"
        return self._given[word]

    def put_into(self, text: str) -> str:
        if text in METRICS:
            return text
        parts, position = [], 0
        while match := self._private.search(text, position):
            # The longer wins: a known word may be only the start of an address, and the other way round.
            formed = self._by_form.match(text, match.start())
            match = formed if formed and formed.end() > match.end() else match
            parts += [text[position : match.start()], self._for(match)]
            position = match.end()
        return "".join([*parts, text[position:]])

    def _for(self, match: re.Match[str]) -> str:
        word, kind = match[0], match.lastgroup or "id"
        if kind == "mark" or word.lower() in _OWN_WORDS or (kind == "ipv6" and not _is_address(word)):
            return word
        spelling = word if word in self._kinds else self._spellings.get(word.lower(), word.lower())
        return self.of(spelling, {"ipv6": "address"}.get(kind, kind))


def _is_address(text: str) -> bool:
    try:
        return not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        return False


def host_words(run: RunRecord) -> Iterator[tuple[str, str]]:
    """What the hosts said of themselves, and what the user typed to reach them."""
    for host in run.environment.values():
        for word in map(str, host.get("private", ())):
            yield from _name_forms(word)
    destinations = [str(value) for name, value in run.vars.items() if value and _PRIVATE_VAR.search(name)]
    for typed in _HOST_IN_SCENARIO.findall(run.scenario_text):
        destinations.append(re.sub(r"\$\{?(\w+)\}?", lambda var: str(run.vars.get(var[1]) or ""), typed))
    for destination in destinations:
        name = re.sub(r"^\w+://|^.*@|:\d+/?$", "", destination)
        is_common = is_own(name) and re.fullmatch(r"[A-Za-z_]+|[0-9]+", name)  # such as the name of a var or a role
        if not is_common and (name not in run.environment or f"ssh: {name}" in run.scenario_text):
            yield from _name_forms(name)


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
