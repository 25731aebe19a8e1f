"""What the checks before a run have to say. They report everything, so that the user hears it all at once."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Consent(StrEnum):
    """The values of `--allow`."""

    WRITES = "writes"
    RESTARTS = "restarts"
    REBOOTS = "reboots"
    INSECURE = "insecure"


@dataclass(frozen=True)
class Finding:
    """A warning, unless it `blocks` the run or `needs` a consent. The text names cause and remedy."""

    text: str
    blocks: bool = False
    needs: Consent | None = None
