"""Tells from its content what a tool's output is, and reads it. One text may hold several runs and tools."""

from __future__ import annotations

import re

from bench.formats.base import MAX_TEXT, BrokenJson, Result, Unrecognised, Unusable, damage_refused, require_short
from bench.formats.documents import find_documents
from bench.formats.fio import json_output as fio_json
from bench.formats.fio.terse import is_terse, read_terse
from bench.formats.fio.text import is_fio_text
from bench.formats.fio.text import read_text as read_fio_text
from bench.formats.iperf3 import json_output as iperf3_json
from bench.formats.iperf3.checks import result_of
from bench.formats.iperf3.text import is_iperf3
from bench.formats.iperf3.text import read_text as read_iperf3_text
from bench.formats.netperf import is_netperf, read_netperf
from bench.formats.sockperf import is_sockperf, read_sockperf

Execution = list[Result]  # what one start of a tool measured

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,300}\x07")
_QUOTING = re.compile(r"(?m)^(?:> ?){1,20}")
_DEBRIS = {"\r\n": "\n", "\r": "\n", "\xa0": " ", "\ufeff": "", "\u200b": "", "\0": "", "\x1a": ""}


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODE.sub("", text)


def without_debris(text: str) -> str:
    """Removes the characters that terminals, editors, mail and web pages add to a text."""
    for debris, replacement in _DEBRIS.items():
        text = text.replace(debris, replacement)
    head = text[:MAX_TEXT]  # beyond it lie only the rows of a log or a document
    return without_terminal_codes(_QUOTING.sub("", head) if "\n>" in head else head) + text[MAX_TEXT:]


def read_output(text: str) -> list[Execution]:
    """Raises Unusable if any run in the text failed or is cut off."""
    with damage_refused("output"):
        found = find_documents(without_debris(text), limited=True)
        notes = found.notes
        if len(notes) > MAX_TEXT and is_sockperf(notes[:65536]):  # a full log
            return [[result] for result in read_sockperf(notes)]
        require_short(notes)
        executions = []
        # fio may print several forms of one run: the richest counts.
        if documents := list(filter(fio_json.is_fio, found.documents)):
            executions += fio_json.read_documents(documents, notes)
        elif "(groupid=" not in notes and is_terse(notes):
            executions += read_terse(notes)
        elif is_fio_text(notes):
            executions += read_fio_text(notes)
        documents = list(filter(iperf3_json.is_iperf3, found.documents))
        transfers = iperf3_json.read_documents(documents)
        if is_iperf3(notes) and (not documents or "/sec" in notes):
            transfers += read_iperf3_text(notes)
        results: list[Result] = [result_of(transfer) for transfer in transfers]
        results += read_netperf(notes) if is_netperf(notes) else []
        results += read_sockperf(notes) if is_sockperf(notes) else []
    if executions or results:
        return executions + [[result] for result in results]
    if said := re.search(r"(?m)^(?:fio|iperf3): .{1,200}", notes[:65536]):
        raise Unusable(f"it holds no result, only the tool's complaint: {said[0]}")
    if notes.strip()[:1] == "{" and not notes.rstrip().endswith("}"):
        raise BrokenJson("it is truncated: the JSON breaks off")
    raise Unrecognised(
        "it is not output of fio, iperf3, netperf (with its headers) or sockperf, tidy CSV or a packed run"
        if text.strip()
        else "it is empty"
    )
