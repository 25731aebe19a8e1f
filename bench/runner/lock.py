"""Who holds a host. The lock lives on the host itself, so it binds every database and every controlling machine."""

from __future__ import annotations

import glob
import json
import posixpath
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from bench.errors import BenchError, NotRestored
from bench.hosts import Host
from bench.liveness import is_alive

_FOLDER = """if [ -n "$BENCH_STATE_DIR" ]; then folder=$BENCH_STATE_DIR
elif [ "$(id -u)" = 0 ]; then folder=/var/lib/bench
else folder=${XDG_STATE_HOME:-$HOME/.local/state}/bench
fi
case $folder in /*) printf %s "$folder" ;; *) printf %s "$PWD/$folder" ;; esac"""


@dataclass(frozen=True)
class Holder:
    token: str
    run: int | None = None
    db: str = ""
    process: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"run {self.run} of {self.db}" if self.run else "a run"


class HostLock:
    def __init__(self, host: Host, folder: str | None = None) -> None:
        self.host = host
        self.folder = folder or host.run(_FOLDER).stdout

    def path(self, name: str) -> str:
        return posixpath.join(self.folder, name)

    def holder(self) -> Holder | None:
        text = self.read("lock")
        try:
            return None if text is None else Holder(**json.loads(text))
        except (ValueError, TypeError):
            return Holder("")

    def read(self, name: str) -> str | None:
        """None only for a file that is not there: an unreadable journal must not pass for a restored host."""
        path, folder = shlex.quote(self.path(name)), shlex.quote(self.folder)
        done = self.host.run(
            f"[ -e {path} ] || {{ [ -d {folder} ] && [ ! -x {folder} ]; }} || exit 9; cat {path}", check=False
        )
        if done.code not in (0, 9):
            raise BenchError(f"{self.host.name}: {done.reason}. Run bench as the user who owns {self.folder}.")
        return done.stdout if done.ok else None

    def journal_names(self) -> list[str]:
        return [posixpath.basename(path) for path in self.host.glob(f"{glob.escape(self.folder)}/undo-*.sh")]

    def refuse_if_held(self, token: str) -> Holder | None:
        """Raise unless the host is free, or ours. Returns the holder of a lock that guards nothing any more."""
        holder, name = self.holder(), self.host.name
        if holder is not None and holder.token == token:
            return None
        alive = is_alive(holder.process) if holder else False
        if holder and alive is not False:
            place = f"process {holder.process['pid']} on {holder.process['machine']}"
            gone = "" if alive else f" If that machine is gone, run `{self.restore_command()} --force`."
            raise BenchError(f"{name} is held by {holder} ({place}). Wait for it, or end it with `bench stop`.{gone}")
        if self.journal_names():
            by = holder or "an earlier run"
            raise NotRestored(f"{name} is still changed by {by}. Put it back first with `{self.restore_command()}`.")
        return holder

    def acquire(self, holder: Holder) -> None:
        lock = shlex.quote(self.path("lock"))
        if (stale := self.refuse_if_held(holder.token)) is not None:
            self.host.run(f"if grep -F -e {shlex.quote(stale.token)} {lock} >/dev/null; then rm -f {lock}; fi")
        # A link is made whole or not at all, and only by one of two runs that race.
        self.write(
            f"lock.{holder.token}", json.dumps(asdict(holder)), then=f'ln "$new" {lock} 2>/dev/null; rm -f "$new"'
        )
        if getattr(self.holder(), "token", None) != holder.token:
            self.refuse_if_held(holder.token)
            raise BenchError(f"{self.host.name}: another run took {self.path('lock')} just now. Try again.")

    def hand_to(self, holder: Holder) -> None:
        self.write("lock", json.dumps(asdict(holder)))

    def write(self, name: str, text: str, then: str = 'mv -f "$new" "$path"') -> None:
        """Whole and on disk, or not at all. The count catches a connection that was cut in mid-transfer."""
        script = f"""umask 077; folder={shlex.quote(self.folder)}; path={shlex.quote(self.path(name))}; new=$path.$$.new
flush() {{ sync "$1" 2>/dev/null || sync; }}
mkdir -p "$folder" && cat > "$new" && [ $(wc -c < "$new") -eq {len(text.encode(errors="surrogateescape"))} ] &&
  flush "$new" && {{ {then}; }} && flush "$folder" || {{ rm -f "$new"; exit 1; }}"""
        done = self.host.run(script, stdin=text, check=False)
        if not done.ok:
            raise BenchError(
                f"{self.host.name}: the journal cannot be written in {self.folder}: {done.reason}. "
                "Make room there, or set BENCH_STATE_DIR to a folder that outlives a reboot."
            )

    def release_command(self, journal_name: str) -> str:
        """Removes one journal, and the lock with the last: a machine may be in a run under two names."""
        return (
            f"cd {shlex.quote(self.folder)} && rm -f {shlex.quote(journal_name)} && set -- undo-*.sh && "
            'if [ ! -e "$1" ]; then rm -f lock busy timer.* ./*.new; fi'
        )

    def restore_command(self) -> str:
        spec = self.host.spec
        return shlex.join(["bench", "restore", *(["--ssh", spec.ssh] if spec.ssh else []), *["--sudo"] * spec.sudo])
