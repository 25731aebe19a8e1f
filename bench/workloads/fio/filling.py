"""Writes real data where fio will read: to bench's own scratch files, and to an empty range of the user's."""

from __future__ import annotations

import shlex
from dataclasses import dataclass

from bench.hosts import Host
from bench.model.errors import BenchError
from bench.workloads.base import Session
from bench.workloads.common import IN_TEMPORARY_FOLDER
from bench.workloads.fio.command import aimed_at
from bench.workloads.fio.target import MEMORY_FILE_SYSTEMS, look_at, slow_io_limit

_MEBIBYTE = 1 << 20
_FOLDER = """cd -- "$folder" 2>/dev/null && [ -w . ] &&
  printf '%s\\0' "$PWD" "$(stat -fc %T .)" "$(df -Pk . | awk 'NR == 2 { print $(NF - 2) }')" """


@dataclass(frozen=True)
class Folder:
    path: str
    file_system: str
    free: int


def scratch_folder(host: Host, directory: str) -> Folder | None:
    """The folder named, if it can be written to. By default, the first usual place that is not in memory."""
    places = shlex.quote(f"./{directory}" if directory[:1] != "/" else directory) if directory else ""
    places = places or '"${TMPDIR:-/var/tmp}" /var/tmp . "$HOME" /tmp'
    fields = host.run(f"for folder in {places}; do ({_FOLDER}); done", check=False).stdout.split("\0")[:-1]
    triples = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    folders = [
        Folder(path, system, int(free) * 1024 if free.isdecimal() else 1 << 62) for path, system, free in triples
    ]
    return min(folders, key=lambda folder: folder.file_system in MEMORY_FILE_SYSTEMS, default=None)


def scratch_bytes(span: range) -> int:
    return -(-span.stop // _MEBIBYTE) * _MEBIBYTE


def scratch_path(session: Session, folder: Folder, size: int, key: str) -> str:
    return f"{folder.path.rstrip('/')}/bench-{session.token}/scratch-{size}{key}"


def make_scratch(session: Session, host: Host, path: str, size: int) -> None:
    """The file gets its name only when it is whole, so that a resumed run can trust the one that it finds."""
    folder, whole, part = (shlex.quote(name) for name in (path.rpartition("/")[0], path, f"{path}.part"))
    session.clean_up(host.name, f"rm -f {whole} {part}; rmdir {folder} 2>/dev/null; [ ! -e {whole} ]")
    host.run(f"mkdir -m 700 {folder} || {{ [ -d {folder} ] && [ ! -L {folder} ] && [ -O {folder} ]; }}")
    if look_at(host, path).size != size:
        host.run(f"dd if=/dev/null of={part} bs=1 seek={size}")
        fill(session, host, f"{path}.part", range(size))
        host.run(f"mv {part} {whole}")


def fill(session: Session, host: Host, path: str, span: range) -> None:
    """Random data, which storage can neither compress nor deduplicate, on every byte of `span` and no other."""
    link, filename = aimed_at(path)
    bulk = len(span) // _MEBIBYTE * _MEBIBYTE
    for start, size, block in ((span.start, bulk, _MEBIBYTE), (span.start + bulk, len(span) - bulk, len(span) - bulk)):
        if not size:
            continue
        command = ["fio", "--name=fill", filename, "--thread", "--rw=write", "--ioengine=psync"]
        command += [f"--offset={start}", f"--size={size}", f"--bs={block}", "--refill_buffers", "--end_fsync=1"]
        command += ["--allow_file_create=0", "--fallocate=none"]
        with session.start(host.name, IN_TEMPORARY_FOLDER + link + shlex.join(command), slow_io_limit(size)) as process:
            done = process.wait()
        if not done.ok:
            raise BenchError(
                f"{host.name}: {path} could not be filled: {done.reason}. Check that its storage has room for "
                f"{len(span) / _MEBIBYTE:.0f} MiB, or give a smaller `size`."
            )
