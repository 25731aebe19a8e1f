"""A host's state folder, and what runs have left in it. It lives on the host, so it binds every database."""

from __future__ import annotations

import hashlib
import json
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bench.changes.receipt import Receipt, parse_receipt
from bench.changes.undo_script import HEAD
from bench.hosts import Host
from bench.model.errors import BenchError
from bench.model.owner import Owner, is_alive

_DEFAULT = """if [ -n "$BENCH_STATE_DIR" ]; then folder=$BENCH_STATE_DIR
elif [ "$(id -u)" = 0 ]; then folder=/var/lib/bench
else folder=${XDG_STATE_HOME:-$HOME/.local/state}/bench
fi
case $folder in /*) printf %s "$folder" ;; *) printf %s "$PWD/$folder" ;; esac"""
_CONTENTS = """[ -d {folder} ] || exit 0
cd {folder} && [ -r . ] || exit
for name in lock undo-*.sh bench-*-*.*; do
  [ -f "$name" ] || continue
  printf '%s\\0' "$name"
  case $name in lock | undo-*.sh | *.receipt | *.undone) tr -d '\\000' < "$name" || exit ;; esac
  printf '\\0'
done"""


@dataclass(frozen=True)
class Holder:
    """The run that a lock names, and the process that is at work on it."""

    token: str
    run: int | None = None
    db: str = ""
    process: Owner | None = None

    def __str__(self) -> str:
        return f"run {self.run} of {self.db}" if self.run else "a run"

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Holder:
        return cls(stored["token"], stored["run"], stored["db"], Owner.from_json(stored["process"]))


@dataclass(frozen=True)
class Contents:
    """A state folder's files at one moment. Only the lock, journals and receipts come with their text."""

    files: Mapping[str, str]

    @property
    def holder(self) -> Holder | None:
        """One without a token stands for a lock that cannot be understood."""
        try:
            return Holder.from_json(json.loads(self.files["lock"])) if "lock" in self.files else None
        except (ValueError, TypeError, KeyError):
            return Holder("")

    @property
    def journals(self) -> list[str]:
        """The stems of the journals here, and of the hosts that the lock's run holds without one."""
        names = (re.fullmatch(r"undo-([a-z0-9_-]+)\.sh", name) for name, text in self.files.items() if HEAD in text)
        token = self.holder.token if self.holder else "-"
        held = (re.fullmatch(rf"bench-{re.escape(token)}-([a-z0-9_-]+)\..*", name) for name in self.files)
        return list(dict.fromkeys(match[1] for match in (*names, *held) if match))

    def journal(self, stem: str) -> str | None:
        return self.files.get(f"undo-{stem}.sh")

    def has_lost_journal(self, token: str, stem: str) -> bool:
        """Whether the run had changed something when its journal was deleted."""
        return self.journal(stem) is None and bool(self.own(token, stem, "changed"))

    def own(self, token: str, stem: str, kind: str) -> list[str]:
        """What follows `kind` in the names of a run's files of that kind."""
        start = f"bench-{token}-{stem}.{kind}"
        return [name.removeprefix(start) for name in self.files if name.startswith(start)]

    def receipt(self, token: str, stem: str) -> Receipt | None:
        texts = (self.files.get(f"bench-{token}-{stem}.{kind}") for kind in ("receipt", "undone"))
        return next((parse_receipt(text) for text in texts if text is not None), None)

    def may_be_alive(self) -> bool | None:
        """Whether the lock's process lives, or None if that cannot be told. One whose lease is over counts as dead."""
        if (holder := self.holder) is None:
            return False
        alive = is_alive(holder.process)
        expired = self.journals and all(self.own(holder.token, stem, "receipt") for stem in self.journals)
        return False if alive is None and expired else alive


def stem_of(host_name: str) -> str:
    """What stands for a host in the names of its files."""
    safe = re.fullmatch(r"[a-z0-9_-]{1,60}", host_name)
    return host_name if safe else hashlib.sha256(host_name.encode()).hexdigest()[:12]


class StateFolder:
    def __init__(self, host: Host, path: str | None = None) -> None:
        self.host = host
        self.path = path or host.run(_DEFAULT).stdout

    def file(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def contents(self) -> Contents:
        """It raises rather than guess: an unreadable journal must not pass for a restored host."""
        done = self.host.run(_CONTENTS.format(folder=shlex.quote(self.path)), check=False)
        if not done.ok:
            raise BenchError(
                f"{self.host.name}: {self.path} cannot be read: {done.reason}. Run bench as the user who owns it."
            )
        words = done.stdout.split("\0")
        return Contents(dict(zip(words[::2], words[1::2], strict=False)))

    def restore_command(self, *, sudo: bool = False) -> str:
        spec = self.host.spec
        ssh = ["--ssh", spec.ssh] if spec.ssh else []
        return shlex.join(["bench", "restore", *ssh, *["--sudo"] * (spec.sudo or sudo)])
