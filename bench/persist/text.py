"""Users' names and values in generated files."""

from __future__ import annotations

from bench.model.characters import printable


def one_line(text: str) -> str:
    return printable(text, " ")


def escaped(text: str) -> str:
    """For text that is to be judged: nothing in it is hidden, or acts on the terminal."""
    return printable(text, lambda character: ascii(character)[1:-1])


def comment(text: str) -> str:
    """A comment line. It never ends in a backslash, which in a unit or a modprobe file joins the next line."""
    line = f"# {one_line(text)}".rstrip()
    return f"{line} ." if line.endswith("\\") else line
