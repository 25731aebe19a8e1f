"""The commands that read results: they compare, show, report, follow and persist them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bench.cli.completion import complete_metric, complete_run, complete_state
from bench.cli.options import json_option, with_goal, with_store
from bench.cli.run_filters import filter_options
from bench.model.characters import printable
from bench.model.errors import BenchError, ExitCode
from bench.model.quantities import parse_percent

if TYPE_CHECKING:
    from bench.model.goal import Goal
    from bench.store import Store


def _fraction(ctx: click.Context, param: click.Parameter, text: str) -> float:
    try:
        return parse_percent(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _names(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


metric_option = click.option(
    "--metric",
    "metrics",
    metavar="NAME",
    multiple=True,
    callback=_names,
    help="Show this metric in place of each workload's headline. Repeat it for more, or give `all`.",
)
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown"], case_sensitive=False),
    default="text",
    help="markdown suits a forum or a pull request.",
)
tolerance_option = click.option(
    "--tolerance",
    metavar="PERCENT",
    default="2%",
    show_default=True,
    callback=_fraction,
    help="A change within this is too small to matter.",
)


@click.command()
@click.argument("base", shell_complete=complete_state)
@click.argument("new", shell_complete=complete_state)
@metric_option
@tolerance_option
@click.option(
    "--fail-on",
    type=click.Choice(["worse"]),
    help="Exit 1 if a requirement is missed, or if the goal's metric (without one: a headline or the work done) is "
    "worse at any point by more than the tolerance.",
)
@with_goal
@format_option
@json_option
@with_store
def compare(
    store: Store,
    base: str,
    new: str,
    metrics: list[str],
    tolerance: float,
    fail_on: str | None,
    form: str,
    as_json: bool,
    goal: Goal,
) -> None:
    """Show how NEW differs from BASE at each point, with a 95% interval and a verdict.

    \b
    bench compare baseline tuned     the newest states of those names
    bench compare 3:tuned 7:tuned    RUN:STATE, where RUN is a number or a label
    bench compare before after       the labels of two imports
    bench compare web:baseline web:tuned    on every host of the fleet with that label
    """
    from bench.analysis.comparison import Comparison
    from bench.analysis.gate import judge, judge_fleet
    from bench.cli.fleet_tables import echo_aside, print_fleet_comparison
    from bench.cli.layout import echo_warnings
    from bench.cli.tables import print_comparison
    from bench.results.analyses import Analyses
    from bench.results.fleets import compare_named

    comparison = compare_named(Analyses(store, tolerance, goal), base, new, metrics)
    if as_json:
        click.echo(json.dumps(comparison.as_json(), indent=2, allow_nan=False))
    elif isinstance(comparison, Comparison):
        print_comparison(comparison, markdown=form == "markdown")
    else:
        print_fleet_comparison(comparison, markdown=form == "markdown")
    if not fail_on:
        return
    if isinstance(comparison, Comparison):
        failure, warnings = judge(comparison)
        echo_warnings(warnings)
        click.echo(printable(failure), err=True, nl=bool(failure))
    else:
        failure, warnings = judge_fleet(comparison)
        echo_aside(warnings)
        echo_aside([failure], lead="")
    if failure:
        raise click.exceptions.Exit(ExitCode.FAILED)


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@metric_option
@tolerance_option
@with_goal
@format_option
@json_option
@with_store
def show(
    store: Store, run: str | None, metrics: list[str], tolerance: float, form: str, as_json: bool, goal: Goal
) -> None:
    """Show each state of RUN against the one before it and against the baseline. RUN is the newest by default.

    \b
    bench show
    bench show 3 --metric latency_p99
    """
    from bench.cli.fleet_tables import print_fleet_ladder
    from bench.cli.tables import print_run, run_as_json
    from bench.results.analyses import Analyses
    from bench.results.fleets import FleetAnalyses, find_fleet

    analyses, fleet = Analyses(store, tolerance, goal), find_fleet(store, run)
    pooled = FleetAnalyses(analyses, fleet, metrics).ladder if fleet else None
    if as_json:
        found = pooled.as_json() if pooled else run_as_json(analyses, run, metrics)
        click.echo(json.dumps(found, indent=2, allow_nan=False))
    elif pooled:
        print_fleet_ladder(pooled, markdown=form == "markdown")
    else:
        print_run(analyses, run, metrics, markdown=form == "markdown")


@click.command()
@click.argument("first", metavar="[RUN]", required=False, shell_complete=complete_run)
@click.argument("second", metavar="[OTHER]", required=False, shell_complete=complete_run)
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Default: reports/RUN-NAME[-redacted]/.")
@click.option("--redact", is_flag=True, help="Hide free values, names and addresses, and list what is kept.")
@with_goal
@with_store
def report(store: Store, first: str | None, second: str | None, out: Path | None, redact: bool, goal: Goal) -> None:
    """Write a run's charts, page and notebook.

    RUN is a number or a label; the default is the newest run. Given two runs, labels or states, it compares them.

    \b
    bench report
    bench report 3 7
    bench report baseline tuned --redact --out for-the-forum
    """
    from bench.report.publish import write_report

    written = write_report(store, [word for word in (first, second) if word is not None], out, redact=redact, goal=goal)
    for line in [*written.headlines, *written.listing]:
        click.echo(line)
    click.echo(f"Wrote {written.page}, with report.md, report.ipynb and the charts beside it.")


@click.command()
@click.argument("metric", shell_complete=complete_metric)
@click.option("--state", default="tuned", metavar="NAME", shell_complete=complete_state, help="Default: tuned.")
@click.option("--workload", metavar="NAME", help="Only this workload.")
@click.option("--point", metavar="OPTIONS", help="Only points with these options, such as bs=4k.")
@click.option("--direction", metavar="NAME", help="Only this direction, such as read.")
@click.option("--member", metavar="NAME", help="Only this host of the fleets.")
@click.option("--chart", metavar="FILE", type=Path, help="Draw it too, as .svg or .png.")
@filter_options
@json_option
@with_store
def history(store: Store, metric: str, state: str, chart: Path | None, as_json: bool, **filters: Any) -> None:
    """Follow one metric, such as latency_mean, from run to run. Rehearsals count only when there is nothing else.

    \b
    bench history latency_mean
    bench history iops --state baseline --point bs=4k --chart iops.svg
    """
    from bench.cli import layout, listings
    from bench.results.history import CAVEAT, history_lines
    from bench.store.housekeeping import RunFilter

    only = {name: filters.pop(name) for name in ("workload", "point", "direction", "member")}
    runs = RunFilter(**filters).apply_preferring_full(store.summaries())
    lines = history_lines(store, runs, metric, state, **only)
    if chart:
        from bench.report.history import history_chart
        from bench.report.style import save

        save(history_chart(lines), chart)
        click.echo(f"Wrote {chart}.", err=True)
    if as_json:
        click.echo(listings.as_json([level.as_json() for line in lines for level in line.levels]))
    else:
        layout.echo_blocks([*map(listings.history_table, lines), [CAVEAT]])


@click.command()
@click.argument("run", required=False, shell_complete=complete_run)
@click.option(
    "--state", metavar="NAME", help="The state to keep. Default: the best step or variant that meets the requirements."
)
@click.option("--drop", "--skip", "drop", metavar="STEP", multiple=True, help="Leave out a step of that state.")
@click.option(
    "--keep",
    "--include",
    "keep",
    metavar="STEP",
    multiple=True,
    help="Have a step that weakens security or risks data, or one that leave-one-out trials would drop.",
)
@click.option(
    "--out", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Default: persist/RUN-NAME."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["scripts", "tuned"], case_sensitive=False),
    default="scripts",
    help="scripts, with a systemd unit (the default); or tuned, a profile for that daemon.",
)
@click.option("--yes", "-y", is_flag=True, help="Take an imported run's settings and commands without asking.")
@with_goal
@with_store
def persist(
    store: Store,
    run: str | None,
    state: str | None,
    drop: tuple[str, ...],
    keep: tuple[str, ...],
    out: Path | None,
    form: str,
    yes: bool,
    goal: Goal,
) -> None:
    """Write the scripts and files that make a state of RUN permanent, with their undo. It installs nothing.

    RUN is the newest by default. RUN:STATE, or a state's name alone, names the state too. Of a fleet, only the
    hosts that gained get files.

    \b
    bench persist
    bench persist 3:tuned --format tuned
    """
    from bench.analysis.fleet import about_members
    from bench.cli.fleet_tables import echo_findings
    from bench.persist import untrusted
    from bench.persist.choice import choose, run_and_state
    from bench.persist.fleet import choose_hosts
    from bench.persist.folder import write_fleet_folder, write_folder
    from bench.results.analyses import Analyses
    from bench.results.fleets import FleetAnalyses, fleet_and_state

    analyses = Analyses(store, flags=goal)
    if named := fleet_and_state(store, run):
        review = FleetAnalyses(analyses, named[0])
        hosts = choose_hosts(review, state or named[1], keep, drop)
        echo_findings([*about_members(review.runs)], write_fleet_folder(hosts, out, as_profile=form == "tuned"))
        return
    choice = choose(analyses, *run_and_state(store, run, state), keep, drop)
    if choice.run.status == "imported" and (lines := untrusted.review(choice)):
        head = f"Run {choice.run.number} was imported. The scripts would set and run this from it, as root:"
        click.echo("\n".join([head, *lines]), err=True)
        if not yes:
            _confirm_writing()
    click.echo(write_folder(choice, out, as_profile=form == "tuned"))
    for warning in analyses.warnings(choice.run.number):
        click.echo(f"warning: {printable(warning, ' ')}", err=True)


def _confirm_writing() -> None:
    from bench.cli.terminal import confirm, is_interactive

    if not (is_interactive() and confirm("Write the scripts?")):
        raise BenchError("Nothing was written. If you trust all of the above, add --yes.")
