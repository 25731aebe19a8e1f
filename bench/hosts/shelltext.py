"""Putting values into a user's shell text, as data."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files

from bench.model.secrets import MARK

NAME = r"[A-Za-z_][A-Za-z0-9_]*"  # of a shell variable, and so of a scenario's var
_TOKEN = re.compile(rf"\$({NAME})|\$\{{({NAME})\}}|\$\(|<<-?[ \t]*({NAME})|.", re.DOTALL)


def with_values(text: str, values: Mapping[str, str], exported: Collection[str] = ()) -> str:
    """Replace `$name` and `${name}`, bare or inside either kind of quotes.

    A value that is more than a plain word is assigned to a shell variable first. So even where the quoting around
    it is misjudged, the shell never reads it as code. Those in `exported` are left for the caller to assign.
    """
    assigned: dict[str, str] = {}
    parts: list[str] = []
    inside = [""]  # innermost last: a quote, `(`, `#`, or `<` for a here-document
    terminator = ""
    position = 0
    while token := _TOKEN.match(text, position):
        word, name, context = token[0], token[1] or token[2], inside[-1]
        start, position = token.span()
        if name in values:
            word = values[name]
            if shlex.quote(word) != word or name in exported:
                assigned |= {} if name in exported else {f"bench_{name}": word}
                word = {'"': "${%s}", "<": "${%s}", "'": "'\"${%s}\"'"}.get(context, '"${%s}"') % f"bench_{name}"
        elif context in ("'", "#"):
            if word == ("\n" if context == "#" else "'"):
                inside.pop()
        elif word == "\\" or text.startswith("$$", start):
            word, position = text[start : start + 2], start + 2
        elif word == "$(" or (word == "(" and context not in ('"', "<")):
            inside.append("(")
        elif (word, context) in ((")", "("), ('"', '"'), ("`", "`")):
            inside.pop()
        elif context == "<":
            if word == "\n" and text[position:].partition("\n")[0].strip() == terminator:
                terminator = ""
                inside.pop()
        elif word == "`" or (word in ("'", '"') and context != '"'):
            inside.append(word)
        elif context != '"':
            terminator = token[3] or terminator
            if word == "\n" and terminator:
                inside.append("<")
            elif word == "#" and text[start - 1 : start].strip() == "":
                inside.append("#")
        parts.append(word)
    return "".join(f"{name}={shlex.quote(value)}; " for name, value in assigned.items()) + "".join(parts)


def readable(text: str) -> str:
    """What `with_values` gave, on one line and with the values in their places. It is for people, never for a shell."""
    values = {}
    while assignment := re.match(rf"""(bench_{NAME})=((?:'[^']*'|"'")+); """, text):
        values[assignment[1]], text = assignment[2], text[assignment.end() :]
    text = re.sub(rf'("?)\$\{{(bench_{NAME})\}}\1', lambda use: values.get(use[2], use[0]), text)
    return " ".join(text.split())


def with_secrets(text: str, secrets: Mapping[str, str]) -> tuple[str, str]:
    """Exports for the secrets that `text` has marks of, and the text that reads them, which holds no secret."""
    used = {f"secret_{name}": secrets[name] for name in MARK.findall(text) if name in secrets}
    if not used:
        return "", text
    text = MARK.sub(lambda mark: f"${{secret_{mark[1]}}}" if mark[1] in secrets else mark[0], text)
    exports = "".join(f"export bench_{name}={shlex.quote(value)}\n" for name, value in used.items())
    return exports, with_values(text, used, exported=used)


@cache
def awk_program(package: str, name: str) -> str:
    """A package's awk file as one quoted word, without its comments and indentation."""
    lines = files(package).joinpath(name).read_text().splitlines()
    return shlex.quote("\n".join(line.strip() for line in lines if not line.lstrip().startswith("#")))
