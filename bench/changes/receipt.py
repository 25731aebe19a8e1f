"""What a host says that it did when its lease ran out."""

from __future__ import annotations

from dataclasses import dataclass

_MOST_NAMES = 8


@dataclass(frozen=True)
class Receipt:
    """Settings are named by their keys, on one line."""

    time: str
    undone: tuple[str, ...]
    edited: tuple[str, ...]
    failed: tuple[str, ...]
    reboot_due: bool
    complete: bool  # False while the undo is under way, or where the disk was too full to tell

    def lines(self, host: str) -> list[str]:
        more = f" and {len(self.undone) - _MOST_NAMES} more" * (len(self.undone) > _MOST_NAMES)
        parts = {
            "undone, not read back": ", ".join(self.undone[:_MOST_NAMES]) + more,
            "left as it is, since someone had edited it": ", ".join(self.edited),
            "could not be undone": ", ".join(self.failed),
            "a reboot may be due": "the lease never makes one" * self.reboot_due,
            "its receipt is not complete": "the undo may still be under way" * (not self.complete),
        }
        head = f"{host} heard nothing from bench, so its lease ran out{f' at {self.time}' if self.time else ''}."
        return [head, *(f"  {what}: {which}" for what, which in parts.items() if which)]


def parse_receipt(text: str) -> Receipt:
    lines = [line.partition(" ") for line in text.split("\n")]
    outcomes = {name: word for word, _, name in lines if word in ("undone", "edited", "failed")}

    def having(outcome: str) -> tuple[str, ...]:
        return tuple(name for name, word in outcomes.items() if word == outcome)

    words = {word: rest for word, _, rest in lines}
    return Receipt(
        words.get("time", ""), having("undone"), having("edited"), having("failed"), "reboot" in words, "end" in words
    )
