"""A host behind the system's OpenSSH client, over one multiplexed connection."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

from bench.hosts.base import RUN_INPUT, Host, HostKeyChanged, HostLost
from bench.hosts.process import Completed, Process
from bench.hosts.shell import Shell
from bench.model.checkpoint import HostSpec
from bench.model.errors import BenchError

_OPTIONS_WITH_VALUE = frozenset("BbcFIiJlmoPp")
_PLAIN_OPTIONS = frozenset("46AaCKkqvx")
# ssh exits 255 when it fails, and so does `qm`. A command's own 255 is told apart by this last word.
_OWN_255 = "\n[bench: exit 255]"
_LOGIN_SECONDS = 120
_OVER_THE_MASTER = ("ControlMaster=no", "BatchMode=yes", "ConnectTimeout=20")


def ssh_words(destination: str) -> list[str]:
    """Split `-p 2222 root@host` into ssh's arguments, refusing anything that would be a remote command."""
    try:
        words = iter(shlex.split(destination))
    except ValueError as error:
        raise ValueError(f"'{destination}' is not an SSH destination: {str(error).lower()}.") from None
    options, names = [], []
    for word in words:
        if not word.startswith("-"):
            names.append(word)
        elif word[1:2] in _OPTIONS_WITH_VALUE:
            options += [word[:2], word[2:] or next(words, "")]
        elif word[1:] and set(word[1:]) <= _PLAIN_OPTIONS:
            options.append(word)
        else:
            raise ValueError(f"bench cannot work with ssh's option '{word}'. Leave it out.")
    # A ProxyCommand hands the name to a shell, and older clients do not check it first.
    if len(names) != 1 or set(names[0]) & set(" \t\n'\"`$\\;&<>|(){}"):
        raise ValueError(f"'{destination}' is not an SSH destination. Write it like root@host or -p 2222 root@host.")
    return [*options, "--", names[0]]


class SshHost(Host):
    def __init__(self, spec: HostSpec) -> None:
        super().__init__(spec)
        try:
            self._words = ssh_words(spec.ssh or "")
        except ValueError as error:
            raise BenchError(str(error)) from None
        if not shutil.which("ssh"):
            raise BenchError("ssh is not installed on this machine. Install the OpenSSH client (openssh-client).")
        # A socket's path is limited to about 100 bytes.
        folder = tempfile.mkdtemp(prefix="bench-ssh-", dir=None if len(tempfile.gettempdir()) < 50 else "/tmp")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._socket = Path(folder, "control")
        self._shell: Shell | None = None
        self._may_prompt = sys.stdin is not None and sys.stdin.isatty()
        self._needs_no_prompt = False  # as far as a login has shown

    @cached_property
    def address(self) -> str | None:
        if self.spec.address:
            return self.spec.address
        config = Process(["ssh", "-G", *self._words], stdin=b"", limit=30).wait().stdout
        return next((line.split()[1] for line in config.splitlines() if line.startswith("hostname ")), None)

    def connect(self) -> None:
        if self._socket.exists():
            return
        self.close()
        # Only the first login may ask for a password or about a host key: later, nobody may be there to answer.
        prompts, self._may_prompt = self._may_prompt, False
        options = ["ControlMaster=yes", "ControlPersist=30", "ConnectTimeout=20", "ServerAliveInterval=30"]
        argv = self._argv(*options, *([] if prompts else ["BatchMode=yes"]), command="true")
        # A file, not a pipe: the master stays behind and would hold a pipe open.
        with tempfile.TemporaryFile() as errors:
            try:
                code = subprocess.run(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    timeout=_LOGIN_SECONDS,
                    start_new_session=not prompts,
                ).returncode
            except subprocess.TimeoutExpired:
                raise self._lost("the login timed out") from None
            errors.seek(0)
            said = errors.read().decode(errors="replace")
        if "HOST IDENTIFICATION HAS CHANGED" in said and "Host key verification failed" in said:
            raise HostKeyChanged(
                f"{self.name}: its SSH host key has changed: cloud-init may have set it up anew, or another machine "
                f"has its address. `ssh {self.spec.ssh}` says how to drop the old key, if you trust the new one."
            )
        if code != 0:
            raise self._lost(Completed(code, "", said).reason)
        self._needs_no_prompt |= not prompts

    def why_no_new_login(self, *, without_agent: bool = False) -> str | None:
        hides_agent = without_agent and "SSH_AUTH_SOCK" in os.environ
        if self._needs_no_prompt and not hides_agent:
            return None
        argv = self._argv("BatchMode=yes", "ConnectTimeout=20", command="true", shared=False)
        hiding = ["env", "-u", "SSH_AUTH_SOCK"] if hides_agent else []
        done = Process([*hiding, *argv], stdin=b"", limit=_LOGIN_SECONDS).wait()
        self._needs_no_prompt |= done.ok
        return None if done.ok else done.reason

    def close(self) -> None:
        if self._socket.exists():
            Process(["ssh", "-S", str(self._socket), "-O", "exit", *self._words], stdin=b"", limit=5).wait()
            self._socket.unlink(missing_ok=True)
        if self._shell:
            self._shell.close()
            self._shell = None

    def run_aside(self, script: str, timeout: float) -> Completed:
        whole = f"{{ {script}\n}}".encode(errors="surrogateescape")
        return Process(self._sh("-c", RUN_INPUT), stdin=whole, limit=timeout).wait()

    def _execute(self, script: str, limit: float | None) -> Completed:
        self.connect()
        # It also keeps the connection through long windows, and lets it go soon after bench, however that ends.
        if not (self._shell and self._shell.is_ready):
            self._shell = Shell(self._sh())
        shell = self._shell
        done = shell.run(script, limit)
        self.login_output = self.login_output or shell.login_output
        return done if shell.answered else self._review(done)

    def _launch(self, script: str, *, stdin: bytes, limit: float | None, lifeline: bool = False) -> Process:
        self.connect()
        marked = f'trap : TERM; sh -c "$1"; c=$?; [ $c != 255 ] || printf %s {shlex.quote(_OWN_255)} >&2; exit $c'
        argv = self._sh("-c", marked, "sh", script)
        return Process(argv, stdin=stdin, limit=limit, lifeline=lifeline, review=self._review)

    def _sh(self, *arguments: str) -> list[str]:
        command = shlex.join(["exec", *(["sudo", "-n"] if self.spec.sudo else []), "sh", *arguments])
        return self._argv(*_OVER_THE_MASTER, command=command)

    def _argv(self, *options: str, command: str, shared: bool = True) -> list[str]:
        fixed = ("RequestTTY=no", "RemoteCommand=none", "ClearAllForwardings=yes", "LogLevel=ERROR", *options)
        socket = str(self._socket) if shared else "none"
        return ["ssh", "-S", socket, *(f"-o{option}" for option in fixed), *self._words, command]

    def _review(self, done: Completed) -> Completed:
        if done.stderr.endswith(_OWN_255):
            return Completed(done.code, done.stdout, done.stderr.removesuffix(_OWN_255), done.timed_out)
        if done.timed_out:
            probe = self._argv(*_OVER_THE_MASTER, command="true")
            if Process(probe, stdin=b"", limit=10).wait().ok:
                return done
        elif done.code != 255 and done.code >= 0:
            return done
        self.close()
        raise self._lost("the connection was lost" + (f" ({done.reason})" if done.code == 255 and done.stderr else ""))

    def _lost(self, reason: str) -> HostLost:
        reason = reason.rstrip(".")
        return HostLost(f"{self.name}: cannot be reached: {reason}. Check that `ssh {self.spec.ssh}` logs in.")
