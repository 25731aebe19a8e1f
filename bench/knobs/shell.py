"""Shell text that several knobs need."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable
from shlex import quote

from bench.errors import BenchError
from bench.hosts import Completed, Host


def run_each(host: Host, commands: Iterable[str]) -> dict[str, Completed]:
    """Run several commands in one round trip, each with its own output and exit code."""
    distinct = list(dict.fromkeys(commands))
    if not distinct:
        return {}
    mark = secrets.token_hex(8)
    script = "".join(
        f"(eval {quote(command)}) </dev/null; printf '{mark}%d:' $?; printf {mark}: >&2\n" for command in distinct
    )
    done = host.run(["sh"], stdin=script)
    outputs = re.split(rf"{mark}([0-9]+):", done.stdout)
    results = zip(distinct, outputs[1::2], outputs[::2], done.stderr.split(f"{mark}:"), strict=False)
    return {command: Completed(int(code), stdout, stderr) for command, code, stdout, stderr in results}


def fail(message: str) -> str:
    return f"{{ printf '%s\\n' {quote(message)} >&2; false; }}"


def write_file(path: str, text: str, ending: str = "\n") -> str:
    """Overwrite a file, and never create one. `tee` gives the kernel's reason for a refusal, which dash does not."""
    layout = quote("%s" + ending.replace("\r", "\\r").replace("\n", "\\n"))
    return f"ls -Ld {quote(path)} >/dev/null && printf {layout} {quote(text)} | tee {quote(path)} >/dev/null"


def require_program(host: Host, program: str, package: str) -> None:
    if not host.has(program):
        raise BenchError(f"{program} is not installed on {host.name}. Install the package {package}.")
