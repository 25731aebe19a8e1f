"""What `bench compare`, `bench show` and the end of `bench fleet` print of a fleet."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import click

from bench.analysis.fleet import FleetComparison, FleetLadder
from bench.cli.layout import WIDTH, echo_blocks
from bench.model.characters import printable
from bench.model.errors import BenchError
from bench.model.fleet import FleetRecord
from bench.report.document import Table
from bench.report.fleet_tables import host_table, ladder_tables, pooled_tables
from bench.results.analyses import Analyses
from bench.results.fleets import FleetAnalyses, find_fleet
from bench.store import Store

_MOST_HOSTS = 20  # in one table
_MOST_HOST_TABLES = 3


def print_fleet(store: Store, fleet: FleetRecord) -> None:
    print_fleet_ladder(_ladder(store, fleet))


def fleet_as_json(store: Store, fleet: FleetRecord) -> dict[str, Any]:
    return _ladder(store, fleet).as_json()


def _ladder(store: Store, record: FleetRecord) -> FleetLadder:
    if not (fleet := find_fleet(store, record.uid)):
        raise BenchError(f"The fleet {record.label} has been deleted.")
    return FleetAnalyses(Analyses(store), fleet).ladder


def print_fleet_ladder(ladder: FleetLadder, *, markdown: bool = False) -> None:
    _echo(ladder.title, list(ladder_tables(ladder)), ladder.warnings, ladder.sentences, markdown)


def print_fleet_comparison(fleet: FleetComparison, *, markdown: bool = False) -> None:
    rows = sorted(fleet.mean.headlines, key=lambda row: not fleet.pool(row).harmed)
    tables = [*pooled_tables(fleet), *(host_table(fleet, row, _MOST_HOSTS) for row in rows[:_MOST_HOST_TABLES])]
    is_cut = len(fleet.members) > _MOST_HOSTS or len(rows) > _MOST_HOST_TABLES
    more = ["--json and `bench report` have every host."] * is_cut
    _echo(fleet.title, [*tables, more], fleet.warnings, fleet.sentences, markdown)


def _wrapped(texts: Sequence[str], lead: str = "") -> list[str]:
    """As lines, since a list of hosts makes a sentence long."""
    wrapper = textwrap.TextWrapper(WIDTH, lead, "  ", break_long_words=False, break_on_hyphens=False)
    return [line for text in texts for line in wrapper.wrap(printable(text))]


def _echo(
    title: str, blocks: Sequence[Table | list[str]], warnings: Sequence[str], sentences: list[str], markdown: bool
) -> None:
    if markdown:
        echo_blocks([[title], *blocks, [f"Warning: {text}" for text in warnings], sentences], markdown=True)
        return
    echo_blocks([_wrapped([title]), *blocks], width=WIDTH)
    click.echo()
    echo_findings(warnings, sentences)


def echo_findings(warnings: Sequence[str], sentences: Sequence[str]) -> None:
    echo_aside(warnings)
    echo_blocks([_wrapped(sentences)])


def echo_aside(texts: Sequence[str], lead: str = "warning: ") -> None:
    for line in _wrapped(texts, lead):
        click.echo(line, err=True)
