"""Which runs measure a host, and which settings each may change: one file for each, where every user can see it.

Anyone can write such a file, so it is only ever parsed. Settings appear as digests, since a command may hold a secret.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import shlex
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from functools import cache

from pydantic import TypeAdapter

from bench.changes.folder import Holder
from bench.changes.settings import attempt
from bench.hosts import Host
from bench.knobs import Setting, knob_named
from bench.model.characters import printable
from bench.model.checkpoint import Identity
from bench.model.errors import BenchError, NotRestored
from bench.model.owner import is_alive

# It outlives a reboot, and belongs to root with the sticky bit, so that no user can remove another's claim.
# The variable is internal: it keeps bench's own tests apart.
FOLDER = "${_BENCH_CLAIMS:-/var/tmp}"
_READ = f"""for claim in "{FOLDER}"/bench-claim-*; do
  case $claim in *-{{token}}-* | *.new) continue ;; esac
  [ -f "$claim" ] && [ ! -h "$claim" ] && printf '%s\\0' "$claim" && dd if="$claim" bs=65536 count=64 | tr -d '\\000'
  printf '\\0\\0'
done 2>/dev/null"""


@dataclass(frozen=True)
class Claim:
    holder: Holder
    host: Identity
    user: str
    sudo: bool
    folder: str  # its state folder
    stem: str
    changes: bool  # False for a run that only measures this host
    settings: tuple[str, ...] = ()
    path: str = field(default="", compare=False)

    def __str__(self) -> str:
        text = f"{self.holder}{f' by {self.user}' if self.user else ''}"
        return printable(text[:300], "?")

    @property
    def text(self) -> str:
        return json.dumps(asdict(self))


def digest(setting: Setting) -> str:
    """A setting's name in a claim. It begins with a slash if all network namespaces of a machine share the setting."""
    name = attempt(lambda: knob_named(setting.knob).claim(setting))
    name = name if isinstance(name, str) else setting.key
    return "/" * name.startswith("/") + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]


@cache
def _adapter() -> TypeAdapter[Claim]:
    return TypeAdapter(Claim)


def read_claims(host: Host, token: str) -> list[Claim]:
    """The claims of other runs, from every host that shares this folder."""
    claims = []
    for record in host.run(_READ.replace("{token}", shlex.quote(token or "none"))).stdout.split("\0\0"):
        path, _, text = record.strip("\0").partition("\0")
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            claims.append(_adapter().validate_python({**json.loads(text), "path": path}))
    return claims


def standing_claims(host: Host, identity: Identity, token: str) -> list[Claim]:
    """A claim stands while its process lives or its journal is there, and where neither can be told."""
    probes = {
        _probe(claim): claim
        for claim in read_claims(host, token)
        if claim.host.boot == identity.boot or (claim.changes and claim.host.machine == identity.machine)
    }
    done = host.run_many(probes)
    return [claim for probe, claim in probes.items() if done[probe].ok]


def _probe(claim: Claim) -> str:
    alive = is_alive(claim.holder.process)
    if alive or not claim.changes:
        return f"{'false' if alive is False else 'true'} {shlex.quote(claim.path)}"
    own = f"{claim.folder}/bench-{claim.holder.token}-{claim.stem}"
    signs = shlex.join([f"{claim.folder}/undo-{claim.stem}.sh", f"{own}.changed"])
    if alive is None:  # it may be at its baseline, with nothing changed yet
        signs += f" {shlex.quote(own)}.sh {shlex.quote(own)}.hold.*"
    # Only "No such file" says that it has ended. Another user's folder gives "Permission denied".
    return f"ls -d -- {signs} 2>&1 | grep -v -e 'No such file' -e 'does not exist' -e 'not found' | grep -q ."


def refuse_conflicts(host: Host, identity: Identity, others: Iterable[Claim], settings: Collection[Setting]) -> None:
    for claim in others:
        # After a reboot, namespaces cannot be told apart.
        same_network = claim.host.network == identity.network or claim.host.boot != identity.boot
        theirs = {name for name in claim.settings if same_network or name.startswith("/")}
        if theirs and (taken := next((each for each in settings if digest(each) in theirs), None)):
            start = f"{taken.key} on {host.name} is"
            if is_alive(claim.holder.process) is False:
                raise NotRestored(
                    f"{start} still claimed by {claim}, which has ended. Have that user run `bench restore`. "
                    f"If it is back already, remove {claim.path}."
                )
            raise BenchError(f"{start} held by {claim}. Wait for that run, or have it stopped. Its claim: {claim.path}")


def company(host: Host, identity: Identity, others: Iterable[Claim]) -> list[str]:
    """A warning of the runs that share this host's CPUs and devices. A fleet of containers has many."""
    live = [each for each in others if each.host.boot == identity.boot and is_alive(each.holder.process) is not False]
    if len(live) > 2:
        return [f"Several other runs are at work on {host.name}. Each disturbs the others' figures."]
    return [
        f"Another run is {'changing other settings on' if claim.changes else 'measuring'} {host.name}: {claim}. "
        "Each disturbs the other's figures."
        for claim in live
    ]
