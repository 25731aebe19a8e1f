"""The options that choose runs."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta

import click

from bench.cli.options import all_of

# These repeat the statuses of bench.model.records, to keep that import out of a command's `--help`.
STATUSES = ("running", "done", "failed", "interrupted", "paused", "died", "imported")


def _moment(ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
    from bench.model.quantities import parse_duration

    if text is None:
        return None
    try:
        if text[-1:].isalpha() and not text.endswith("Z"):
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        time = datetime.fromisoformat(text).astimezone(UTC)
        whole_day = param.name == "until" and re.fullmatch(r"[0-9-]{8,10}", text)
        return time + timedelta(days=1) if whole_day else time
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "give a date like 2025-01-31, a time like 2025-01-31T14:05, or an age like 7d."
        ) from None


# Adds the fields of `bench.store.housekeeping.RunFilter`.
filter_options = all_of(
    click.option("--name", metavar="PATTERN", help="Only runs of this scenario. * stands for any text."),
    click.option("--label", metavar="PATTERN", help="Only runs with this label."),
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only runs with this tag. Repeat for several."),
    click.option("--status", type=click.Choice(STATUSES), multiple=True, help="Only runs of this status."),
    click.option("--search", metavar="TEXT", help="Only runs with this in a name, label, note, tag or state."),
    click.option("--since", metavar="WHEN", callback=_moment, help="From this date, time or age (7d) on."),
    click.option("--until", metavar="WHEN", callback=_moment, help="Up to this date, time or age."),
    click.option("--quick/--no-quick", default=None, help="Only rehearsals, or none."),
    click.option("--last", metavar="N", type=click.IntRange(min=1), help="Only the newest N of those."),
)
