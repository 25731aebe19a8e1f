"""The tuned daemon's files. They are only read as text: no variable or function of a profile is ever evaluated."""

from __future__ import annotations

import configparser
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from glob import escape

from bench.hosts import Host

MAIN_CONF = "/etc/tuned/tuned-main.conf"
ACTIVE, MODE, POST_LOADED = (f"/etc/tuned/{it}" for it in ("active_profile", "profile_mode", "post_loaded_profile"))
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
IS_RUNNING = 'grep -qs tuned "/proc/$(cat /run/tuned/tuned.pid 2>/dev/null)/comm"'
# As tuned reads its files at its start: `off`, `auto (NAME)`, or the names.
CHOICE = f"""[ -r {MAIN_CONF} ] && names=$(cat {ACTIVE} 2>/dev/null | xargs) &&
case $(cat {MODE} 2>/dev/null),$names in
  auto,* | ,) echo "auto${{names:+ ($names)}}" ;;
  *) echo "${{names:-off}}" ;;
esac"""
OFF, AUTO = "off", "auto"
# A host's environment record has the choice under this label, followed by NOT_RUNNING where that is so.
FACT, NOT_RUNNING = "tuned profile", ", stopped"
FACT_COMMAND = f"""choice=$({CHOICE}) && if {IS_RUNNING}; then echo "$choice"; else echo "$choice{NOT_RUNNING}"; fi"""

Sections = Mapping[str, Mapping[str, str]]


def is_auto(choice: str) -> bool:
    return choice.partition(" (")[0] == AUTO


def names_in(choice: str) -> list[str]:
    return [] if choice == OFF else (choice.removeprefix(AUTO).strip(" ()") if is_auto(choice) else choice).split()


@dataclass(frozen=True)
class Installation:
    options: Mapping[str, str]  # of tuned-main.conf
    profiles: Mapping[str, list[Sections]]  # one of /etc comes before the shipped one that it hides
    post_loaded: str

    @property
    def rolls_back(self) -> bool:
        """Whether a stop, or `tuned-adm off`, takes the profile's settings away. A switch always does."""
        return self.options.get("rollback") != "not_on_exit"

    @property
    def is_daemon(self) -> bool:
        return self.options.get("daemon", "1").lower() not in ("0", "false", "no", "off", "n", "f")

    def with_includes(self, names: Iterable[str]) -> list[Sections]:
        """These profiles and all that they include by a plain name."""
        found: list[Sections] = []
        waiting = list(names)
        for name in waiting:
            own = self.profiles.get(name.removeprefix("-"), [])
            if profile := next((each for each in own if not any(each is other for other in found)), None):
                found.append(profile)
                waiting += re.split(r"\s*[,;]\s*", profile.get("main", {}).get("include", ""))
        return found


def read_installation(host: Host) -> Installation | None:
    texts = host.read_all(MAIN_CONF, POST_LOADED)
    if MAIN_CONF not in texts:
        return None
    options = _parse(f"[main]\n{texts[MAIN_CONF]}").get("main", {})
    # The place depends on how tuned was packaged, not on its version.
    below = "/profiles" if host.glob("/usr/lib/tuned/profiles") else ""
    folders = re.split(r"\s*[,;]\s*", options.get("profile_dirs") or f"/usr/lib/tuned{below},/etc/tuned{below}")
    profiles: dict[str, list[Sections]] = {}
    for path, text in host.read_all(*(f"{escape(folder)}/*/tuned.conf" for folder in folders)).items():
        profiles.setdefault(path.split("/")[-2], []).insert(0, _parse(text))
    return Installation(options, profiles, texts.get(POST_LOADED, "").strip())


def options_of(profiles: Iterable[Sections], plugin: str) -> Iterator[tuple[str, str]]:
    """What the profiles give a plugin, in sections of any name."""
    for profile in profiles:
        for name, section in profile.items():
            if section.get("type", name) == plugin:
                yield from ((key, value) for key, value in section.items() if key != "type")


def _parse(text: str) -> Sections:
    """As tuned's own loader. A broken file gives what can be read of it: tuned says the rest when it is used."""
    parser = configparser.RawConfigParser(delimiters="=", inline_comment_prefixes="#", strict=False)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: {key: str(value) for key, value in parser.items(name)} for name in parser.sections()}
