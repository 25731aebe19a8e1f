"""The options of `run`, `plan` and `resume`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from bench.model.errors import BenchError
from bench.model.findings import Consent
from bench.model.labels import check_label
from bench.model.quantities import parse_duration
from bench.scenario import timing

if TYPE_CHECKING:
    from bench.runner.request import Request

F = TypeVar("F", bound=Callable[..., Any])


def _parsed(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    def callback(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else parse(text)
        except ValueError as error:
            raise BenchError(f"{parameter.opts[0]}: {error}") from None

    return callback


def _warmup(text: str) -> str:
    timing.parse_warmup(text)
    return text


def _budget(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise ValueError("no time is too little. Give a limit like 2h.")
    return seconds


def _consents(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> frozenset[Consent]:
    words = [word.strip().lower() for text in texts for word in text.split(",")]
    for word in words:
        if word not in list(Consent):
            raise BenchError(f"--allow: '{word}' is not one of {', '.join(Consent)}.")
    return frozenset(map(Consent, words))


allow_option = click.option(
    "--allow", "allowed", metavar="WHAT", multiple=True, callback=_consents, help=f"Consent to: {', '.join(Consent)}."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask before changing a host.")
detach_option = click.option("--detach", is_flag=True, help="Go on in the background once the run has started.")
rounds_callback = _parsed(timing.parse_rounds)


def scenario_options(command: F) -> F:
    for option in reversed(
        [
            click.argument("scenario", type=click.Path(path_type=Path, readable=False)),
            click.option("--set", "assignments", metavar="K=V", multiple=True, help="Give a var its value."),
            click.option(
                "--vars", "files", type=click.Path(path_type=Path), multiple=True, help="A YAML file of vars."
            ),
            click.option("--rounds", metavar="N", callback=rounds_callback, help="Rounds, in place of the scenario's."),
            click.option("--warmup", metavar="T", callback=_parsed(_warmup), help="Every warm-up: 30s, 5m, or auto."),
            click.option(
                "--measure", metavar="T", callback=_parsed(timing.parse_window), help="Every measurement window."
            ),
            click.option("--quick", is_flag=True, help="A rehearsal: one round, of seconds per trial."),
            click.option(
                "--budget", metavar="T", callback=_parsed(_budget), help="Fit windows and rounds into this time."
            ),
            click.option(
                "--precision",
                metavar="P%",
                callback=_parsed(timing.parse_precision),
                help="Add rounds until the intervals are this narrow.",
            ),
            click.option(
                "--max-rounds", metavar="N", callback=rounds_callback, help="The most that --precision may add up to."
            ),
            click.option("--leave-one-out", is_flag=True, help="Measure all steps against all but one, for each."),
            click.option("--skip", metavar="STEP", multiple=True, help="Leave out a step, and those that need it."),
            click.option("--label", metavar="NAME", callback=_parsed(check_label), help="A name for the run."),
            allow_option,
        ]
    ):
        command = option(command)
    return command


def request_of(*, skip: tuple[str, ...], **flags: Any) -> Request:
    from bench.runner.request import Request

    return Request(skip=dict.fromkeys(skip, "--skip names it"), **flags)
