"""A process's hold on one host. Every write goes through it, and checks on the host that it still stands."""

from __future__ import annotations

import contextlib
import json
import math
import re
import secrets
import shlex
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib.resources import files

from bench.changes import claims, units
from bench.changes.context import RunContext
from bench.changes.folder import Contents, Holder, StateFolder, stem_of
from bench.changes.identity import identity_of
from bench.changes.settings import BRIEF_SECONDS
from bench.hosts import Completed, HostLost
from bench.hosts.base import PRELUDE
from bench.hosts.process import as_output
from bench.knobs import Setting
from bench.model.checkpoint import Identity
from bench.model.errors import BenchError

_ORPHAN_SECONDS = 10  # how long an ordinary write may go on after its run has died
_LONGEST_LINK_CHANGE = 600
# The files that release 0.1.0 left beside a journal. A timer among them would write over what is restored.
_OLD_TIMERS = " ".join(f'"$b_folder"/timer.{"[0-9a-f]" * 8}.{end}' for end in ("armed", "fired", "cancelled"))
_OLD_WRITE = 'read -r b_pid b_boot b_rest < "$b_folder/busy" && b_stamp "$b_pid" && [ "${b_stamp%-*}" = "$b_boot" ]'


class HoldLost(BenchError):
    """The lease has run out, or another process has taken the host. Nothing more was written."""


class WriteInDoubt(BenchError):
    """A round trip did not come to its end. Any of its writes may have been made."""


@dataclass(frozen=True)
class WriteCommand:
    text: str
    only_if: str = ""  # a check; where it fails, neither this command nor any after it runs


@cache
def _shell(name: str) -> str:
    return files(__package__).joinpath(f"{name}.sh").read_text()


