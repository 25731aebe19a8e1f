"""`bench` as a process of its own, forked from one that has done the imports. Those are most of a short run's work.

The process takes signals and ends as any other. The fixture `bench` starts from scratch, and so shows a lost import.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from tests.support.waiting import wait_until

_PACKAGES = ("changes", "discovery", "knobs", "platforms", "runner", "workloads")
_MODULES = ("bench.cli.terminal_user", "bench.cli.tables", "alembic.command", "chardet", "sqlalchemy.dialects.sqlite")


class Forked:
    """The part of `subprocess.Popen` that the tests use. It has no input, and its outputs are pipes of text."""

    def __init__(self, arguments, env=None, cwd="."):
        ours, theirs = zip(os.pipe(), os.pipe(), strict=True)
        self.stdout, self.stderr = map(open, ours)
        self.pid = _ask([list(map(str, arguments)), dict(env or os.environ), os.path.abspath(cwd)], theirs)
        self.returncode = None
        for pipe in theirs:
            os.close(pipe)

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask(self.pid)
        return self.returncode

    def wait(self):
        wait_until(lambda: self.poll() is not None, "bench to end", 600)
        return self.returncode

    def communicate(self):
        with ThreadPoolExecutor() as pool, self.stdout, self.stderr:
            said = tuple(pool.map(lambda pipe: pipe.read(), (self.stdout, self.stderr)))
        self.wait()
        return said

    def send_signal(self, number):
        if self.poll() is None:  # the id is still its own: only `poll` has it reaped
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _ask(request, pipes=()):
    socket.send_fds(_server(), [json.dumps(request).encode()], pipes)
    answer = _server().recv(100)
    assert answer, "the process that forks bench has ended"
    return json.loads(answer)


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    root = os.path.abspath(f"{__file__}/../../..")
    with theirs:
        server = subprocess.Popen([sys.executable, "-m", __name__], stdin=theirs, cwd=root)
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


def _serve():
    """Returns only in a new process, which is then ready to be bench."""
    for package in (importlib.import_module(f"bench.{name}") for name in _PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for name in _MODULES:
        importlib.import_module(name)
    gc.freeze()
    with socket.socket(fileno=os.dup(0)) as tests:
        while (message := socket.recv_fds(tests, 1 << 20, 2))[0]:
            request, pipes = json.loads(message[0]), message[1]
            if isinstance(request, int):
                ended, status = os.waitpid(request, os.WNOHANG)
                answer = os.waitstatus_to_exitcode(status) if ended else None
            elif not (answer := os.fork()):
                return _become(*request, pipes)
            for pipe in pipes:
                os.close(pipe)
            tests.send(json.dumps(answer).encode())
    sys.exit()


def _become(arguments, environment, folder, pipes):
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), *pipes]):
        os.dup2(file, number)
        os.close(file)
    sys.stdin, sys.stdout, sys.stderr = open(0), open(1, "w"), open(2, "w", buffering=1)  # noqa: SIM115
    sys.argv[1:] = arguments
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path += filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))  # for plugins


if __name__ == "__main__":
    _serve()
    importlib.import_module("bench.__main__")
