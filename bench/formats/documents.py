"""Finds the JSON documents in a tool's output, among notes, prompts and progress lines."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from bench.formats.base import Unusable

JsonDocument = dict[str, Any]

# The keys with which fio's and iperf3's documents begin, also after a program has sorted them.
_OPENING = re.compile(
    r'\{\s{0,200}"(?:fio version|jobs|client_stats|disk_util|global options|timestamp(?:_ms)?|time'
    r'|start|end|intervals|error|event|data|title|extra_data)"\s{0,200}:'
)
# C prints 0/0 and 1/0 as words that are no JSON.
_NOT_A_NUMBER = re.compile(r'(?<=[^\\]":)(\s{0,9})-?(?:nan|inf)(?=\s{0,200}[,}])')
# A decoded value takes up to 100 bytes, whatever its length in the text.
MAX_VALUES = 2_000_000
MAX_DOCUMENTS = 100_000


@dataclass(frozen=True)
class FoundJson:
    documents: list[JsonDocument]
    notes: str  # all the text around them


def find_documents(text: str, *, limited: bool = False) -> FoundJson:
    """`limited` caps the number of JSON values. It is for imported files, not for a trial's own output."""
    text = _NOT_A_NUMBER.sub(r"\1null", text) if "nan" in text or "inf" in text else text
    opening = _OPENING.search(text)
    if opening and limited and text.count(",") + 2 * (text.count("{") + text.count("[")) > MAX_VALUES:
        raise Unusable(f"its JSON has over {MAX_VALUES:,} values. Split the file, or leave out its intervals")
    documents: list[JsonDocument] = []
    notes, position = [], 0
    while opening:
        notes.append(text[position : opening.start()])
        document, position = _decode(text, opening.start())
        documents.append(document)
        if len(documents) > MAX_DOCUMENTS:
            raise Unusable(f"it holds over {MAX_DOCUMENTS:,} JSON documents. Split the file")
        opening = _OPENING.search(text, position)
    return FoundJson(documents, "\n".join([*notes, text[position:]]))


def _keep_repeats(pairs: list[tuple[str, Any]]) -> JsonDocument:
    """iperf3 before 3.11 wrote a bidirectional test's second direction under the keys of the first."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields = {}
        for key, value in pairs:
            fields[f"{key}_bidir_reverse" if key in fields and key.startswith("sum") else key] = value
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_keep_repeats, strict=False)


def _decode(text: str, start: int) -> tuple[JsonDocument, int]:
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        raise Unusable("its JSON is nested too deeply to be a tool's output") from None
    except json.JSONDecodeError as error:
        if "}" not in text[error.pos :] or error.msg.startswith("Unterminated"):
            raise Unusable(f"it is truncated: the JSON breaks off at line {error.lineno}") from None
        rest = text[error.pos : error.pos + 30].partition("\n")[0]
        raise Unusable(f"its JSON is damaged or truncated at line {error.lineno}, before {rest!r}") from None
    except ValueError:
        raise Unusable("its JSON holds a number too long to have been measured") from None
