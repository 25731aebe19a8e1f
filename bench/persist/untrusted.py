"""A run that came from someone else. Its settings end up in root's scripts, so they are checked and shown first."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from bench.knobs import knob_named
from bench.model.errors import BenchError
from bench.persist.choice import Choice
from bench.persist.scripts import host_files
from bench.persist.settings import PersistentSetting, tuning_by_host
from bench.persist.text import escaped

# Knobs check a scenario's arguments, and then trust their own settings: some fields reach shell text, sed, a unit or
# a conf file unquoted. So a field must be one plain word, unless it is listed here.
_WORD = r"(\w[\w.@:-]*)?"
_WORDS = r"(?!(.* )?-\D)[\w .,:=@/+%^!*#()\[\]-]*"  # none of them an option
_ANYTHING = r"[^\0]*"
_FORMS = {
    **dict.fromkeys(("key", "value", "restart", "path", "qmp", "base", "flow", "parameters"), _WORDS),
    **dict.fromkeys(("subsystem", "options", "keys", "secret_file", "ctrl_secret_file"), _WORDS),
    **dict.fromkeys(("file key", "file path", "file value", "sysctl value"), _ANYTHING),
    "file ending": r"(\r?\n)?",
    "halt_polling key": r"[\w/]+",
    "irq_affinity name": _WORDS,
    "aix_device attached": r"(\w[\w.:/%]*|:[\w.:/%]*)?",  # each text in its JSON
}


def review(choice: Choice) -> list[str]:
    """The lines to read before agreeing. Raises for a setting that no run of bench would have stored."""
    lines: list[str] = []
    try:
        for host, tuning in tuning_by_host(choice).items():
            for each in (*tuning.everything, *(each for each in tuning.others if each.certain)):
                values = [
                    value for value in (None if each in tuning.others else each.new, each.old) if value is not None
                ]
                _check(each, values)
                lines += _shown(host, each, values)
            host_files(tuning, "")
    except BenchError:
        raise
    except Exception as error:  # a knob's own failure on fields that it never made
        raise _unsound(f"a setting is incomplete ({error!r})") from None
    return list(map(escaped, lines))


def _brings_shell_text(each: PersistentSetting) -> bool:
    """What a plugin makes of its fields is not known here."""
    return each.setting.knob == "command" or not type(knob_named(each.setting.knob)).__module__.startswith("bench.")


def _check(each: PersistentSetting, values: list[str]) -> None:
    setting = each.setting
    fields = [("key", setting.key), ("restart", setting.restart), *(("value", value) for value in values)]
    for name, text in (*fields, *setting.where.items()):
        form = _ANYTHING if _brings_shell_text(each) else _FORMS.get(f"{setting.knob} {name}", _FORMS.get(name, _WORD))
        for part in _texts(json.loads(text)) if (setting.knob, name) == ("aix_device", "attached") else [text]:
            if not re.fullmatch(form, part):
                raise _unsound(f"the {name} of a {setting.knob} setting is {part[:200]!r}")


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for part in (*data, *data.values()) if isinstance(data, dict) else data:
            yield from _texts(part)
    else:
        yield str(data)


def _shown(host: str, each: PersistentSetting, values: list[str]) -> Iterator[str]:
    """With `where`, since the key is only a name and need not say what is written."""
    setting = each.setting
    yield f"Host {host}, step {each.step}, {setting.knob}: {setting.key}"
    yield from (f"  {name}: {text}" for name, text in setting.where.items())
    for value in values:
        yield f"  sets: {value}"
        if _brings_shell_text(each):
            yield from (f"    | {line}" for line in each.command(value).split("\n"))
    if setting.restart and _brings_shell_text(each):
        yield f"  restarts: {setting.restart}"
        yield from (f"    | {line}" for line in knob_named(setting.knob).restart_command(setting).split("\n"))


def _unsound(why: str) -> BenchError:
    return BenchError(escaped(f"This run was imported, and {why}. Nothing was written. Run its scenario yourself."))
