"""Other people's units, as multiples of bench's."""

from __future__ import annotations

import re
import unicodedata

_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6, "min": 6e7, "h": 3.6e9}
_WORDS = {"nano": "n", "micro": "u", "milli": "m", "μ": "u", "seconds": "s", "second": "s", "secs": "s", "sec": "s"}
_RATE = re.compile(r"(?P<prefix>[kmgt]i?)?(?P<what>bits?|bytes?|b)(?:/s|/sec|ps)", re.IGNORECASE)
_PER_SECOND = (
    "",
    "1/s",
    "/s",
    "iops",
    "io/s",
    "ops/s",
    "op/s",
    "tps",
    "trans/s",
    "hz",
    "rps",
    "qps",
    "req/s",
    "requests/s",
    "events/s",
)
_SPELLINGS = {
    "1/s": {**dict.fromkeys(_PER_SECOND, 1.0), "kiops": 1e3, "k/s": 1e3},
    "count": dict.fromkeys(("", "count", "1"), 1.0),
    "cores": dict.fromkeys(("", "cores", "core", "cpus"), 1.0),  # not %: of one core, or of all?
    "%": dict.fromkeys(("%", "percent"), 1.0),
}


def factor(unit: str, wanted: str) -> float | None:
    """What a value in `unit` is multiplied by to be in `wanted`. None where that is not certain."""
    typed = unicodedata.normalize("NFKC", unit).replace(" ", "")
    if typed == wanted or (typed, wanted) == ("", "s"):
        return 1.0
    if wanted in ("B/s", "bit/s"):
        bits = _bits_per_second(typed)
        return bits / 8 if bits and wanted == "B/s" else bits
    short = re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], typed.lower())
    if wanted in _MICROSECONDS and short in _MICROSECONDS:
        return _MICROSECONDS[short] / _MICROSECONDS[wanted]
    return _SPELLINGS.get(wanted, {}).get(short)


def _bits_per_second(unit: str) -> float | None:
    rate = _RATE.fullmatch(unit)
    if not rate or re.fullmatch("[kmgt]?i?b/s(ec)?|[KMGT]?BPS", unit):  # bits or bytes?
        return None
    prefix = (rate["prefix"] or "").lower()
    scale = (1024 if prefix.endswith("i") else 1000) ** (" kmgt".index(prefix[:1] or " "))
    return float(scale * (8 if rate["what"] == "B" or rate["what"].lower().startswith("byte") else 1))
