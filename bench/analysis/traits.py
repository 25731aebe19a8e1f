"""What sets apart the hosts of a fleet that disagree: a fact of their environments that goes with their changes."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import NormalDist, fmean

from bench.analysis.intervals import ERROR_RATE
from bench.analysis.rows import Row
from bench.analysis.wording import count_of, format_change, listing
from bench.model.records import RunRecord

Traits = Mapping[str, str]  # of one member: text by label
_OF_A_NIC = re.compile(r"^(?!idle )\S+ (?=(?:driver|firmware|link|PCIe)$)")  # its name differs from host to host
_LONGEST = 60


def traits_of(record: RunRecord) -> dict[str, str]:
    found = defaultdict(set)
    for host, parts in record.environment.items():
        for label, text in {**(parts.get("facts") or {}), **(parts.get("tools") or {})}.items():
            found[f"{host}'s " * (len(record.environment) > 1) + _OF_A_NIC.sub("NIC ", label)].add(str(text))
    return {label: ", ".join(sorted(texts)) for label, texts in found.items()}


def hosts_by_trait(traits: Mapping[str, Traits]) -> dict[str, dict[str, list[str]]]:
    """The members by label and text."""
    found: dict[str, dict[str, list[str]]] = {}
    for name, own in traits.items():
        for label, text in own.items():
            found.setdefault(label, {}).setdefault(text, []).append(name)
    return found


def what_sets_apart(hosts: Mapping[str, Row], traits: Mapping[str, Traits]) -> str:
    """A sentence, or nothing. `hosts` are in the order of their gains."""
    rows = {name: row for name, row in hosts.items() if row.has_ratio}
    names = list(rows)
    # Facts that part the hosts in the same way cannot be told from each other, and count as one.
    groups: dict[frozenset[str], list[str]] = defaultdict(list)
    halves = set()
    for label, by_text in hosts_by_trait({name: traits[name] for name in names}).items():
        if len(by_text) < 2 or sum(map(len, by_text.values())) < len(names):
            continue
        for text, own in list(by_text.items())[: 1 if len(by_text) == 2 else None]:  # of two, the worst host's
            if len(own) > 1 or len(by_text) == 2:
                groups[frozenset(own)].append(f"{label} '{text[:_LONGEST]}{'...' * (len(text) > _LONGEST)}'")
                halves |= {frozenset(own)} if len(by_text) == 2 else set()
    if not groups:
        return ""
    ranks = {name: rank - (len(names) - 1) / 2 for rank, name in enumerate(names)}

    def score(group: frozenset[str]) -> float:
        """Wilcoxon's rank sum, in standard deviations."""
        variance = len(group) * (len(names) - len(group)) * (len(names) + 1) / 12
        return abs(sum(ranks[name] for name in group)) / math.sqrt(variance)

    group, caveat = max(groups, key=score), "That is a lead, and no proof of the cause."
    if score(group) < -NormalDist().inv_cdf(ERROR_RATE / len(groups) / 2):
        # A few hosts can never pass that test. A fact that parts them just where their gains part is still a lead.
        gap = max(range(1, len(names)), key=lambda at: rows[names[at]].gain - rows[names[at - 1]].gain)
        group, caveat = frozenset(names[:gap]), "With so few hosts, that may be chance."
        if group not in halves:
            return ""
    inside, outside = (_mean(row for name, row in rows.items() if (name in group) == each) for each in (True, False))
    return (
        f"What sets them apart: the change is {inside} on the {count_of(len(group), 'host')} with "
        f"{listing(groups[group], 3)}, and {outside} on the other {len(names) - len(group)}. {caveat}"
    )


def _mean(rows: Iterable[Row]) -> str:
    return format_change(math.expm1(fmean(math.log(row.new / row.base) for row in rows)))
