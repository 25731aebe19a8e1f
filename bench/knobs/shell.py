"""Shell text that several knobs need."""

from __future__ import annotations

from shlex import quote


def fail(message: str) -> str:
    return f"{{ printf '%s\\n' {quote(message)} >&2; false; }}"


def gone(message: str) -> str:
    """For a transient setting that no longer exists."""
    return f"({fail(message)}; exit 77)"


def rewrite_file(path: str, text: str) -> str:
    """For an ordinary file. It is written in place before it is cut, so on a full disk it keeps its old content."""
    return f"""(file={quote(path)}; was=$(cat "$file" && echo .) || exit
put() {{ printf %s "$1" | cat 1<>"$file" && {{ dd if=/dev/null of="$file" bs=1 seek=${{#1}} 2>/dev/null || :; }}; }}
LC_ALL=C; put {quote(text)} || {{ put "${{was%.}}"; exit 1; }})"""


def write_file(path: str, text: str, ending: str = "\n") -> str:
    """Overwrite a file, and never create one. `tee` gives the kernel's reason for a refusal, which dash does not."""
    layout = quote("%s" + ending.replace("\r", "\\r").replace("\n", "\\n"))
    return f"ls -Ld {quote(path)} >/dev/null && printf {layout} {quote(text)} | tee {quote(path)} >/dev/null"
