"""The folder that `bench persist` writes: a README, and the files of each host in a folder of its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from bench.analysis.fleet import by_reason
from bench.analysis.wording import count_of, listing, run_label
from bench.model.errors import BenchError
from bench.persist.choice import Choice
from bench.persist.fleet import FleetChoice
from bench.persist.scripts import host_files, one_line
from bench.persist.settings import HostTuning, left_to_the_user, not_known, tuning_by_host
from bench.persist.tuned_profile import Profile
from bench.system.tuned import FACT

_README = "README.txt"
_MARK = "Written by bench persist"
_INSTALL = "Nothing is installed. Read the files, copy each folder to its host, and there, as root: sh install.sh"
_MOST_NAMED = 8


def write_folder(choice: Choice, out: Path | None, *, as_profile: bool = False) -> str:
    """Returns what was chosen, why, and how to install it."""
    folder = out or Path("persist", f"{choice.run.number}-{_plain(choice.run.name)}")
    files: dict[str, str] = {}
    lines = _add_hosts(choice, folder, files, as_profile)
    if not files:
        return _text([*lines, "There is no setting to make permanent, so nothing was written."])
    summary = _text([*lines, "", _INSTALL])
    _replace(folder, {**files, _README: f"{_MARK}.\n\n{summary}\n"})
    return summary


def write_fleet_folder(fleet: FleetChoice, out: Path | None, *, as_profile: bool = False) -> list[str]:
    """Returns the sentences of a summary. The README has every host."""
    folder = out or Path("persist", _plain(fleet.label))
    files: dict[str, str] = {}
    details, kept, left_out = [], {}, dict(fleet.left_out)
    for name, choice in fleet.chosen.items():
        if tuning_by_host(choice):
            details += ["", f"== {name} ==", *_add_hosts(choice, folder, files, as_profile, name)]
            kept[name] = choice.measured or ""
        else:
            left_out[name] = "there is no setting to make permanent"
    size = len(kept) + len(left_out)

    def summary(most: int) -> list[str]:
        return [
            f"Fleet {fleet.label}: there are files for {len(kept)} of {count_of(size, 'host')}.",
            *(f"State {state} for {listing(names, most)}." for state, names in by_reason(kept).items()),
            *(f"Left out {listing(names, most)}: {why}." for why, names in by_reason(left_out).items()),
        ]

    if not files and not _is_ours(folder / _README):
        return [*summary(_MOST_NAMED), "Nothing was written."]
    # Even without files, so that an earlier choice does not stay for a host that is now left out.
    _replace(folder, {**files, _README: f"{_MARK}.\n\n{_text([*summary(size), *details, '', _INSTALL])}\n"})
    return [*summary(_MOST_NAMED), f"{folder / _README} has each host's folder, reasons and settings.", _INSTALL]


def _add_hosts(choice: Choice, folder: Path, files: dict[str, str], as_profile: bool, member: str = "") -> list[str]:
    """Adds each host's files under a folder name that is not taken, and describes them."""
    run, hosts = choice.run, tuning_by_host(choice)
    title = f"State {choice.state.name} of {run_label(run)}."
    rehearsal = ["This run was a rehearsal: its figures say little."] if run.quick else []
    lines = [title, *choice.reasons, *rehearsal, *left_to_the_user(choice)]
    taken = {path.partition("/")[0] for path in files}
    for own_name, tuning in hosts.items():
        host = member if member and len(hosts) == 1 else f"{member} {own_name}".strip()
        name = _plain(host) if _plain(host) not in taken else f"{_plain(host)}.{len(taken)}"
        taken.add(name)
        origin = f"{_MARK} for host {host}: state {choice.state.name} of run {run.number}."
        found = str((run.environment.get(own_name, {}).get("facts") or {}).get(FACT, ""))
        profile = Profile.of(tuning, found) if as_profile else None
        own = profile.files(origin) if profile else host_files(tuning, origin)
        files |= {f"{name}/{file}": text for file, text in own.items()}
        lines += ["", f"Host {host}, in {folder / name}: {', '.join(sorted(own))}", *_settings(tuning)]
        lines += (f"  {sentence}" for sentence in (profile.sentences() if profile else ()))
    return lines


def _text(lines: Iterable[str]) -> str:
    return "\n".join(map(one_line, lines))


def _settings(tuning: HostTuning) -> Iterator[str]:
    for each in tuning.everything:
        old = each.old if each.certain else "(not known)"
        change = f"{old} -> {each.new}" if each.differs or not each.certain else each.new
        yield f"  {each.step}: {each.setting.key}: {change}"
    if others := [f"{each.setting.key} = {each.old}" for each in tuning.others if each.certain]:
        yield f"  In case the tuning moves them, undo.sh also sets: {', '.join(others)}."
    yield from (f"  {sentence}" for sentence in not_known(tuning))


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60].lower() or "unnamed"


def _replace(folder: Path, files: Mapping[str, str]) -> None:
    """The files of an earlier choice are removed, so that they are not installed too. No other file is touched."""
    for name in files:
        if (folder / name).exists() and not _is_ours(folder / name):
            raise BenchError(f"{folder / name} exists, and bench did not write it. Choose another folder with --out.")
    if _is_ours(folder / _README):
        for path in list(filter(_is_ours, folder.glob("*/*"))):
            if path.name != _README:
                path.unlink()
                with suppress(OSError):  # it is not empty
                    path.parent.rmdir()
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if name.endswith(".sh"):
            path.chmod(0o755)


def _is_ours(path: Path) -> bool:
    if not path.is_file() or path.is_symlink():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(100)
