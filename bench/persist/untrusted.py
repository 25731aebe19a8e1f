"""A run that came from someone else. Its settings end up in root's scripts, so they are checked and shown first."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bench.knobs import ANY_TEXT, PLAIN_WORDS, RESTART_ARGUMENTS, restart_and_wait
from bench.model.characters import escaped
from bench.model.errors import BenchError
from bench.persist.choice import Choice
from bench.persist.scripts import host_files
from bench.persist.settings import PersistentSetting, tuning_by_host

# Knobs check a scenario's arguments, and then trust their own settings: some fields reach shell text, sed, a unit or
# a conf file unquoted. So a field must be one plain word, unless its knob's `stored_forms` say otherwise.
_WORD = r"(\w[\w.@:-]*)?"
_USUAL_FORMS = dict.fromkeys(("key", "value", "restart"), PLAIN_WORDS)
_RESTART_FORMS = dict.fromkeys((*RESTART_ARGUMENTS, "folder"), ANY_TEXT)  # they are quoted, and shown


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
    """A plugin counts as well, since bench does not know what it makes of its fields."""
    own = set(each.knob.shell_arguments) - set(RESTART_ARGUMENTS)
    return bool(own) or not type(each.knob).__module__.startswith("bench.")


def _brings_a_restart(each: PersistentSetting) -> bool:
    return set(RESTART_ARGUMENTS) <= set(each.knob.shell_arguments)


def _check(each: PersistentSetting, values: list[str]) -> None:
    setting = each.setting
    fields = [("key", setting.key), ("restart", setting.restart), *(("value", value) for value in values)]
    forms = _USUAL_FORMS | (_RESTART_FORMS if _brings_a_restart(each) else {})
    for name, text in (*fields, *setting.where.items()):
        usual = ANY_TEXT if _brings_shell_text(each) else forms.get(name, _WORD)
        if not re.fullmatch(each.knob.stored_forms.get(name, usual), text):
            raise _unsound(f"the {name} of a {setting.knob} setting is {text[:200]!r}")


def _shown(host: str, each: PersistentSetting, values: list[str]) -> Iterator[str]:
    """It shows `where` too, since the key is only a name and need not say what is written."""
    setting = each.setting
    yield f"Host {host}, step {each.step}, {setting.knob}: {setting.key}"
    yield from (f"  {name}: {text}" for name, text in setting.where.items())
    for value in values:
        yield f"  sets: {value}"
        if _brings_shell_text(each):
            yield from (f"    | {line}" for line in f"{each.command(value)}\n{each.check(value)}".rstrip().split("\n"))
    if _brings_shell_text(each):
        yield from (f"  in {conf.destination or conf.name}: {line}" for conf, line in each.persistence.lines.items())
    if setting.restart and (_brings_shell_text(each) or _brings_a_restart(each)):
        yield f"  restarts: {setting.restart}"
        command = restart_and_wait(each.knob.restart_command(setting), [each.knob.ready_command(setting)])
        yield from (f"    | {line}" for line in command.split("\n"))


def _unsound(why: str) -> BenchError:
    return BenchError(escaped(f"This run was imported, and {why}. Nothing was written. Run its scenario yourself."))
