"""The one narrow interface to a host. It asks for a POSIX shell there and nothing more."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Protocol, TypeVar

from bench.hosts import gathering
from bench.hosts.process import CommandFailed, Completed, Process, as_output, supervised
from bench.hosts.shelltext import with_secrets
from bench.model.checkpoint import HostSpec
from bench.model.errors import BenchError

# Parsers expect English. A login that is not root's often lacks the sbin folders, and RHEL's sudo drops /usr/local.
PRELUDE = 'LC_ALL=C; PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin"; export LC_ALL PATH\n'
# Scripts travel on standard input, since the length of a command line is limited.
RUN_INPUT = 'eval "$(command -p cat)"'
_RUN_LINE = 'IFS= read -r line && eval "$(eval "$line")"'  # the input then stays open, see `supervised`
BOOT_ID = "/proc/sys/kernel/random/boot_id"
_GREP_COMPLAINED = 123  # from xargs
KeyT = TypeVar("KeyT")


class HostLost(BenchError):
    """The host cannot be reached. A command that was under way may or may not have run."""


class HostKeyChanged(HostLost):
    """The host answers as another. Waiting does not help."""


class Files(Protocol):
    """Read-only access to a host's files, or to a saved tree of them."""

    def read(self, path: str) -> str | None: ...
    def read_all(self, *patterns: str) -> dict[str, str]: ...
    def glob(self, *patterns: str) -> list[str]: ...
    def resolve(self, *paths: str) -> dict[str, str]: ...


def quote_glob(pattern: str) -> str:
    """Quote for the shell, leaving only `*`, `?` and plain `[...]` sets active. `glob.escape` makes a path literal."""
    parts = re.split(r"(\[[*?\[]\]|[*?]|\[!?[0-9A-Za-z_-]+\])", pattern)
    return "".join(
        (shlex.quote(part[1]) if part in ("[*]", "[?]", "[[]") else part) if index % 2 else shlex.quote(part)
        for index, part in enumerate(parts)
        if part
    )


