"""Where a scratch PostgreSQL lives, and where PostgreSQL's programs are."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re

from bench.model.quantities import parse_switch

FOLDER = r"/[A-Za-z0-9_./+-]{1,79}"  # needs no quotes, and leaves room for a socket's name
# Sets $bin to the folder of initdb. Debian's and PGDG's packages keep it off the PATH; there the newest counts.
FIND_SERVER = """bin=$(command -v initdb ||
  ls -dv /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb 2>/dev/null | tail -n 1)
[ -n "$bin" ] && bin=$(dirname "$(readlink -f "$bin")")"""
PGDG_PATH = 'for bin in /usr/pgsql-*/bin; do [ ! -d "$bin" ] || PATH=$PATH:$bin; done\n'


def scratch_folder(text: str) -> str:
    """The folder that a `scratch:` means, or nothing. For `true` it stays the same from run to run of one project."""
    if re.fullmatch(FOLDER, text) and posixpath.normpath(text).strip("/"):
        return posixpath.normpath(text)
    try:
        wanted = text.lower() != "none" and parse_switch(text)
    except ValueError:
        raise ValueError(
            "Write true, or the whole path of a folder that bench is to make: up to 80 letters, digits and _./+-"
        ) from None
    project = hashlib.sha256(os.fsencode(f"{os.getuid()} {os.getcwd()}")).hexdigest()[:10]
    return f"/var/tmp/bench-postgres-{project}" if wanted else ""


def data_folder(folder: str) -> str:
    """It holds postgresql.conf and the socket."""
    return f"{folder}/data"


def control_script(folder: str) -> str:
    return f"{folder}/bench-control.sh"


def is_scratch(folder: str) -> str:
    """Shell text that succeeds if bench made the folder, as this user."""
    return f"{{ [ ! -L {folder} ] && [ -O {folder} ] && [ -f {control_script(folder)} ]; }}"
