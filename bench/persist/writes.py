"""Shell text that sets values, also where writing one setting moves another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from shlex import quote

from bench.persist.settings import PersistentSetting, in_undo_order
from bench.persist.text import one_line

_MOST_PASSES = 10


def write(each: PersistentSetting, value: str, *, may_fail: bool = False) -> str:
    command = each.command(value)
    # Not indented: a value may span lines.
    wrapped = f"(\n{command}\n)" if "\n" in command else f"( {command} )"
    return f"{_announce(each, value)}\n{wrapped} || {'true' if may_fail else 'failed'}"


def settle(values: Iterable[tuple[PersistentSetting, str]]) -> Iterator[str]:
    """Write those that `sh` can read and that differ, until all hold at once."""
    checks = [
        f"if ! ({holds}\n) </dev/null; then\nmoved=1\nif [ $passes = 0 ]; then {_announce(each, value)}; failed; else\n"
        f"{write(each, value, may_fail=True)}\nfi\nfi"
        for each, value in values
        if (holds := each.check(value))
    ]
    if checks:
        yield f"# One write may move another setting.\npasses={min(len(checks), _MOST_PASSES)}\nwhile moved=; do"
        yield from checks
        yield '[ "$moved" ] && [ $((passes -= 1)) -ge 0 ] || break\ndone'


def put_back(own: Sequence[PersistentSetting], others: Sequence[PersistentSetting]) -> Iterator[str]:
    """The writes of undo.sh. An uncertain value is written only once, early, so that a later write may correct it."""
    for each in in_undo_order(own):
        if each.old is not None and each.differs:
            yield write(each, each.old, may_fail=each.certain or each.persistence.optional)
    known = [(each, each.old) for each in (*own, *others) if each.certain and each.old is not None]
    # Settings that `sh` cannot read are written without a check. Those of other steps go first, since the kernel takes
    # back `dirty_bytes` only by way of `dirty_ratio`. Those that were seen to follow another setting go last.
    blind = [(each, old) for each, old in known if not each.check(old)]
    yield from (write(each, old, may_fail=True) for each, old in blind if each in others)
    for each, old in sorted(blind, key=lambda pair: pair[0].follows):
        needless = not (each.differs or each.follows)  # it may be a feature that the NIC lacks
        yield write(each, old, may_fail=needless or each.persistence.optional)
    yield from settle(known)


def _announce(each: PersistentSetting, value: str) -> str:
    return f"say {quote(one_line(f'{each.setting.key} = {value}'))}"
