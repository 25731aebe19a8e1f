"""fio's log files, which have a row for each I/O unless averaged, and so are never held in memory whole."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping

from bench.formats.base import Result, damage_refused
from bench.formats.fio.log_sets import LogName, is_log, log_name, read_logs
from bench.formats.recognition import without_debris
from bench.results.importing.files import InputFile

_MOST_KEPT = 4 << 20  # characters of one run's logs, as its raw output


def as_log(file: InputFile) -> LogName | None:
    """Its name's parts, if the file is a log by name and by content."""
    name = log_name(os.path.basename(file.path))
    if not (name and os.path.isfile(file.path)):
        return None
    head = without_debris(next(file.blocks(), "")[:4096])
    return name if is_log(head) or (name.kind == "slat" and not head.strip()) else None


def read_log_files(files: Mapping[LogName, InputFile]) -> tuple[Result, str, str]:
    """The result of one run's logs, the digest of all their text, and the text that is kept."""
    with damage_refused("fio log"):
        result = read_logs({name: map(without_debris, file.blocks()) for name, file in files.items()})
    digest, kept = hashlib.sha256(), []
    for index, file in enumerate(files.values()):
        if len(files) > 1:
            kept.append("\n" * bool(index) + f"==> {os.path.basename(file.shown)} <==\n")
            digest.update(kept[-1].encode())
        room, left_out = _MOST_KEPT // len(files), 0
        for block in file.blocks():
            digest.update(block.encode())
            if room > 0:
                kept.append(block)
                room -= len(block)
            else:
                left_out += block.count("\n")
        kept += [f"[{left_out:,} more rows were read, but not kept]\n"] if left_out else []
    return result, digest.hexdigest(), "".join(kept)
