"""A user's own pgbench scripts."""

from __future__ import annotations

import re

from bench.hosts.process import as_output
from bench.model.errors import BenchError
from bench.workloads.base import Job
from bench.workloads.pgbench.options import PgbenchOptions

_MOST_BYTES = 64 << 10  # they travel in one argument of a shell
_COMMENT_OR_TEXT = re.compile(r"--.*|/\*(?s:.*?)(?:\*/|\Z)|'[^']*'")
_HARMLESS_COMMAND = re.compile(
    r"(?im)\\(?:set|sleep|if|elif|else|endif|gset|aset|(?:start|end|sync)pipeline)\b(?:.*\\\n)*.*"
)
_READING = re.compile(r"(?i)[\s(]*(?:$|(?:select|with|values|table|show|begin|start|commit|end|rollback)\b)")
_WRITING = re.compile(r"(?i)\\|\b(?:insert|update|delete|merge|into|write|share|nextval|setval|set_config)\b")


def script_texts(job: Job, options: PgbenchOptions) -> list[str]:
    """In the order of `file`. Raises BenchError."""
    texts = []
    for name, _ in options.file:
        if job.inputs is None or not job.inputs.find([name]):
            raise BenchError(f"there is no script '{name}'. A relative path starts at the scenario's folder.")
        texts.append(job.inputs.read(name))
        if "\0" in texts[-1] or not _COMMENT_OR_TEXT.sub("", texts[-1]).strip():
            raise BenchError(f"{name} is empty, or is not text. Name a pgbench script.")
    if len(as_output("".join(texts)).encode(errors="replace")) > _MOST_BYTES:
        raise BenchError(f"the scripts are longer than the limit of {_MOST_BYTES >> 10} KiB. Shorten them.")
    return texts


def only_reads(text: str) -> bool:
    """By its words. A function may write all the same, so the server is told to refuse that."""
    sql = _HARMLESS_COMMAND.sub(";", _COMMENT_OR_TEXT.sub(" ", text))
    return not _WRITING.search(sql) and all(map(_READING.match, sql.split(";")))
