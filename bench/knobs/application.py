"""What `config`, `file` and `command` share for an application's setting: its restart, and its risk to data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from shlex import quote
from typing import Annotated, ClassVar, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from bench.hosts import Host
from bench.hosts.base import absent_program
from bench.hosts.shelltext import readable
from bench.knobs import RESTART_ARGUMENTS, Change, Knob, Setting, Shows
from bench.model.arguments import Arguments
from bench.model.findings import Consent, Finding
from bench.model.quantities import parse_duration

MAX_BYTES = 16384  # a value is journalled inside a shell command
Text = Annotated[str, Field(max_length=MAX_BYTES, pattern=r"^[^\x00]*$")]
Seconds = Annotated[float, BeforeValidator(lambda given: parse_duration(str(given)))]


class ApplicationArguments(Arguments):
    restart: Text = Field("", description="Shell text that restarts the service, and starts it if it is down.")
    ready: Text = Field("", description="Shell text that succeeds once the restarted service answers.")
    ready_timeout: Seconds = Field(60, gt=0, le=86400, description="How long `ready` is tried, like `90s` or `5m`.")
    risks_data: bool = Field(False, description="A crash could lose data with this value: it needs `--allow insecure`.")

    @model_validator(mode="after")
    def _ready_follows_a_restart(self) -> Self:
        if self.ready.strip() and not self.service:
            raise ValueError("`ready` is tried after a restart. Add `restart`, or leave `ready` out.")
        return self

    @property
    def service(self) -> str:
        """Settings with the same `restart` belong to one service, and share its restarts."""
        words = readable(self.restart)
        return words and f"a service with `{words}`"


ApplicationT = TypeVar("ApplicationT", bound=ApplicationArguments)


class ApplicationKnob(Knob[ApplicationT]):
    shell_arguments: ClassVar[tuple[str, ...]] = RESTART_ARGUMENTS
    restart_seconds = 3
    needs_root = False

    def shows(self, setting: Setting) -> Shows:
        return "configured"

    def restart_named(self, arguments: ApplicationT) -> str:
        return arguments.service

    def restart_command(self, setting: Setting) -> str:
        """A daemon that it leaves behind gets a session of its own, and none of bench's pipes."""
        return f"""({enter(setting.where)}; unset LC_ALL
said=$(mktemp 2>/dev/null) || said=/dev/null
$(command -v setsid) sh -c {quote(setting.where["restart"])} </dev/null >>"$said" 2>&1; code=$?
[ $code = 0 ] || tail -n 3 "$said" >&2
[ "$said" = /dev/null ] || rm -f "$said"; exit $code)"""

    def ready_command(self, setting: Setting) -> str:
        if "ready" not in setting.where:
            return ""
        ready, seconds = setting.where["ready"], int(setting.where["ready_timeout"])
        late = quote(f"`{' '.join(ready.split())}` did not succeed within {seconds}s")
        return f"""({enter(setting.where)}; end=$(($(date +%s) + {seconds}))
until said=$({_within(seconds, ready)}); do
  [ "$(date +%s)" -lt $end ] || {{ printf '%s\\n' {late}"${{said:+: $said}}" >&2; exit 1; }}
  sleep 0.1 2>/dev/null || sleep 1
done)"""


def for_application(host: Host, arguments: ApplicationArguments, changes: list[Change]) -> list[Change]:
    """The changes, with the restart and the consent that the arguments ask for."""
    where = {}
    if arguments.service:
        where = {"restart": arguments.restart, "folder": host.run("pwd").stdout.removesuffix("\n")}
    if arguments.ready.strip():
        where |= {"ready": arguments.ready, "ready_timeout": str(math.ceil(arguments.ready_timeout))}
    risk = {Consent.INSECURE} if arguments.risks_data else set()

    def extended(change: Change) -> Change:
        setting = replace(change.setting, where={**change.setting.where, **where}, restart=arguments.service)
        return Change(setting, change.value, change.consents | risk)

    return [each if each.value is None else extended(each) for each in changes]


def application_findings(host: Host, arguments: ApplicationArguments, *, later: bool) -> Iterator[Finding]:
    """With `later`, the settings do not exist yet, so the findings must ask for their consents."""
    slips = [
        slip
        for name in RESTART_ARGUMENTS
        for slip in slips_in(host, f"`{name}`", getattr(arguments, name), later=later)
    ]
    yield from slips
    if later:
        if arguments.service:
            yield Finding(f"A step restarts {arguments.service} on {host.name}", needs=Consent.RESTARTS)
        if arguments.risks_data:
            yield Finding(f"A step risks data on {host.name}", needs=Consent.INSECURE)
    elif arguments.ready.strip() and not slips and not host.run(_within(10, arguments.ready), check=False).ok:
        yield Finding(
            f"{host.name}: `{arguments.ready.strip()}` fails now. Correct it, or start the service: "
            "a restart fails until it succeeds, and the restore leaves the service running."
        )


def slips_in(host: Host, about: str, text: str, *, later: bool) -> Iterator[Finding]:
    """Text that changes something cannot be tried, but a slip in it need not wait for its step to show."""
    if not text.strip():
        return
    about = f"{host.name}: {about}"
    if not (parsed := host.run(["sh", "-n"], stdin=text, check=False)).ok:
        yield Finding(f"{about} is not valid for sh: {parsed.reason}. Correct it.", blocks=True)
    elif not later and (program := absent_program(host, text)):
        yield Finding(f"{about} runs '{program}', which is not there. Install it, or give its path.", blocks=True)


def enter(where: Mapping[str, str]) -> str:
    """Shell text that enters the folder where the run began: a restore may start anywhere."""
    return f"cd {quote(where['folder'])} 2>/dev/null"


def _within(seconds: int, text: str) -> str:
    return f"$(command -v timeout >/dev/null && echo timeout -s KILL {seconds}) sh -c {quote(text)} </dev/null 2>&1"
