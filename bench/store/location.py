"""Where a database is. Only `Location.url` knows a password."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from bench.model.errors import BenchError

DEFAULT = "results/bench.db"
_FORM = "Give a file's path, or a URL like postgresql://USER@HOST:5432/DATABASE."
_SECRET_PARAMETER = re.compile(r"(?<=[?&])(\w*password)=([^&]*)&?", re.IGNORECASE)


@dataclass(frozen=True)
class Location:
    shown: str
    path: Path | None = None  # of SQLite
    url: URL | None = field(default=None, repr=False)  # of PostgreSQL

    def inode(self) -> int | None:
        """The inode tells a file that was moved from a copy of it."""
        try:
            return self.path.stat().st_ino if self.path else None
        except OSError:
            return None


def parse_location(given: str | os.PathLike[str] | None) -> Location:
    text = (os.environ.get("BENCH_DB") or DEFAULT) if given is None else os.fspath(given)
    if server := re.match(r"\s*postgres(?:ql)?(?:\+\w+)?:/+", text, re.IGNORECASE):
        return _server(text[server.end() :].strip())
    text = text.removeprefix("sqlite:///")
    # Never echo what may be a mistyped URL or connection string, nor make a file of that name.
    if re.search(r"://|password\s*=|:[^/]*@", text, re.IGNORECASE) or text.strip() in ("", ":memory:"):
        raise BenchError(f"The database is named neither by a path nor by a PostgreSQL URL. {_FORM}")
    return Location(text, path=Path(os.path.expanduser(text)).absolute())


def _server(text: str) -> Location:
    secrets = {name.lower(): unquote(value) for name, value in _SECRET_PARAMETER.findall(text)}
    # Split at the last @, so that no part of a password with a bare @ or / in it is taken for the host.
    credentials, _, place = _SECRET_PARAMETER.sub("", text).rstrip("?&").rpartition("@")
    user, _, password = credentials.partition(":")
    try:
        public = make_url(f"postgresql://{place}").set(username=unquote(user) or None)
    except (ArgumentError, ValueError):
        raise BenchError(f"The PostgreSQL URL cannot be read. {_FORM}") from None
    url = public.set(drivername="postgresql+psycopg", password=unquote(password) or None).update_query_dict(secrets)
    return Location(f"postgresql://{user}{'@' if user else ''}{place}", url=url)
