"""What a job file's line means to fio, spelled as a scenario would give it."""

from __future__ import annotations

import ast
import operator
import os
import re
from collections.abc import Callable

from bench.formats.fio.options import parse_size
from bench.model.errors import BenchError
from bench.workloads.base import InputSource
from bench.workloads.fio.job_file import Line, with_variables
from bench.workloads.fio.options import OUTPUT, SWITCHES, TIMING

_MORE_OUTPUT = """bwavgtime iopsavgtime log_entries log_hist_coarseness log_prio log_compression log_compression_cpus
    log_store_compressed log_alternate_epoch log_alternate_epoch_clock_id log_window_value log_issue_time disk_util
    block_error_percentiles significant_figures gtod_cpu error_dump job_start_clock_id"""
# The options of a file that are left out, by what takes their place.
REPLACED = {
    "bench's windows replace its": [*TIMING.split(), "steadystate_check_interval", "ss_interval"],
    "bench's own output replaces its": [*OUTPUT.split(), *_MORE_OUTPUT.split()],
    "bench makes and removes the files itself, without its": """overwrite fallocate create_on_open create_serialize
        create_fsync allow_file_create unique_filename unlink unlink_each_loop""".split(),  # noqa: SIM905
}
# These are refused, unless they are switched off.
IDLE_WHEN_OFF = (
    *("verify", "do_verify", "verify_fatal", "verify_dump", "verify_state_save", "verify_state_load", "atomic"),
    *("fill_device", "fill_fs", "file_append", "create_only", "allow_mounted_write", "trim_percentage", "zonemode"),
)
_TIMES = ("thinktime", "thinktime_spin", "thinktime_iotime", "max_latency", "latency_target", "latency_window")
_SIZE = re.compile(r"(?i)(?<![\w.])(?:0x[0-9a-f]{1,15}|[0-9]{1,18}[kmgtp]i?b?)(?![\w.])")
_KEYWORDS: dict[str, Callable[[], int]] = {
    "$pagesize": lambda: os.sysconf("SC_PAGE_SIZE"),
    "$mb_memory": lambda: os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
    "$ncpus": lambda: os.sysconf("SC_NPROCESSORS_CONF"),
}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}


def value_of(option: str, line: Line, inputs: InputSource, *, kb_base: int = 1024, is_local: bool = True) -> str:
    """Raises BenchError."""
    if line.value is None:
        return "1" if option in SWITCHES.split() or option == "direct" else ""
    text = typed = with_variables(line.value, line.place, inputs).strip()
    for keyword, amount in _KEYWORDS.items():
        if keyword in text and not is_local:
            raise BenchError(
                f"{line.place}: bench knows {keyword} of this machine only. Set `{option}:` in the scenario."
            )
        text = text.replace(keyword, str(amount()))
    if option in ("filename", "directory", *_TIMES) and text == typed:
        return text
    is_sum = option not in ("filename", "directory") and (
        text.startswith("(") or (text != typed and re.search("[-+*/]", text))
    )

    def in_bytes(size: re.Match[str]) -> str:
        if size[0][:2].lower() == "0x":
            return str(int(size[0], 16))
        fios = parse_size(size[0], kb_base=kb_base)  # to fio, 4KiB is 4000
        return str(fios) if is_sum or fios != parse_size(size[0]) else size[0]

    text = text if option in ("filename", "directory") else _SIZE.sub(in_bytes, text)
    if option == "bs" and "," in text:
        return ",".join(part or "4k" for part in text.split(","))
    try:
        return str(_calculated(ast.parse(text[:200], mode="eval").body)) if is_sum else text
    except (SyntaxError, ValueError, ZeroDivisionError):
        raise BenchError(
            f"{line.place}: bench cannot calculate {typed[:60]!r}. Use whole numbers and + - * / %."
        ) from None


def _calculated(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_calculated(node.left), _calculated(node.right))
    raise ValueError
