"""What a run is made from beside its scenario: recording that, and finding out whether it has changed since."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bench.model.errors import BenchError
from bench.model.inputs import Inputs
from bench.model.secrets import is_named_like_a_password, mark_of
from bench.runner.checked_plan import CheckedPlan
from bench.runner.preflight import Preflight
from bench.runner.secrets import Secrets
from bench.scenario.model import Scenario
from bench.scenario.shell_texts import Mention, mentions, shell_texts
from bench.scenario.tree import MAX_BYTES, read_text

_MOST_SCRIPTS = 32
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".pl", ".rb", ".js", ".lua", ".awk", ".sql", ".fio")
_LITERAL = r"""'[^'\n]+'|"[^"$`\n]+"|[^\s'"$`;&|()]+(?![^\s;&|)"'])"""
_ASSIGNMENT = re.compile(rf"""(?<!\w)(\w{{1,64}})(=|[ \t]+=[ \t]+(?=['"]))(?:{_LITERAL})""")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/@$]+@")


class Differing(NamedTuple):
    name: str
    is_missing: bool

    def __str__(self) -> str:
        return f"{self.name} {'is missing' if self.is_missing else 'has changed'}"


def inputs_of(preflight: Preflight, checked: CheckedPlan) -> Inputs:
    seen, secrets = preflight.document.inputs.seen, preflight.secrets
    # A file that the run itself changes is a setting, whatever it looks like.
    settings = {each.where.get("path", each.key) for _, each in checked.found.values}
    scripts = {
        name: text
        for name in script_names(checked.plan.scenario)
        if os.path.realpath(name) not in settings and (text := _script_text(Path(name), secrets)) is not None
    }
    return replace(
        seen,
        files={name: secrets.out_of_own_text(text) for name, text in seen.files.items()},
        environment={name: secrets.out_of_own_text(text) for name, text in seen.environment.items()},
        scripts=dict(list(scripts.items())[:_MOST_SCRIPTS]),
        options=dict(preflight.request.options),
        given=dict(preflight.given),
        commit=_commit(preflight.document.inputs.folder),
    )


def local_mentions(scenario: Scenario) -> Iterator[tuple[Mention, bool]]:
    """With each, whether a knob makes it."""
    for each in shell_texts(scenario):
        if each.host in scenario.hosts and not scenario.hosts[each.host].ssh:
            yield from ((mention, each.is_of_a_knob) for mention in mentions(each.text))


def script_names(scenario: Scenario) -> list[str]:
    """Data is left out: a log, or a file that a knob edits, differs after every trial."""
    found = list(local_mentions(scenario))
    edited = {each.path for each, is_of_a_knob in found if is_of_a_knob and not each.is_run}
    edited -= {each.path for each, is_of_a_knob in found if is_of_a_knob and each.is_run}
    names = (
        each.path
        for each, _ in found
        if each.path not in edited and os.path.isfile(each.path) and (each.is_run or _looks_like_a_script(each.path))
    )
    return list(dict.fromkeys(names))


def _looks_like_a_script(name: str) -> bool:
    if name.lower().endswith(_SCRIPT_SUFFIXES):
        return True
    with contextlib.suppress(OSError):
        if os.access(name, os.X_OK):  # merely reading some of the kernel's files has an effect
            with open(name, "rb") as file:
                return file.read(2) == b"#!"
    return False


def _script_text(path: Path, secrets: Secrets) -> str | None:
    """None for what is no UTF-8 text within the limit."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        text = data.decode()
    except (OSError, ValueError):
        return None
    return None if len(data) > MAX_BYTES or "\0" in text else without_passwords(secrets.out_of_own_text(text))


def without_passwords(text: str) -> str:
    """For those that a script spells out, which no secret var tells of."""

    def hidden(found: re.Match[str]) -> str:
        return f"{found[1]}{found[2]}{mark_of(found[1])}" if is_named_like_a_password(found[1]) else found[0]

    return _URL_PASSWORD.sub(rf"\1{mark_of('password')}@", _ASSIGNMENT.sub(hidden, text))


def differing_scripts(stored: Mapping[str, str], folder: Path, secrets: Secrets) -> Iterator[Differing]:
    for name, text in stored.items():
        if _script_text(folder / name, secrets) != text:
            yield Differing(name, not os.path.lexists(folder / name))


def differing_job_files(stored: Mapping[str, str], folder: Path, secrets: Secrets) -> Iterator[Differing]:
    for name, text in stored.items():
        with contextlib.suppress(BenchError):
            if os.path.isfile(folder / name) and secrets.out_of_own_text(read_text(folder / name)) == text:
                continue
        yield Differing(name, not os.path.lexists(folder / name))


def _commit(folder: Path) -> str:
    """Files that git does not track do not make a tree dirty, since the results are among them."""
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"]
    status = ["status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        said = subprocess.run([*git, *status], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    found = re.search(rb"(?m)^# branch\.oid ([0-9a-f]+)$", said.stdout)
    return found[1].decode() + "-dirty" * bool(re.search(rb"(?m)^[^#\n]", said.stdout)) if found else ""
