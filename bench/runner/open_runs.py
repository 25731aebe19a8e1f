"""The runs that this user began on this machine and that are not restored, whichever database each is in."""

from __future__ import annotations

import contextlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.changes.folder import Holder, StateFolder
from bench.hosts import HostSpec, LocalHost


@dataclass(frozen=True)
class OpenRun:
    holder: Holder
    folder: str  # the working directory
    hosts: tuple[HostSpec, ...]  # those that it changes


def _path(token: str) -> Path:
    return Path(StateFolder(LocalHost()).path, f"bench-{token}.run")


def remember(run: OpenRun) -> None:
    """Where that fails, `bench restore` has to be given the database."""
    with contextlib.suppress(OSError):
        path = _path(run.holder.token)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_text(json.dumps(asdict(run)))


def forget(token: str) -> None:
    with contextlib.suppress(OSError):
        _path(token).unlink()


def open_runs() -> list[OpenRun]:
    runs, pattern = [], _path("[0-9a-f]" * 12)
    for path in sorted(pattern.parent.glob(pattern.name)):
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            data = json.loads(path.read_text())
            runs.append(
                OpenRun(Holder.from_json(data["holder"]), data["folder"], tuple(HostSpec(**it) for it in data["hosts"]))
            )
    return runs