class Host(ABC):
    def __init__(self, spec: HostSpec) -> None:
        self.spec = spec
        self.name = spec.name
        self.login_output = ""  # what a login prints before it runs a command

    @property
    def is_local(self) -> bool:
        return self.spec.ssh is None

    @property
    def address(self) -> str | None:
        """Where other hosts send test traffic; None if only the user can say."""
        return self.spec.address

    @abstractmethod
    def _launch(self, script: str, *, stdin: bytes, limit: float | None, lifeline: bool = False) -> Process:
        """Start `sh -c script` in a process group of its own. With `lifeline`, its input stays open."""

    def _execute(self, script: str, limit: float | None) -> Completed:
        return self._launch(RUN_INPUT, stdin=script.encode(errors="surrogateescape"), limit=limit).wait()

    def connect(self) -> None:  # noqa: B027
        """Raise HostLost unless the host answers."""

    def close(self) -> None:  # noqa: B027
        """Drop the connection. The next command makes a new one."""

    def why_no_new_login(self, *, without_agent: bool = False) -> str | None:
        """Why a new connection would fail with nobody there to answer a prompt."""
        return None

    def run(
        self, command: str | Sequence[str], *, stdin: str = "", timeout: float | None = 120, check: bool = True
    ) -> Completed:
        """Run shell text, or a list of words that are quoted here. It finishes even if bench dies."""
        script = _as_script(command)
        whole = _whole(script, stdin)
        done = gathering.answer(self, whole) or self._execute(whole, timeout)
        if check and not done.ok:
            shown = script if len(script) < 200 and "\n" not in script else script.strip().split("\n")[0][:200] + " ..."
            raise CommandFailed(f"{self.name}: `{shown}` failed: {done.reason}")
        return done

    def run_many(self, commands: Iterable[str]) -> dict[str, Completed]:
        """Run several commands in one round trip, each with its own output and exit code."""
        distinct = list(dict.fromkeys(commands))
        if not distinct:
            return {}
        mark = hashlib.sha256(repr(distinct).encode()).hexdigest()[:16]
        done = self.run(
            "".join(f"(eval {shlex.quote(each)}); printf '{mark}%d:' $?; printf {mark}: >&2\n" for each in distinct)
        )
        outputs = re.split(rf"{mark}([0-9]+):", done.stdout)
        results = zip(distinct, outputs[1::2], outputs[::2], done.stderr.split(f"{mark}:"), strict=False)
        return {command: Completed(int(code), stdout, stderr) for command, code, stdout, stderr in results}

    def run_each(self, commands: Mapping[KeyT, str]) -> dict[KeyT, Completed]:
        """As `run_many`, with each result under its command's key."""
        done = self.run_many(commands.values())
        return {key: done[command] for key, command in commands.items()}

    def run_aside(self, script: str, timeout: float) -> Completed:
        """For another thread: it neither waits for the commands of `run`, nor drops their connection."""
        return self._execute(_whole(script), timeout)

    def start(
        self, command: str | Sequence[str], *, limit: float, tag: str = "", secrets: Mapping[str, str] | None = None
    ) -> Process:
        """Start a tool. It and its children end after `limit` seconds, or when bench stops it, dies or is cut off.

        `tag` becomes `$BENCH_TRIAL`, by which telemetry knows the tool's processes.
        """
        exports, script = with_secrets(_as_script(command), secrets or {})
        line = as_output(PRELUDE + exports + supervised(script, limit, tag)) + "\n"
        return self._launch(_RUN_LINE, stdin=line.encode(errors="surrogateescape"), limit=limit, lifeline=True)

    def read(self, path: str) -> str | None:
        """A file's text as it is; None if it is missing or unreadable."""
        done = self.run(f"cat < {shlex.quote(path)}", check=False)
        if done.timed_out:
            raise CommandFailed(f"{self.name}: {path} could not be read: {done.reason}")
        return done.stdout if done.ok else None

    def read_all(self, *patterns: str) -> dict[str, str]:
        """Every readable file that the globs match, without its last line break, in one round trip. Linux only."""
        if not patterns:
            return {}
        # One grep for all files: a cat for each takes seconds on a host with hundreds of CPUs.
        # It prints nothing of an empty file, so the names come first, and its complaints tell empty from unreadable.
        each = f'for f in {" ".join(map(quote_glob, patterns))}; do [ -f "$f" ] && printf \'%s\\0\' "$f"; done'
        script = f"names() {{ {each}; }}; names; printf '\\0'; names | xargs -0 grep -aHZ '' -- /dev/null"
        done = self.run(script, check=False)
        names, _, body = f"\0{done.stdout}".partition("\0\0")
        if done.timed_out or (names and done.code not in (0, _GREP_COMPLAINED)):
            raise CommandFailed(f"{self.name}: {patterns[0]} could not be read: {done.reason}")
        lines: dict[str, list[str]] = {name: [] for name in names.split("\0")[1:]}
        for name, line in re.findall(r"([^\0]*)\0([^\n]*)\n", body):
            lines.setdefault(name, []).append(line)
        repeats = Counter(names.split("\0"))
        return {
            name: "\n".join(found[: len(found) // max(repeats[name], 1)])
            for name, found in lines.items()
            if found or f"grep: {name}: " not in done.stderr
        }

    def glob(self, *patterns: str) -> list[str]:
        """The paths that exist, each pattern's matches sorted."""
        words = " ".join(map(quote_glob, patterns))
        script = f'for f in {words}; do if [ -e "$f" ]; then printf \'%s\\0\' "$f"; fi; done'
        return self.run(script).stdout.split("\0")[:-1] if patterns else []

    def resolve(self, *paths: str) -> dict[str, str]:
        """Where each path that exists leads, with all links followed. Linux only."""
        script = (
            f"for f in {' '.join(map(shlex.quote, paths))}; do\n"
            '  if [ -e "$f" ]; then printf \'%s\\0\' "$f"; readlink -fz -- "$f"; fi\ndone'
        )
        words = self.run(script).stdout.split("\0")[:-1] if paths else []
        return dict(zip(words[::2], words[1::2], strict=True))

    def has(self, program: str) -> bool:
        return self.run(f"command -v {shlex.quote(program)}", check=False).ok

    @cached_property
    def system(self) -> str:
        """`Linux` or `AIX`."""
        return self.run("uname -s").stdout.strip()

    @cached_property
    def is_root(self) -> bool:
        return self.run("id -u").stdout.strip() == "0"

    def boot_id(self) -> str:
        return (self.read(BOOT_ID) or "").strip()


class LocalHost(Host):
    """The machine that bench runs on."""

    def __init__(self, spec: HostSpec | None = None) -> None:
        super().__init__(spec or HostSpec())

    def _launch(self, script: str, *, stdin: bytes, limit: float | None, lifeline: bool = False) -> Process:
        sudo = ["sudo", "-n"] if self.spec.sudo and os.geteuid() != 0 else []
        # Here the input is a whole file, which sh reads by itself in half the time. A trial runs a dozen commands.
        arguments = [] if script == RUN_INPUT else ["-c", script]
        return Process([*sudo, "sh", *arguments], stdin=stdin, limit=limit, lifeline=lifeline)


def _as_script(command: str | Sequence[str]) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def _whole(script: str, stdin: str = "") -> str:
    """In braces, so that the shell runs nothing of a script that was cut off on its way."""
    return f"{f'{as_output(stdin)} | ' if stdin else ''}{{ {PRELUDE}{script}\n\n}}"


def absent_program(host: Host, text: str) -> str | None:
    """The program that shell text begins with, if the host cannot run it."""
    # Only a plain first word is surely a program, and not an assignment or a part of the shell's grammar.
    if not (program := re.match(r"\s*([\w./+-]+)(?:[ \t]+[^\s(]|\s*$)", text)):
        return None
    probe = f"command -v -- {program[1]} && case {program[1]} in */*) [ -x {program[1]} ];; esac"
    return None if host.run(probe, check=False).ok else program[1]