class Hold:
    def __init__(self, folder: StateFolder, holder: Holder, *, stem: str = "", changes: bool = True) -> None:
        self.folder, self.host = folder, folder.host
        self.holder = holder
        self.stem = stem or stem_of(self.host.name)
        self.changes = changes  # False on a host that is only measured: it takes no lock
        self.claimed: set[Setting] = set()
        self.read_back = False  # True once an ended run's journal has been verified against the host
        self._process = secrets.token_hex(4)
        self._turn = 0  # counts each `take`; 0 while the host is not held, or can take no file at all

    @cached_property
    def identity(self) -> Identity:
        return identity_of(self.host)

    @cached_property
    def outlives_reboot(self) -> bool:
        return self.changes and units.may_run_at_boot(self.host, self.folder.path)

    @property
    def journal_path(self) -> str:
        return self.folder.file(f"undo-{self.stem}.sh")

    def is_ours(self, contents: Contents) -> bool | None:
        """Whether this process holds the host. None if nobody does."""
        holds = contents.own(self.holder.token, self.stem, "hold.")
        return all(each.startswith(self._process) for each in holds) if holds else None

    def lock(self) -> None:
        """A link is made whole or not at all, and only by one of two runs that race."""
        self._put("lock", json.dumps(asdict(self.holder)), then='ln "$new" "$path" 2>/dev/null; rm -f "$new"')
        if getattr(self.folder.contents().holder, "token", None) != self.holder.token:
            raise BenchError(f"{self.host.name}: another run took {self.folder.file('lock')} just now. Try again.")

    def sign(self, holder: Holder | None = None) -> None:
        """Say in the lock and the claim who is at work."""
        self.holder = holder or self.holder
        if self.changes:
            self._put("lock", json.dumps(asdict(self.holder)))
        if self.claimed or not self.changes:
            self._publish()

    def take(self) -> None:
        """From now on no earlier write passes the fence, not even one of this process that is still on its way."""
        self._turn += 1
        script = f"""(umask 077; mkdir -p "$b_folder"); {{ true > "$b_own.hold.$b_hold"; }} || b_hold=
for file in "$b_own".hold.*; do [ "$file" = "$b_own.hold.$b_hold" ] || rm -f "$file"; done
rm -f {_OLD_TIMERS if self.changes else ""} "$b_own".new.*; [ -n "$b_hold" ]"""
        if not self.run(script, check=False).ok:
            self._turn = 0

    def claim(self, settings: Collection[Setting]) -> None:
        """The claim is made before the others are read, so of two runs that race at least one sees the other."""
        before, self.claimed = self.claimed, self.claimed | set(settings)
        try:
            self._publish()
            claims.refuse_conflicts(self.host, self.identity, self.others(), self.claimed)
        except BenchError:
            self.claimed = before
            with contextlib.suppress(BenchError):
                self._publish()
            raise

    def notice_reboot(self) -> None:
        """A claim names the boot that it was made in, so it is made again after a reboot."""
        if self.host.boot_id() != self.identity.boot:
            del self.identity
            self._publish()

    def is_claimed(self) -> bool:
        return self.run('[ -e "$b_claim" ]', check=False).ok

    def others(self) -> list[claims.Claim]:
        return claims.standing_claims(self.host, self.identity, self.holder.token)

    def write(
        self,
        commands: Sequence[WriteCommand],
        *,
        journal: str | None = None,
        stop_at_failure: bool = True,
        timeout: float | None = BRIEF_SECONDS,
        short_lease: float | None = None,
    ) -> list[Completed]:
        """Run the commands in one round trip, and return the results of those that ran.

        The `journal` is on the disk before the first command; an empty one is removed. With `short_lease`, the host
        puts itself back that many seconds after the last command, unless it hears from bench.
        """
        if journal is not None:
            commands = [WriteCommand(self._journal_command(journal)), *commands]
        parting, short = secrets.token_hex(8), "" if short_lease is None else math.ceil(short_lease)
        lines = [
            f"b_parting={parting} b_stop_at_failure={'yes' * stop_at_failure} b_short_lease={short}",
            f"b_begin {'brief' if timeout and not short else 'patient'}",
            f"b_renew {short + _LONGEST_LINK_CHANGE}" if isinstance(short, int) else "",
            *(shlex.join(["b_write", each.only_if, each.text]) for each in commands),
            "b_finish",
        ]
        done = self.run("\n".join(lines), timeout=timeout, check=False)
        *codes, end = done.stdout.split() or [""]
        if end != "end":
            raise WriteInDoubt(done.reason if done.timed_out else f"its shell was ended ({done.reason})")
        if "lost" in codes:
            raise self.lost()
        said = [*done.stderr.split(parting), *[""] * len(codes)]
        results = [Completed(int(code), "", text) for code, text in zip(codes, said, strict=False)]
        if journal is not None and not (saving := results.pop(0)).ok and stop_at_failure:
            raise self._unwritable(saving)
        return results

    def run_to_its_end(self, command: str) -> Completed:
        return self.write([WriteCommand(command)], timeout=None)[0]

    def renew(self, seconds: float | None, *, aside: bool = False) -> bool:
        """Give the lease `seconds` from now, or end it with None. Returns whether the hold stands."""
        script = f"{self.library('write')}\nb_renew {'off' if seconds is None else math.ceil(seconds)} || exit 9"
        done = self.host.run_aside(PRELUDE + script, 20) if aside else self.host.run(script, timeout=60, check=False)
        if done.code != 9 and not done.ok:
            raise HostLost(f"{self.host.name}: its lease could not be renewed: {done.reason}.")
        return done.ok

    def install_watcher(self, seconds_after_boot: float | None) -> None:
        """The watcher keeps this login's PATH and working directory, which a boot would not give it."""
        login = shlex.quote(PRELUDE + "; ".join(self._login_settings()))
        self._put(self._own(".sh"), f"eval {login}\nb_changes={'yes' * self.changes}\n{self.library('watch')}")
        if self.outlives_reboot and seconds_after_boot is not None:
            words = ["/bin/sh", self.folder.file(self._own(".sh")), str(math.ceil(seconds_after_boot))]
            units.install(self.host, self._own("", "bench-lease"), units.lease_unit(words))

    def save_clean_ups(self, commands: Sequence[str]) -> None:
        self._put(self._own(".clean"), "".join(f"({command})\n" for command in commands))

    def is_idle(self, *, end_brief_write: bool = False) -> bool:
        script = f"b_living brief || b_living patient || {{ {_OLD_WRITE}; }} 2>/dev/null || echo idle"
        return self.run("b_end_brief_write; " * end_brief_write + script, timeout=30, check=False).stdout == "idle\n"

    def wait_until_idle(self, context: RunContext) -> None:
        """Wait out a write that an earlier process or connection began, or the lease's undo."""
        began = time.monotonic()

        def is_idle() -> bool | None:
            return self.is_idle(end_brief_write=time.monotonic() - began > _ORPHAN_SECONDS) or None

        # Only a real wait may be interrupted, or a second Ctrl-C would call off the restore that the first began.
        with contextlib.suppress(HostLost):
            if is_idle():
                return
        context.until(self.host, is_idle, f"{self.host.name} to finish its last change")

    def accept_receipt(self) -> None:
        """Opens the fence again. The receipt stays under another name until the host is verified."""
        self.run('[ ! -e "$b_own.receipt" ] || mv -f "$b_own.receipt" "$b_own.undone"')

    def forget_receipt(self) -> None:
        self.run('rm -f "$b_own.undone"')

    def leave(self, *, until_boot: bool = False) -> None:
        """The host stays changed and locked, with no lease and no process at work: anyone may now restore it."""
        if self.run(f"b_held || exit; b_end_lease; {'true' if until_boot else 'b_remove_unit'}", check=False).ok:
            self.sign(replace(self.holder, process=None))

    def release(self) -> None:
        if (done := self.run("b_held || exit 9; b_release", check=False)).code == 9:
            raise self.lost()
        if not done.ok:
            raise BenchError(f"{self.host.name}: {self.journal_path} cannot be removed: {done.reason}. Remove it.")
        self._turn, self.claimed = 0, set()

    def release_ended(self) -> None:
        """Release the hold of a run that has ended, unless someone has resumed it just now."""
        self.run('if [ -e "$b_own.receipt" ] || [ ! -e "$b_journal" ]; then b_release; fi')

    def release_remains(self) -> None:
        """Remove the files of a run that has no journal here. A journal of that name belongs to another run."""
        self.run("b_journal=$b_own.none; b_release")

    def lost(self) -> HoldLost:
        return HoldLost(f"{self.host.name}: this run no longer holds it. Its lease has run out, or it was taken over.")

    def library(self, name: str, *, fenced: bool = True) -> str:
        """Shell text: this hold's `b_` variables, then hold.sh, then the script `name`.sh."""
        values = {
            "folder": self.folder.path,
            "token": self.holder.token,
            "own": self.folder.file(self._own("")),
            "journal": self.journal_path if self.changes else self.folder.file(self._own(".none")),
            "hold": f"{self._process}{self._turn}" if self._turn and fenced else "",
            "unit": units.path_of(self._own("", "bench-lease")) if self.outlives_reboot else "",
        }
        given = " ".join(f"b_{key}={shlex.quote(value)}" for key, value in values.items())
        claim = f'b_claim="{claims.FOLDER}"/{self._own("", "bench-claim")}'
        return f"{given} {claim}\n{_shell('hold')}{_shell(name)}"

    def run(self, script: str, *, timeout: float | None = 120, check: bool = True) -> Completed:
        done = self.host.run(f"{self.library('write')}\n{script}", timeout=timeout, check=False)
        if check and not done.ok:
            raise self._unwritable(done)
        return done

    def _own(self, ending: str, start: str = "bench") -> str:
        return f"{start}-{re.sub('[^0-9A-Za-z]', '', self.holder.token)}-{self.stem}{ending}"

    def _login_settings(self) -> list[str]:
        names = ("PATH", "HOME", "_BENCH_CLAIMS")
        values = self.host.run(f"""printf '%s\\0' {" ".join(f'"${name}"' for name in names)} "$PWD\"""").stdout
        *settings, folder, _ = map(shlex.quote, values.split("\0"))
        return [*(f"export {name}={value}" for name, value in zip(names, settings, strict=True)), f"b_home={folder}"]

    @cached_property
    def _user(self) -> str:
        return self.host.run("id -un", check=False).stdout.strip()

    def _publish(self) -> None:
        names = tuple(sorted(set(map(claims.digest, self.claimed))))
        about = (self._user, self.host.spec.sudo, self.folder.path, self.stem, self.changes)
        text = claims.Claim(self.holder, self.identity, *about, names).text
        # In a folder that all can write, a name may be a planted link: the file is made afresh or not at all.
        script = f"""umask 022; set -C; new=$b_claim.{secrets.token_hex(8)}.new
{as_output(text)} | cat > "$new" && [ ! -d "$b_claim" ] && mv -f "$new" "$b_claim" && exit
rm -f "$new"; printf %s "${{b_claim%/*}}"; exit 1"""
        if not (done := self.run(script, check=False)).ok:
            raise BenchError(
                f"{self.host.name}: this run's claim cannot be written in {done.stdout}: {done.reason}. "
                "Make room there, and let every user write to it."
            )

    def _journal_command(self, text: str) -> str:
        if not text:
            return 'rm -f "$b_journal" "$b_own.changed"'
        # The second file tells a journal that someone has deleted from one that was not needed.
        return f'({self._put_command(f"undo-{self.stem}.sh", text)}) && true > "$b_own.changed"'

    def _put(self, name: str, text: str, then: str = 'mv -f "$new" "$path"') -> None:
        self.run(self._put_command(name, text, then))

    def _put_command(self, name: str, text: str, then: str = 'mv -f "$new" "$path"') -> str:
        """Shell text that leaves the file whole and on disk, or as it was."""
        return f"""umask 077; path={shlex.quote(self.folder.file(name))}; new=$b_own.new.$$
flush() {{ sync "$1" 2>/dev/null || sync; }}
mkdir -p "$b_folder" && {as_output(text)} | cat > "$new" &&
  flush "$new" && {{ {then}; }} && flush "$b_folder" || {{ rm -f "$new"; exit 1; }}"""

    def _unwritable(self, done: Completed) -> BenchError:
        return BenchError(
            f"{self.host.name}: the journal cannot be written in {self.folder.path}: {done.reason}. "
            "Make room there, or set BENCH_STATE_DIR to a folder that outlives a reboot."
        )
