"""What `--timestamps` and `--title` put before each line of iperf3's text."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime

# The default in the C and English locales, and the formats that are usually given in its place.
_FORMATS = {
    r"[A-Z][a-z]{2} [A-Z][a-z]{2} {1,2}[0-9]{1,2} [0-9:]{8} [0-9]{4}": "%a %b %d %H:%M:%S %Y",
    r"[A-Z][a-z]{2} [0-9]{2} [A-Z][a-z]{2} [0-9]{4} [0-9:]{8} [AP]M": "%a %d %b %Y %I:%M:%S %p",
    r"[A-Z][a-z]{2} [0-9]{2} [A-Z][a-z]{2} [0-9]{4} [0-9:]{8}": "%a %d %b %Y %H:%M:%S",
    r"[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8}": "%Y-%m-%d %H:%M:%S",
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}": "%Y-%m-%dT%H:%M:%S",
    r"[0-9]{2}:[0-9]{2}:[0-9]{2}": "%H:%M:%S",
    r"1[0-9]{9}(?![0-9])": "",
}
_STAMP = re.compile(rf"(?m)^\[?(?:{'|'.join(f'({each})' for each in _FORMATS)})(?: [A-Z]{{3,4}}(?= )|Z)?\]? ?")
_OPENING = re.compile(r"Connecting to host|Accepted connection from")
_TITLE = re.compile(r"(?m)^(.{1,100}?):  Connecting to host")
_MOST_TITLES = 1000
CLOCK = re.compile(r" \x01(-?[0-9]{1,12})\x01")


def without_stamps(text: str) -> str:
    """A test's opening line keeps its time, at its end, in the form of CLOCK."""
    lines = []
    for line in text.replace("\x01", "").split("\n"):
        stamp = _STAMP.match(line)
        rest = line[stamp.end() :] if stamp else line
        if stamp and stamp.lastindex and _OPENING.search(rest):
            said, form = stamp[stamp.lastindex], list(_FORMATS.values())[stamp.lastindex - 1]
            with contextlib.suppress(ValueError):
                seconds = datetime.strptime(said, form).replace(tzinfo=UTC).timestamp() if form else int(said)
                rest += f" \x01{seconds:.0f}\x01"
        lines.append(rest)
    return "\n".join(lines)


def by_title(text: str) -> dict[str, tuple[str, list[object]]]:
    """The text under each title, and for each of its tests a mark that those printing at the same time share."""
    titles = set(_TITLE.findall(text))
    if not 0 < len(titles) <= _MOST_TITLES:
        return {"": (text, [])}
    prefix = re.compile(f"({'|'.join(map(re.escape, titles))}):(?:  |\\s*$)")
    lines: dict[str, list[str]] = defaultdict(list)
    marks: dict[str, list[object]] = defaultdict(list)
    running: set[str] = set()
    title, mark = "", object()
    for line in text.split("\n"):
        if found := prefix.match(line):
            title, line = found[1], line[found.end() :]
        if line.startswith("Connecting to host"):
            title, mark = title if found else "", mark if running else object()
            running.add(title)
            marks[title].append(mark)
        elif line.rstrip().endswith("receiver") or "iperf Done." in line:
            running.discard(title)
        lines[title].append(line)
    if len(running) == len(titles):  # the line breaks are lost, or an unknown kind of stamp was taken for a title
        return {"": (text, [])}
    shared = {mark for mark, count in Counter(mark for own in marks.values() for mark in own).items() if count > 1}
    return {
        title: ("\n".join(own), [mark if mark in shared else None for mark in marks[title]])
        for title, own in lines.items()
    }
