"""What the checks before a run have to say. They report everything, so that the user hears it all at once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from bench.model.errors import BenchError


class Consent(StrEnum):
    """The values of `--allow`."""

    WRITES = "writes"
    RESTARTS = "restarts"
    REBOOTS = "reboots"
    INSECURE = "insecure"  # weaker security, or a risk to data


def hazard_of(knob: str) -> str:
    """Why a setting of this knob needs the consent `insecure`."""
    return "risks data" if knob in ("config", "file", "command") else "weakens security"


def parse_consents(texts: Iterable[str]) -> frozenset[Consent]:
    words = [word.strip().lower() for text in texts for word in text.split(",")]
    for word in words:
        if word not in list(Consent):
            raise BenchError(f"--allow: '{word}' is not one of {', '.join(Consent)}.")
    return frozenset(map(Consent, words))


@dataclass(frozen=True)
class Finding:
    """A finding is a warning, unless it `blocks` the run or `needs` a consent. The text names cause and remedy."""

    text: str
    blocks: bool = False
    needs: Consent | None = None
